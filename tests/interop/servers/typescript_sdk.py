"""The auth router and bearer middleware of @modelcontextprotocol/sdk 1.x."""

import subprocess
from pathlib import Path

from tests.interop.programs import EVERYTHING, NODE, TOOLS, free_port, serving
from tests.interop.servers.adapter import Adapter


class SdkDemo(Adapter):
    # The demo's verifier throws a plain Error, which the middleware cannot tell from a crash.
    status_once_revoked = status_after_logout = 500

    def command(self):
        return NODE, Path(__file__).with_name("typescript_sdk.mjs"), TOOLS, self.port


class Everything(Adapter):
    """server-everything has no OAuth, so the same router stands in front of it."""

    def needs(self):
        self.inner_port = free_port()
        options = {"env": {"PORT": str(self.inner_port)}, "stdout": subprocess.DEVNULL}
        return serving(self.inner_port, NODE, EVERYTHING, "streamableHttp", **options)

    def command(self):
        script = Path(__file__).with_name("typescript_sdk.mjs")
        return NODE, script, TOOLS, self.port, self.inner_port
