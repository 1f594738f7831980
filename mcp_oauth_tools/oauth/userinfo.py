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
    """Empty where it does not say, as many do not without the scope `openid`."""
    endpoint = metadata.userinfo_endpoint or ""
    # Entra's is at Microsoft Graph, which is another resource than the token is for.
    if any(urls.same_origin(endpoint, each) for each in (metadata.issuer, metadata.token_endpoint)):
        with suppress(McpOAuthError):
            timeout = min(http.settings.timeout, _PATIENCE)
            reply = http.fetch("GET", endpoint, signer=access, timeout=timeout, resend=False)
            if reply.ok:
                return reply.json_object() or claims_of(reply.body.decode(errors="replace"))
    return {}
