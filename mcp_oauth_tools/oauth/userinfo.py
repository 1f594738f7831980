"""Asks a provider whose token this is (OpenID Connect §5.3)."""

from contextlib import suppress
from typing import Any

from .. import urls
from ..errors import McpOAuthError
from ..models import Metadata, claims_of
from ..transport.http import Http
from .access import Access

_PATIENCE = 5


def claims(http: Http, metadata: Metadata, access: Access) -> dict[str, Any]:
    """Fetch the claims, or raise an outage. Many providers give none without `openid`."""
    endpoint = metadata.userinfo_endpoint or ""
    # Entra's is at Microsoft Graph, which is another resource than the token is for.
    if not any(
        urls.same_origin(endpoint, own) for own in (metadata.issuer, metadata.token_endpoint)
    ):
        return {}
    with suppress(McpOAuthError):
        return _ask(http, endpoint, access)
    return _ask(http, endpoint, access)


def _ask(http: Http, endpoint: str, access: Access) -> dict[str, Any]:
    timeout = min(http.settings.timeout, _PATIENCE)
    reply = http.fetch("GET", endpoint, signer=access, timeout=timeout, resend=False)
    if outage := reply.outage():
        raise outage
    told = reply.json_object() or claims_of(reply.body.decode(errors="replace"))
    return told if reply.ok else {}
