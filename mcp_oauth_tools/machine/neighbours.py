"""The other logins and homes on this machine that the end of a login could cost."""

import os
from collections.abc import Iterator
from contextlib import suppress

from .. import urls
from ..errors import McpOAuthError
from ..home.home import Home
from ..home.server import Server
from ..store.copies import Holding, is_one_folder, other_homes
from ..store.home_dir import HomeDir
from ..store.login import Login
from ..store.store import Store, stems_with_tokens
from .homes import home_at, homes_near
from .uses import uses_of


def sharing_grant(server: Server, ending: Login, keeps_own: bool) -> Store | None:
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


def lender_of_folder(home: Home) -> HomeDir | None:
    """Find the other home that has the real token folder, where this home's is a symlink."""
    for other in homes_near(home) if home.tokens.path.is_symlink() else ():
        with suppress(McpOAuthError):
            if not other.tokens.path.is_symlink() and is_one_folder(other.tokens, home.tokens):
                return other
    return None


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
