"""@cloudflare/workers-oauth-provider, in Cloudflare's own runtime."""

from pathlib import Path

from tests.interop.programs import NODE, TOOLS
from tests.interop.servers.adapter import Adapter

_RUNNER = Path(__file__).with_name("cloudflare.mjs")


class Cloudflare0(Adapter):
    hermes_needs_proxy = True  # The resource is the origin, where Hermes would send the URL.

    def command(self):
        return NODE, _RUNNER, TOOLS, self.port, 0


class Cloudflare1(Adapter):
    # With disallowPublicClientRegistration it still lists `none`, and refuses a client that asks.
    auth_method = "client_secret_post"

    def command(self):
        return NODE, _RUNNER, TOOLS, self.port, 1
