"""Dynamic client registration (RFC 7591)."""

import json
from dataclasses import replace

from .. import urls
from ..codes import Failure
from ..errors import McpOAuthError
from ..models import Client, Metadata
from ..quirks import LOCALHOST_REDIRECT_URI
from ..transport.http import Http
from ..transport.reply import Reply
from .client_auth import AUTH_METHODS, preferred_method
from .refusal import Refusal

_WITH_AN_APP = (
    "Then repeat the login with --client-id CLIENT_ID --client-secret-stdin added, and the secret "
    "on standard input. For an app with no secret, leave out --client-secret-stdin."
)


def register(http: Http, metadata: Metadata, wanted: Client) -> Client:
    """Register `wanted`, which has everything but its id."""
    redirect_uri = (wanted.redirect_uris or [""])[0]
    endpoint = metadata.registration_endpoint
    if endpoint is None:
        raise lacks_registration(wanted)
    method = wanted.token_endpoint_auth_method or preferred_method(metadata, AUTH_METHODS)
    wanted = wanted.but(token_endpoint_auth_method=method)
    # OpenID providers assume "web", which rules out a loopback redirect.
    remote = redirect_uri.startswith("https:") and not urls.is_loopback(redirect_uri)
    application_type = "web" if remote else "native"

    def attempt(client: Client) -> Reply:
        request = {**client.dump(), "application_type": application_type}
        del request["client_id"]
        headers = {"Content-Type": "application/json"}
        return http.fetch("POST", endpoint, headers=headers, content=json.dumps(request).encode())

    reply = attempt(wanted)
    if wanted.scope and reply.status in (400, 403, 422) and b"scope" in reply.body.lower():
        # Keycloak and oidc-provider register no scope that only the MCP server knows.
        wanted = wanted.but(scope=None)
        reply = attempt(wanted)
    issued = Client.model_validate(reply.json_object() or {})
    reply.redactor.add(issued.client_secret)
    if not reply.ok or not issued.client_id:
        raise replace(_failure(reply, redirect_uri), status=reply.status)
    client = wanted.but(
        client_id=issued.client_id,
        client_secret=issued.client_secret,
        client_secret_expires_at=issued.client_secret_expires_at,
        token_endpoint_auth_method=issued.token_endpoint_auth_method or method,
    )
    return client.but(token_endpoint_auth_method=client.method)


def lacks_registration(wanted: Client) -> McpOAuthError:
    return _make_an_app("has no registration endpoint", (wanted.redirect_uris or [""])[0])


def _other_redirect_uri(refused: str) -> str:
    if refused.startswith("http://127.0.0.1"):
        return (
            f"Repeat the login with --redirect-uri {LOCALHOST_REDIRECT_URI} added. Some providers "
            "take only an https:// address, which has to be one that you control."
        )
    return (
        "Repeat the login with --redirect-uri URI added. Some providers take only 127.0.0.1, and "
        "some only an https:// address, which has to be one that you control."
    )


def _failure(reply: Reply, redirect_uri: str) -> McpOAuthError:
    if outage := reply.outage():
        return outage
    refusal = Refusal.read(reply.json_object() or {})
    says = f" It says {refusal.words(reply.redactor)}." if refusal else ""
    if refusal and refusal.mentions("redirect"):
        return McpOAuthError(
            Failure.REDIRECT_URI_REFUSED,
            f"The provider refuses the redirect URI {redirect_uri}.{says}",
            _other_redirect_uri(redirect_uri),
        )
    if reply.status in (404, 405):
        return _make_an_app(f"has no registration: {reply.summary}", redirect_uri)
    if reply.status in (401, 403):
        return McpOAuthError(
            Failure.REGISTRATION_REFUSED,
            f"The provider registers only clients that it has approved: {reply.summary}.{says}",
            f"Ask the provider to approve this client, or to issue one. {_WITH_AN_APP} Or use an "
            "API key: `mcp-oauth use-key NAME URL`. Do not borrow another product's name.",
            needs_person=True,
        )
    if refusal:
        return McpOAuthError(
            Failure.REGISTRATION_REFUSED,
            f"The provider refuses the registration.{says}",
            f"Make an OAuth app at the provider, with the redirect URI {redirect_uri}. "
            f"{_WITH_AN_APP}",
            needs_person=True,
            redirect_uri=redirect_uri,
        )
    return reply.unexpected("a client")


def _make_an_app(fault: str, redirect_uri: str) -> McpOAuthError:
    return McpOAuthError(
        Failure.CLIENT_NEEDED,
        f"The provider {fault}.",
        f"Make an OAuth app in the provider's developer settings, with the redirect URI "
        f"{redirect_uri}. {_WITH_AN_APP}",
        needs_person=True,
        redirect_uri=redirect_uri,
    )
