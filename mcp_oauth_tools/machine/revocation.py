"""Ends one grant at its provider."""

from .. import clock, redact
from ..codes import Notice, Reason
from ..errors import McpOAuthError
from ..home.server import Server
from ..models import Tokens
from ..oauth import revocation
from ..oauth.discovery import Discovery
from ..provider.connection import connect
from ..provider.issuer import Issuer
from ..results import Finding
from ..store.login import Login
from ..store.store import Store
from .neighbours import sharing_grant

AT_THE_PROVIDER = "Remove it in your account's settings at the provider."


def revoke(server: Server, login: Login, url: str | None, keeps_own: bool = False) -> list[Finding]:
    """Revoke a grant, and say what may outlive it. Raise where a later try could do better.

    `keeps_own` is for a grant that goes while the server's stored login stays.
    """
    if other := sharing_grant(server, login, keeps_own):
        return [_shared(other)]
    tokens = login.tokens or Tokens()
    try:
        is_confirmed = _ask_provider(server, login, tokens, url)
    except McpOAuthError as error:
        if error.code is not Reason.CLIENT_REFUSED:
            raise
        return [still_alive(f"The provider no longer accepts its client. {error.message}")]
    if not is_confirmed:
        return [still_alive("The provider offers no way to revoke it.")]
    expiry = tokens.claimed_expiry or 0
    if (left := expiry - clock.now()) <= 0:
        return []
    message = (
        "An access token is a JWT, which a server can check without asking its provider. It may "
        f"be accepted for another {clock.span(left)}, until {clock.stamp(expiry)}."
    )
    return [Finding.of(Notice.TOKEN_OUTLIVES_LOGOUT, message, "It is gone from this home.")]


def is_revoked(findings: list[Finding]) -> bool:
    return all(each.code not in (Notice.NOT_REVOKED, Notice.GRANT_SHARED) for each in findings)


def still_alive(cause: str) -> Finding:
    message = f"The grant may still be alive. {cause}"
    return Finding.of(Notice.NOT_REVOKED, message, AT_THE_PROVIDER)


def _shared(other: Store) -> Finding:
    message = (
        f"The grant was not revoked, because the login {other.stem} in {other.home.path} may "
        "share it, and would then end too."
    )
    remedy = "To end both, log that one out, and remove the app in your account's settings."
    return Finding.of(Notice.GRANT_SHARED, redact.printable(message), remedy, needs_person=True)


def _ask_provider(server: Server, login: Login, tokens: Tokens, url: str | None) -> bool:
    provider, issuer = login.provider, login.named_issuer
    address = url or (provider.token_endpoint if provider else issuer or server.destination(login))
    # A leftover has no server's URL to go by, and the exception covers its provider.
    allow_http = login.options.allow_http or (
        url is None and server.store.journal.load().plain_http_at
    )
    with connect(server, address, allow_http=bool(allow_http) or None) as http:
        if provider is None and address == issuer:
            login = login._replace(metadata=Discovery(http).find_issuer([address]))
        caller = Issuer(server, http, login, {}).caller()
        endpoint = caller.metadata.revocation_endpoint
        if endpoint is None:
            return False
        if provider:
            http.guard.trust(endpoint)
        return revocation.revoke(caller, endpoint, login.refresh_token, tokens.access_token)
