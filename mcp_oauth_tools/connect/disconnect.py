"""Puts back the entry that `connect` replaced, or takes ours out."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, partial

from ..agents.agent import Agent, Raw
from ..codes import Notice
from ..errors import Finding
from ..files.edits import UnsafeEdit, as_json, at, parsing_once
from ..home.server import Server, login_elsewhere
from ..machine.agents import agents_for
from ..machine.uses import is_proxied, listed, proxied_entries, uses_of
from ..store.connections import Connections
from .connect import AgentChange, Outcome, attempted, difference, how_to_go_on
from .proposal import carried_filter, require_same_user
from .text import beside_the_entry, keep_limits, without_entry


@parsing_once()
def disconnect(server: Server, chosen: Sequence[Agent] | None, dry_run: bool) -> Outcome:
    """Disconnect the `chosen` agents, or with None every one that has an entry of ours."""
    require_own_login(server)
    is_lost = any(use.lost_home for use in uses_of(server))
    record = server.store.connections
    if chosen is None:
        ours = {*record.load().agents, *(use.id for use in uses_of(server) if use.command)}
        ours -= {server.home.agent_id} if _is_holders_own(server) and not is_lost else set()
        chosen = [agent for agent in agents_for(server.home) if agent.id in ours]
    # The home's own agent is last, since it refreshes by itself again once it is back.
    agents = sorted(chosen, key=lambda agent: agent.id == server.home.agent_id)
    with nullcontext() if dry_run or not server.home.owner else record.changing():
        changes = [
            attempted(each, partial(disconnect_from, server, each, dry_run)) for each in agents
        ]
        if not (dry_run or is_proxied(server.reloaded())):
            record.update(lambda whole: whole.but(environ={}, entry_has_limits=False))
    step = how_to_go_on(changes, dry_run)
    return Outcome(server.name, server.home.profile, dry_run, changes, [], step)


def disconnect_from(server: Server, agent: Agent, dry_run: bool) -> AgentChange:
    require_same_user(server, agent)
    entries, record = agent.entries, server.store.connections
    names = proxied_entries(server, agent)
    connection = record.load().agents.get(agent.id)
    require_same_file(server, agent)
    diff: list[str] = []
    for number, name in enumerate(names):
        agent.require_editable(name)
        undo = cache(partial(without_entry, agent, name, None if number else connection))
        edited = undo(agent.data) or b""
        restored = at(agent.parse(edited), (*agent.section, name))
        diff += difference(entries[name], restored, is_connecting=False)
        diff += beside_the_entry(agent, agent.data, edited)
        diff += [] if restored else keep_limits(agent, name, dry_run)
        if not dry_run:
            if not restored and server.home.owner:
                _set_aside(server, agent, entries[name])
            agent.rewrite(undo)
    if not dry_run:
        record.put(agent.id, None)
    findings = [] if dry_run or not names else _of_two_refreshers(server.reloaded(), agent)
    return AgentChange(agent, bool(names), findings, diff)


def connected(server: Server) -> list[Agent]:
    """List the agents that their configs name, or our record, as a config may be unreadable now."""
    ids = {*server.store.connections.load().agents, *(use.id for use in uses_of(server))}
    return [agent for agent in agents_for(server.home) if agent.id in ids]


def require_same_file(server: Server, agent: Agent) -> None:
    """Raise if `connect` edited another config, to which a variable such as CODEX_HOME led it."""
    connection = server.store.connections.load().agents.get(agent.id)
    file = connection.file if connection and not proxied_entries(server, agent) else None
    if file and file != str(agent.file) and os.path.exists(file):
        raise UnsafeEdit(f"{agent.title} was connected in {file}")


def require_own_login(server: Server) -> None:
    """Raise if the entry only borrows its login, since it is taken out from that login's side."""
    if (borrowed := server.borrowed) and not any(use.lost_home for use in uses_of(server)):
        raise login_elsewhere(
            server.name, borrowed, "disconnect", "--from", server.home.agent_id or ""
        )


def _is_holders_own(server: Server) -> bool:
    """Say whether the holder's entry is in use, and is its user's or a login's, not `connect`'s."""
    connection = server.store.connections.load().agents.get(server.home.agent_id or "")
    is_by_connect = connection and (connection.splice or connection.replaced is not None)
    return bool(server.store.token_stamp) and not is_by_connect


def _set_aside(server: Server, agent: Agent, raw: Raw) -> None:
    """Keep an entry's own keys, so that the next does not switch an excluded tool back on."""
    usual = {**agent.new_entry, **agent.unless_set, **carried_filter(server, agent).keys}
    launch = agent.starting(["mcp-oauth"])
    own = {
        key: value for key, value in raw.items() if key not in launch and usual.get(key) != value
    }

    def change(record: Connections) -> Connections:
        others = {name: keys for name, keys in record.set_aside.items() if name != agent.id}
        return record.but(set_aside=others | ({agent.id: as_json(own)} if own else {}))

    server.store.connections.update(change)


def _of_two_refreshers(server: Server, agent: Agent) -> list[Finding]:
    others = [] if server.home.takes_lock else [u for u in uses_of(server) if u.id != agent.id]
    if not (
        agent.id == server.home.agent_id
        and server.entry
        and server.entry.is_direct_login
        and others
    ):
        return []
    message = f"{agent.title} refreshes by itself again, and can collide with {listed(others)}."
    command = server.command("connect", "--to", agent.id)
    return [
        Finding.of(
            Notice.HERMES_REFRESH_RISK, message, "Disconnect those too, or undo this.", command
        )
    ]
