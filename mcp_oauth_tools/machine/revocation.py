"""Ends a grant at its provider, and finds the other logins and homes that this could cost."""

import os
from collections.abc import Iterator
from contextlib import suppress

from .. import clock, redact, urls
from ..codes import Notice, Reason
from ..errors import Finding, McpOAuthError
from ..home.server import Server
from ..models import Tokens
from ..oauth import revocation
from ..oauth.discovery import Discovery
from ..provider.connection import connect
from ..provider.issuer import Issuer
from ..store.copies import Holding, is_one_folder, other_homes
from ..store.login import Login
from ..store.store import Store, stems_with_tokens
from .homes import home_at, homes_near
from .uses import uses_of

AT_THE_PROVIDER = "Remove it in your account's settings at the provider."


def revoke(server: Server, login: Login, url: str | None, keeps_own: bool = False) -> list[Finding]:
    """Revoke a grant, and say what may outlive it. Raise where a later try could do better.

    `keeps_own` is for a grant that goes while the server's stored login stays.
    """
    if other := _sharing_grant(server, login, keeps_own):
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


def _sharing_grant(server: Server, ending: Login, keeps_own: bool) -> Store | None:
    """Find another login that revoking `ending` may end. With `keeps_own`, the server's counts."""
    own = server.holding()
    copies = server.copies(own)
    going = () if keeps_own else (server.home, *(() if copies.holder else copies.others))
    for store in _every_login(server):
        if store.stem == server.store.stem and any(store.home.path == h.path for h in going):
            continue
        with suppress(McpOAuthError):
            login, journal = store.load(), store.journal.load()
            if not _may_be_one_grant(ending, login):
                continue
            is_spent = (dead := journal.death_of(login)) and dead.is_spent
            if not (is_spent or own.has_outlived(Holding(store, login, journal.lineage))):
                return store
    return None


def sharing_files(server: Server) -> list[Server]:
    """List the servers in use in other homes that reach this one's token file by a symlink."""
    found: list[Server] = []
    for other in homes_near(server.home):
        with suppress(OSError, McpOAuthError):
            own = os.lstat(server.home.tokens.path / server.store.file_name("tokens"))
            # Each hard link is a file of its own to delete, and a second mount is this very home.
            if own.st_nlink > 1 or is_one_folder(other.folder, server.home.folder):
                continue
            for stem in stems_with_tokens(other):
                theirs = other.tokens.status(f"{stem}.json")
                if theirs and os.path.samestat(own, theirs):
                    home = home_at(server.home.context, other.path)
                    names = home.names_by_stem.get(stem, [stem])
                    found += filter(_is_in_use, (Server.of(home, name) for name in names))
    return found


def sharing_key(server: Server, variable: str) -> bool:
    """Say whether another home has the same file of keys, by a symlink, and uses this one."""
    key_file = server.words.key_file
    for other in homes_near(server.home):
        with suppress(OSError, McpOAuthError):
            is_same = os.path.samefile(other.path / key_file, server.home.path / key_file)
            is_other = is_same and not is_one_folder(other.folder, server.home.folder)
            if is_other and home_at(server.home.context, other.path).is_used_beyond("", variable):
                return True
    return False


def _is_in_use(server: Server) -> bool:
    """Say whether it needs the file, as an entry that borrows through the proxy does not."""
    entry = server.entry
    return bool((entry.url or entry.proxied) and not server.borrowed if entry else uses_of(server))


def _every_login(server: Server) -> Iterator[Store]:
    for home in (server.home, *other_homes(server.home, homes_near(server.home))):
        with suppress(McpOAuthError):
            yield from (Store(home, stem) for stem in stems_with_tokens(home))


def _may_be_one_grant(one: Login, other: Login) -> bool:
    # Some providers keep one grant for a client and an account, however often that approves.
    if one.grant_digest is None or other.grant_digest is None:
        return False
    if one.grant_digest == other.grant_digest:
        return True
    clients = {each.own_client and each.own_client.client_id for each in (one, other)}
    issuers = [
        each.provider.issuer if each.provider else each.named_issuer for each in (one, other)
    ]
    is_elsewhere = issuers[0] and issuers[1] and not urls.same_issuer(issuers[0], issuers[1])
    first, second = one.account, other.account
    is_anothers = first and second and not (first.fits(second) or second.fits(first))
    return len(clients) == 1 and None not in clients and not (is_elsewhere or is_anothers)
