"""The OpenID-certified oidc-provider, as the provider of one server."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.interop import browser
from tests.interop.programs import NODE, TOOLS, free_port, serving
from tests.support.home import ROOT
from tests.support.provider import SECRETS, new_secret


@dataclass
class Certified:
    url: str
    issuer: str
    secret: str

    def consent(self, link):
        return browser.consent(link, self.issuer)

    def login(self, home, *args, **options):
        result = home.run(
            "exchange", self.consent(home.authorize("notes", self.url, *args, **options)), "--json"
        )
        self.note_secrets(home, result.out)
        return result

    def note_secrets(self, home, output=""):
        """These secrets are oidc-provider's, so the output check learns them from the disk."""
        tokens = {home.read().get(name) for name in ("access_token", "refresh_token")} - {None}
        SECRETS.update(tokens)
        assert not any(token in output for token in tokens)

    def revoke(self, home):
        """Behind the home's back, as the person would on the provider's own page."""
        form = {
            "token": home.read()["refresh_token"],
            "client_id": home.read("client.json")["client_id"],
        }
        httpx.post(f"{self.issuer}/token/revocation", data=form, trust_env=False).raise_for_status()

    def is_active(self, token):
        reply = httpx.post(
            f"{self.issuer}/token/introspection",
            data={"token": token},
            auth=("mcp-server", self.secret),
            trust_env=False,
        )
        return reply.json()["active"]


@contextmanager
def certified_for(url, **settings):
    """oidc_provider.mjs says what the settings are."""
    port, secret = free_port(), new_secret("secret")
    script = Path(__file__).with_name("oidc_provider.mjs")
    arguments = (TOOLS, port, url, secret, json.dumps(settings))
    with serving(port, NODE, script, *arguments, stdout=subprocess.DEVNULL):
        yield Certified(url, f"http://127.0.0.1:{port}", secret)


@contextmanager
def certified_with_server(**settings):
    """With a server on the official SDK that trusts it."""
    port = free_port()
    with certified_for(f"http://127.0.0.1:{port}/mcp", **settings) as certified:
        server = ("-m", "tests.interop.sdk_server", port, certified.issuer, certified.secret)
        with serving(port, sys.executable, *server, cwd=ROOT):
            yield certified
