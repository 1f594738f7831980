import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest

from tests.interop.programs import NODE, TOOLS, free_port, serving
from tests.support.home import ROOT, query_of
from tests.support.provider import SECRETS, new_secret


@dataclass
class Certified:
    url: str
    issuer: str
    secret: str

    def consent(self, link):
        """Play the browser through oidc-provider's pages. Returns the address that it ends on."""
        with httpx.Client(trust_env=False) as browser:
            reply = browser.get(link)
            for _ in range(20):
                if reply.is_redirect:
                    target = urljoin(str(reply.url), reply.headers["location"])
                    if not target.startswith(self.issuer):
                        SECRETS.add(query_of(target)["code"])
                        return target
                    reply = browser.get(target)
                elif form := re.search(r'<form[^>]*action="([^"]+)"', reply.text):
                    fields = dict(
                        re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', reply.text)
                    )
                    fields |= {"login": "account", "password": "anything"}
                    reply = browser.post(urljoin(str(reply.url), form[1]), data=fields)
                else:
                    assert "Success" in reply.text, reply.text
                    return str(reply.url)
        raise AssertionError("the consent pages never ended")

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


@pytest.fixture(scope="session")
def certified():
    """oidc-provider, and a server on the official SDK that trusts it."""
    ports, secret = (free_port(), free_port()), new_secret("secret")
    issuer, url = f"http://127.0.0.1:{ports[0]}", f"http://127.0.0.1:{ports[1]}/mcp"
    script = Path(__file__).with_name("oidc_provider.mjs")
    with (
        serving(ports[0], NODE, script, TOOLS, ports[0], url, secret, stdout=subprocess.DEVNULL),
        serving(
            ports[1],
            sys.executable,
            "-m",
            "tests.interop.sdk_server",
            ports[1],
            issuer,
            secret,
            cwd=ROOT,
        ),
    ):
        yield Certified(url, issuer, secret)
