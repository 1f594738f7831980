"""Makes this home the holder of a login that has been copied, and retires the other copies."""

from contextlib import ExitStack

from ..errors import Finding
from ..hermes.home import Home
from ..hermes.login import Login
from ..hermes.store import Store
from .gateway import Server


def take_over(server: Server) -> list[Finding]:
    store = server.store
    server.require_own_files(store.load())
    others = [Store(home, server.name, store.patience) for home in server.copies().others]
    with ExitStack() as locks:
        # In one order everywhere, so that two of these cannot wait for each other.
        for each in sorted([store, *others], key=lambda each: each.home.real_path):
            locks.enter_context(each.locked())
        copies = server.copies()
        retiring = [other for other in others if other.home in copies.others]
        for holder in (other for other in retiring if other.home == copies.holder):
            _install(store, holder.load())  # It may have refreshed since the copy was made.
        for other in retiring:
            store.replaced.add(*other.replaced.load())
            other.replaced.keep_only([])
            other.remove()
            other.journal.note(lambda past: past.starting_over("logout"))
        store.journal.note(lambda past: past.but(dead=None, retry_at=0, failures=0))
    return [_retired(server, other.home) for other in retiring]


def _install(store: Store, login: Login) -> None:
    if login.plan and login.tokens:
        with store.spending(login.binding) as save:
            save(login.tokens)
        return
    for document in (login.client, login.metadata, login.tokens):
        if document:
            store.write(document)
    store.update_spare(store.load())


def _retired(server: Server, home: Home) -> Finding:
    return Finding(
        "copy_retired",
        "warning",
        f"The login's files are gone from {home.path}, and nothing was revoked. A Hermes that is "
        "running there still has the token in memory, and would end the grant by refreshing it.",
        "Restart that gateway. To share this login, give it the entry that the command prints.",
        server.command("proxy", "--print-config", "hermes"),
    )
