"""FastMCP's OAuthProxy, which wraps the tokens of an upstream provider in JWTs of its own."""

from contextlib import contextmanager
from pathlib import Path

from tests.interop import browser
from tests.interop.certified import certified_for
from tests.interop.programs import TOOLS
from tests.interop.servers.adapter import Adapter, ask, issued_by


class FastMcp4(Adapter):
    python = TOOLS / "fastmcp-4/bin/python"
    logout_findings = ("token_outlives_logout",)

    @contextmanager
    def needs(self):
        client = {
            "client_id": "fastmcp",
            "redirect_uris": [f"{self.origin}/auth/callback"],
            "grant_types": ["authorization_code", "refresh_token"],
        }
        with certified_for(self.url, clients=[client]) as self.upstream:
            yield

    def command(self):
        script = Path(__file__).with_name("oauth_proxy_server.py")
        return self.python, script, self.port, self.upstream.issuer, self.upstream.secret

    def consent(self, link):
        return browser.consent(link, self.origin, self.upstream.issuer)

    def issued(self):
        issued_by(self.upstream.issuer)  # An error from upstream could quote one of these.
        return super().issued()

    def upstream_grants(self):
        replies = issued_by(self.upstream.issuer)
        return sum(self.upstream.is_active(reply["refresh_token"]) for reply in replies)

    def revoke_every_grant(self):
        """Upstream, where the person's account is. FastMCP is not told."""
        for reply in issued_by(self.upstream.issuer):
            ask(
                "POST",
                f"{self.upstream.issuer}/token/revocation",
                data={"token": reply["refresh_token"]},
                auth=("fastmcp", self.upstream.secret),
            ).raise_for_status()


class FastMcp3(FastMcp4):
    python = TOOLS / "fastmcp-3/bin/python"
    # It confirms each revocation, but only forgets its own refresh token.
    status_after_logout = 200
    upstream_grants_after_logout = 2
