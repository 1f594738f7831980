"""The repairs that are safe: they stay in the token folder, and they drop no credential."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..errors import McpOAuthError
from ..files.record import encode
from ..home.home import Home
from ..home.server import Server, leftovers_in
from ..models import parse_json
from ..store.login import Flaw, Login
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
