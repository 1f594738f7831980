"""What the walk through a login's life needs of a server."""

from contextlib import contextmanager
from typing import NamedTuple

import httpx

from tests.interop import browser
from tests.interop.programs import free_port, serving
from tests.support.provider import SECRETS
from tests.support.stdio_client import HELLO

_SECRET_FIELDS = ("access_token", "refresh_token", "id_token", "client_secret")


def ask(method, url, **options):
    # All is plain HTTP, and loading the certificates would take longer than the request.
    return httpx.request(method, url, trust_env=False, verify=False, timeout=60, **options)


def issued_by(origin):
    """The replies to registrations and token requests, oldest first. Each program keeps them."""
    replies = ask("GET", f"{origin}/issued").json()
    SECRETS.update(reply[name] for reply in replies for name in _SECRET_FIELDS if reply.get(name))
    return replies


class Grant(NamedTuple):
    tokens: dict
    client: dict


class Adapter:
    """The attributes are what the walk expects. A server that differs overrides them."""

    auth_method = "none"
    hermes_needs_proxy = False
    status_once_revoked = 401
    status_after_logout = 401
    logout_findings = ()
    upstream_grants_after_logout = 0

    def command(self):
        raise NotImplementedError

    @contextmanager
    def running(self):
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"
        with self.needs(), serving(self.port, *self.command()):
            yield self

    @contextmanager
    def needs(self):
        """Runs whatever stands behind the server."""
        yield

    def consent(self, link):
        return browser.consent(link, self.origin)

    def revoke_every_grant(self):
        """As the person would, on their account's page."""
        ask("POST", f"{self.origin}/disconnect-apps").raise_for_status()

    def issued(self):
        return issued_by(self.origin)

    def upstream_grants(self):
        """How many are alive at a provider behind this one."""
        return 0

    def status_for(self, grant):
        headers = {
            "Authorization": f"Bearer {grant.tokens['access_token']}",
            "Accept": "application/json, text/event-stream",
        }
        hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
        return ask("POST", self.url, headers=headers, json=hello).status_code

    def refresh(self, grant):
        metadata = ask("GET", f"{self.origin}/.well-known/oauth-authorization-server").json()
        form = {"grant_type": "refresh_token", "refresh_token": grant.tokens["refresh_token"]}
        form |= {key: grant.client[key] for key in {"client_id", "client_secret"} & {*grant.client}}
        return ask("POST", metadata["token_endpoint"], data=form).json()
