"""Makes this home the holder of a login that has been copied, and retires the other copies."""

from ..codes import Notice
from ..home.server import Server
from ..machine.homes import command_to_share
from ..results import Finding
from ..store.home_dir import HomeDir
from ..store.login import Login
from ..store.replaced import Replaced
from ..store.store import Store, locked_together


def take_over(server: Server) -> list[Finding]:
    store = server.store
    server.require_own_files(store.load())
    others = [Store(home, server.name, store.patience) for home in server.copies().others]
    with locked_together(store, *others):
        copies = server.copies()
        retiring = [other for other in others if other.home in copies.others]
        holder = next((other for other in retiring if other.home == copies.holder), store)
        kept = holder.load()  # It may have refreshed since the copy was made.
        for each in (store, *retiring):
            _keep_for_logout(store, each, kept)
        if holder is not store:
            _install(store, kept)
        for other in retiring:
            _retire(store, other)
        store.journal.note(lambda past: past.revived())
    return [_retired(server, other.home) for other in retiring]


def drop_copy(holder: Server, home: HomeDir) -> None:
    copy = Store(home, holder.name, holder.store.patience)
    with locked_together(holder.store, copy):
        if (copies := holder.copies()).holder is None and home in copies.others:
            _keep_for_logout(holder.store, copy, holder.store.load())
            _retire(holder.store, copy)


def _keep_for_logout(store: Store, copy: Store, kept: Login) -> None:
    """Its token is most likely spent, but Hermes' own login in a copy looks just the same."""
    if (login := copy.load()).refresh_token != kept.refresh_token:
        store.replaced.add(Replaced.of(login, copy.journal.load(), None))


def _retire(store: Store, copy: Store) -> None:
    store.replace_symlinks()
    store.replaced.add(*copy.replaced.load())
    copy.replaced.keep_only([])
    copy.remove()
    copy.journal.note(lambda past: past.starting_over("logout"))


def _install(store: Store, login: Login) -> None:
    tokens = login.tokens and login.tokens.but(refresh_token=login.refresh_token)
    if login.binding and login.plan and tokens:
        with store.spending(store.of_new_login(login.binding)) as save:
            save(tokens)
        return
    for document in (login.client, login.metadata, tokens):
        if document:
            store.write(document)
    store.update_spare(store.load())


def _retired(server: Server, home: HomeDir) -> Finding:
    return Finding.of(
        Notice.COPY_RETIRED,
        f"The login's files are gone from {home.path}, and nothing was revoked. A "
        f"{server.words.name} that is running there still has the token in memory, and would end "
        "the grant by refreshing it.",
        f"Restart that {server.words.process}. To share this login, give it the proxy's entry, by "
        "the command.",
        command_to_share(server.home, server.name, home),
    )
