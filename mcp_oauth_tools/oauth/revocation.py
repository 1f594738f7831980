"""Token revocation (RFC 7009)."""

from contextlib import suppress

from ..errors import McpOAuthError
from .client_auth import SECRET_METHODS, Caller

# Cloudflare 0.0.5 advertises its token endpoint for this, which knows nothing of it.
_UNSUPPORTED = ("unsupported_grant_type", "unsupported_token_type")
_DEAD_ALREADY = ("invalid_token", "invalid_grant")  # That counts as revoked (§2.2).


def revoke(
    caller: Caller, endpoint: str, refresh_token: str | None, access_token: str | None
) -> bool:
    """Revoke the tokens. Give False where the provider turns out to have no way to end a grant."""
    caller = _as_this_endpoint_wants(caller)
    if refresh_token is None:
        return _revoke(caller, endpoint, access_token, "access_token")
    is_revoked = _revoke(caller, endpoint, refresh_token, "refresh_token")
    if access_token:
        with suppress(McpOAuthError):  # §2: only revoking a refresh token is a must.
            _revoke(caller, endpoint, access_token, "access_token")
    return is_revoked


def _as_this_endpoint_wants(caller: Caller) -> Caller:
    """Pick a method that it takes, which may not be the token endpoint's (RFC 8414 §2)."""
    offered, client = caller.metadata.revocation_endpoint_auth_methods_supported, caller.client
    possible = (*(SECRET_METHODS if client.client_secret else ()), "none")
    method = next((each for each in (client.method, *possible) if each in (offered or ())), None)
    if method in (None, client.method):
        return caller
    secret = None if method == "none" else client.client_secret
    return caller._replace(
        client=client.but(token_endpoint_auth_method=method, client_secret=secret)
    )


def _revoke(caller: Caller, endpoint: str, token: str | None, kind: str) -> bool:
    form = {"token": token, "token_type_hint": kind}
    answer = caller.post(endpoint, form)
    if (
        answer.refusal
        and answer.refusal.mentions("client_secret")
        and caller.client.method == "none"
    ):
        # The Python SDK 1.x wants the field even of a public client.
        answer = caller._replace(sends_empty_secret=True).post(endpoint, form)
    error = answer.fields.get("error")
    if error in _UNSUPPORTED:
        return False
    is_page = answer.reply.is_page and b"<" in answer.reply.body  # Such as a maintenance notice.
    is_confirmed = answer.reply.ok and not error and not is_page
    if not is_confirmed and (error not in _DEAD_ALREADY or answer.reply.outage()):
        raise answer.failure("a confirmation")
    return True
