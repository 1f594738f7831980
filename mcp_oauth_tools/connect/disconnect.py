"""Puts back the entry that `connect` replaced, or takes ours out."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, partial

from ..agents.agent import Agent, Raw
from ..codes import Notice
from ..errors import Finding
from ..files.edits import UnsafeEdit, as_json, at, parsing_once
from ..home import sign_in
from ..home.server import Server
from ..machine import known
from ..machine.uses import listed
from ..store.connections import Connections
from . import tool_filter
from .connect import how_to_go_on
from .outcome import AgentChange, Outcome, attempted, difference
from .proposal import require_same_user
from .text import beside_the_entry, keep_limits, without_entry


@parsing_once()
def disconnect(server: Server, chosen: Sequence[Agent] | None, dry_run: bool) -> Outcome:
    """With none `chosen`, from every agent that has an entry of ours."""
    require_own_login(server)
    is_lost = any(use.lost_home for use in server.uses)
    record = server.store.connections
    if chosen is None:
        ours = {*record.load().agents, *(use.id for use in server.uses if use.command)}
        ours -= {server.agent.id} if _is_holders_own(server) and not is_lost else set()
        chosen = [target for target in known.targets(server.agent) if target.id in ours]
    # The holder is last, since it refreshes by itself again once it is back.
    targets = sorted(chosen, key=lambda target: target.id == server.agent.id)
    with nullcontext() if dry_run or not server.home.owner else record.changing():
        changes = [attempted(t, partial(disconnect_from, server, t, dry_run)) for t in targets]
        if not (dry_run or server.reloaded().is_proxied):
            record.update(lambda whole: whole.but(environ={}, entry_has_limits=False))
    return Outcome(
        server.name,
        server.home.profile,
        dry_run,
        changes,
        [],
        how_to_go_on(targets, changes, dry_run),
    )


def connected(server: Server) -> list[Agent]:
    """By their configs, or by our record, since a config may not be readable just now."""
    ids = {*server.store.connections.load().agents, *(use.id for use in server.uses)}
    return [target for target in known.targets(server.agent) if target.id in ids]


def require_same_file(server: Server, target: Agent) -> None:
    """A variable such as CODEX_HOME may have led `connect` to another config."""
    connection = server.store.connections.load().agents.get(target.id)
    file = connection.file if connection and not server.proxied_entries(target.id) else None
    if file and file != str(target.file) and os.path.exists(file):
        raise UnsafeEdit(f"{target.title} was connected in {file}")


def require_own_login(server: Server) -> None:
    """An entry that borrows a login is taken out from that login's side."""
    if (borrowed := server.borrowed) and not any(use.lost_home for use in server.uses):
        raise sign_in.elsewhere(
            server.name, borrowed, "disconnect", "--from", server.agent.id or ""
        )


def _is_holders_own(server: Server) -> bool:
    """Whether the holder's entry is in use, and was made by its user or a login, not `connect`."""
    connection = server.store.connections.load().agents.get(server.agent.id or "")
    is_by_connect = connection and (connection.splice or connection.replaced is not None)
    return bool(server.store.token_stamp) and not is_by_connect


def _set_aside(server: Server, target: Agent, raw: Raw) -> None:
    """So that the next entry does not switch an excluded tool back on."""
    usual = {**target.new_entry, **target.unless_set, **tool_filter.carried(server, target).keys}
    launch = target.starting(["mcp-oauth"])
    own = {
        key: value for key, value in raw.items() if key not in launch and usual.get(key) != value
    }

    def change(record: Connections) -> Connections:
        others = {agent: keys for agent, keys in record.set_aside.items() if agent != target.id}
        return record.but(set_aside=others | ({target.id: as_json(own)} if own else {}))

    server.store.connections.update(change)


def disconnect_from(server: Server, target: Agent, dry_run: bool) -> AgentChange:
    require_same_user(server, target)
    entries, record = target.entries, server.store.connections
    names = server.proxied_entries(target.id)
    connection = record.load().agents.get(target.id)
    require_same_file(server, target)
    diff: list[str] = []
    for number, name in enumerate(names):
        target.require_editable(name)
        undo = cache(partial(without_entry, target, name, None if number else connection))
        edited = undo(target.data) or b""
        restored = at(target.parse(edited), (*target.section, name))
        diff += difference(entries[name], restored, is_connecting=False)
        diff += beside_the_entry(target, target.data, edited)
        diff += [] if restored else keep_limits(target, name, dry_run)
        if not dry_run:
            if not restored and server.home.owner:
                _set_aside(server, target, entries[name])
            target.rewrite(undo)
    if not dry_run:
        record.put(target.id, None)
    findings = [] if dry_run or not names else _of_two_refreshers(server.reloaded(), target)
    return AgentChange(target.label, str(target.file), bool(names), findings, diff)


def _of_two_refreshers(server: Server, target: Agent) -> list[Finding]:
    others = [] if server.agent.takes_lock else [u for u in server.uses if u.id != target.id]
    if not (
        target.id == server.agent.id and server.entry and server.entry.is_direct_login and others
    ):
        return []
    message = f"{target.title} refreshes by itself again, and can collide with {listed(others)}."
    command = server.command("connect", "--to", target.id)
    return [
        Finding.of(
            Notice.HERMES_REFRESH_RISK, message, "Disconnect those too, or undo this.", command
        )
    ]
