"""Mends a login's files, and retires its copies. Neither drops a credential."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..errors import McpOAuthError
from ..files.record import encode
from ..home.home import Home
from ..home.server import Server, leftovers_in
from ..models import parse_json
from ..store.home_dir import HomeDir
from ..store.login import Flaw, Login
from ..store.replaced import Replaced
from ..store.store import Store, locked_together
from .evidence import Repair

_Planned = list[tuple[Repair, Callable[[], None]]]


def repair(server: Server, login: Login) -> tuple[Repair, ...]:
    """Make the repairs that are needed, and list them. A healthy login costs no lock or write."""
    store = server.store
    if not _needed(server, login):
        if login.next_spare() != login.spare:
            with suppress(McpOAuthError), store.locked(wait=False):  # Else the next pass does it.
                store.update_spare(store.load())
        return ()
    with store.locked():
        needed = _needed(server, store.load())
        for _, make in needed:
            make()
        store.update_spare(store.load())
    return tuple(each for each, _ in needed)


def retire_spares(home: Home) -> None:
    """Retire removed servers' spares, so that none is put into a later login of that name."""
    for server in leftovers_in(home):
        with suppress(McpOAuthError):
            repair(server, server.store.load())


def _needed(server: Server, login: Login) -> _Planned:
    if login.tokens is None or server.uses_key(login):
        return []
    store, plan, owner, words = server.store, login.plan, server.home.owner, server.words
    is_mendable = {
        "loose": True,
        "foreign_owner": owner is not None and os.geteuid() in (0, owner.uid),
        "agent_rejects": not login.options.needs_proxy,
    }
    needed: _Planned = []
    for flaw in {flaw.path: flaw for flaw in login.flaws if is_mendable.get(flaw.kind)}.values():
        description = f"Made {flaw.path.name} private and fit for the {words.process}."
        done = Repair(description, makes_usable=bool(flaw.part) and flaw.kind != "loose")
        needed.append((done, partial(_rewrite, server, login, flaw)))
    if login.has_raw_issuer:
        done = Repair(f"Spelt the issuer as {words.name} does.")
        needed.append((done, partial(store.write, login.tokens)))
    if erased := login.erased_refresh_token:
        done = Repair(
            f"Put back the refresh token that {words.name} erased.", restores_refresh_token=True
        )
        needed.append((done, partial(store.write, login.tokens.but(refresh_token=erased))))
    configured = server.entry and server.entry.client_id
    if plan and not configured and (login.client is None or login.client_is_foreign):
        done = Repair("Put this login's client file back.")
        needed.append((done, partial(store.write, plan.client)))
    if plan and (login.metadata is None or login.metadata_is_stale):
        done = Repair("Put this login's metadata file back.")
        needed.append((done, partial(store.write, plan.metadata)))
    return needed


def _rewrite(server: Server, login: Login, flaw: Flaw) -> None:
    folder, name = server.home.tokens, flaw.path.name
    if flaw.path == folder.path:
        folder.make_private()
    elif flaw.part == "tokens" and login.tokens:
        server.store.write(login.tokens)
    elif flaw.part == "client" and login.client:
        server.store.write(login.client)
    # Taking the lock has adopted its file, which must never be replaced.
    elif not name.endswith(".lock") and (file := folder.read(name)):
        document = parse_json(file.data)
        folder.write(name, encode(document) if document else file.data)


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
