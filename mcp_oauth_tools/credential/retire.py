"""Makes this home the holder of a login that has been copied, and retires the other copies."""

from ..home.server import Server
from ..store.home_dir import HomeDir
from ..store.login import Login
from ..store.replaced import Replaced
from ..store.store import Store, locked_together


def become_holder(server: Server) -> list[HomeDir]:
    """Make this copy of a login the only one, and give the homes that lost theirs."""
    store = server.store
    server.require_own_files(store.load())
    others = [Store(home, server.name, store.patience) for home in server.copies().others]
    with locked_together(store, *others):
        copies = server.copies()
        retiring = [other for other in others if other.home in copies.others]
        source = next((other for other in retiring if other.home == copies.holder), store)
        kept = source.load()  # It may have refreshed since the copy was made.
        for each in (store, *retiring):
            _keep_for_logout(store, each, kept)
        if source is not store:
            _install(store, kept)
        for other in retiring:
            _retire(store, other)
        store.journal.note(lambda past: past.revived())
    return [other.home for other in retiring]


def drop_copy(server: Server, home: HomeDir) -> None:
    copy = Store(home, server.name, server.store.patience)
    with locked_together(server.store, copy):
        if (copies := server.copies()).holder is None and home in copies.others:
            _keep_for_logout(server.store, copy, server.store.load())
            _retire(server.store, copy)


def _keep_for_logout(store: Store, copy: Store, kept: Login) -> None:
    """Keep a copy's token. It is most likely spent, but Hermes' own login there looks the same."""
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
