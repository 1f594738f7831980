"""The repairs that are safe: they stay in the token folder, and they drop no credential."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..errors import McpOAuthError
from ..models import parse_json
from ..servers.server import Gateway, Server
from ..store.login import Flaw, Login
from ..store.records import encode

RESTORED = "Put back the refresh token that Hermes erased."

_Repairs = dict[str, Callable[[], None]]


def mend(server: Server, login: Login) -> list[str]:
    """Returns what was mended. A healthy login costs no lock and no write."""
    store = server.store
    if not _repairs(server, login):
        if login.next_spare() != login.spare:
            with suppress(McpOAuthError), store.locked(wait=False):  # Else the next pass does it.
                store.update_spare(store.load())
        return []
    with store.locked():
        repairs = _repairs(server, store.load())
        for repair in repairs.values():
            repair()
        store.update_spare(store.load())
    return list(repairs)


def _repairs(server: Server, login: Login) -> _Repairs:
    if login.tokens is None or server.uses_key(login):
        return {}
    store, plan, owner = server.store, login.plan, server.home.owner
    may_adopt = owner is not None and os.geteuid() in (0, owner.uid)
    is_mendable = {
        "loose": True,
        "foreign_owner": may_adopt,
        "hermes_rejects": not login.options.needs_proxy,
    }
    repairs: _Repairs = {}
    for flaw in login.flaws:
        if is_mendable.get(flaw.kind):
            done = f"Made {flaw.path.name} private and fit for the gateway."
            repairs[done] = partial(_rewrite, server, login, flaw)
    if erased := login.erased_refresh_token:
        repairs[RESTORED] = partial(store.write, login.tokens.but(refresh_token=erased))
    configured = server.entry and server.entry.oauth("client_id")
    if plan and not configured and (login.client is None or login.client_is_foreign):
        repairs["Put this login's client file back."] = partial(store.write, plan.client)
    if plan and (login.metadata is None or login.metadata_is_stale):
        repairs["Put this login's metadata file back."] = partial(store.write, plan.metadata)
    return repairs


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


def retire_spares(gateway: Gateway) -> None:
    """A removed server's spare must not be put back into some later login of that name."""
    for server in gateway.leftovers():
        with suppress(McpOAuthError):
            mend(server, server.store.load())
