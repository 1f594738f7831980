"""Puts back the entry that `connect` replaced, makes ours a direct one, or takes it out."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from ..agents.agent import Agent, ConfigPlace, Raw
from ..codes import Failure, Notice
from ..errors import Finding, McpOAuthError
from ..files.edits import UnsafeEdit, as_json, parsing_once
from ..home.server import Server, login_elsewhere
from ..machine.agents import agent_by_id, agents_for
from ..machine.entries import AgentEntry, Kept, kept_for, login_of
from ..machine.uses import is_proxied, listed, recorded_places, uses_of
from ..redact import printable
from ..store.connections import SetAside
from .choice import projects_of
from .direct import made_direct, restored, worth_keeping
from .holder import is_holders_entry
from .merging import require_fit_to_disconnect
from .outcome import AgentChange, Outcome, as_error, attempted, difference, how_to_go_on
from .proposal import changes_between, require_same_user
from .text import beside_the_entry, keep_limits, with_allowed, without_entry


class _Undoing(NamedTuple):
    entry: AgentEntry
    kept: Kept | None
    after: Raw | None  # None takes it out.

    @property
    def keys(self) -> Raw | None:
        return None if self.after is None else changes_between(self.entry.raw, self.after)


@parsing_once()
def disconnect(server: Server, chosen: Sequence[Agent] | None, dry_run: bool) -> Outcome:
    """Disconnect the `chosen` configs, or with None every one that has an entry of ours."""
    require_own_login(server)
    is_lost = any(use.lost_home for use in uses_of(server))
    record = server.store.connections
    if chosen is None:
        stays = server.home.agent_id if _is_holders_own(server) and not is_lost else None
        chosen = [each for each in connected(server) if each.id != stays]
    # The home's own agent is last, since it refreshes by itself again once it is back.
    agents = sorted(chosen, key=lambda agent: agent.id == server.home.agent_id)
    with nullcontext() if dry_run or not server.home.owner else record.changing():
        works = ((each, partial(disconnect_from, server, each, dry_run)) for each in agents)
        changes = [change for each, work in works for change in attempted(each, work)]
        if not (dry_run or is_proxied(server.reloaded())):
            record.update(lambda whole: whole.but(environ={}, entry_has_limits=False))
    step = how_to_go_on(changes, dry_run)
    return Outcome(server.name, server.home.profile, dry_run, changes, [], step)


def disconnect_from(
    server: Server, config: Agent, dry_run: bool, is_removing: bool = False
) -> list[AgentChange]:
    """Undo our entries in a config. With the user's go those that we wrote for its projects.

    The holder's entry is left to `remove`, which deletes it.
    """
    undoings, left = _planned(server, config, is_removing)
    for each in undoings:
        each.entry.config.require_editable(each.entry.name)
    changes = [_undo(server, each, dry_run) for each in undoings]
    for key, place in {} if dry_run else recorded_places(server).items():
        if _belongs_to(server, place, config):  # Its entry is gone, or is ours no longer.
            server.store.connections.put(key, None)
    findings = [
        *(_left(server, each) for each in left),
        *_of_other_configs(server, config, changes),
    ]
    if changes and not dry_run:
        findings += _of_two_refreshers(server.reloaded(), config)
    first, *others = changes or [AgentChange(config, False, passed_over=bool(left))]
    first.findings.extend(findings)
    return [first, *others]


def require_no_clash(server: Server) -> None:
    """Raise now if removing its entries would stop at a project's, which an agent merges."""
    for config in (each for each in connected(server) if each.merges_entries):
        try:
            _planned(server, config, is_removing=True)
        except (McpOAuthError, UnsafeEdit) as error:
            if as_error(config, error).code is Failure.ENTRY_SHADOWED:
                raise


def connected(server: Server) -> list[Agent]:
    """List the users' configs with an entry of ours, in them or in a project.

    Our record counts too, since a config may be unreadable now.
    """
    places = [
        *(use.place for use in uses_of(server) if use.proxied),
        *recorded_places(server).values(),
    ]
    configs = filter(None, (_config_of(server, place) for place in places))
    return list({each.user.place: each.user for each in configs}.values())


def connected_in_project(server: Server, agents: Sequence[Agent] | None) -> list[Agent]:
    """List the current project's configs that have an entry of ours, of these agents or of all."""
    places = {use.place for use in uses_of(server) if use.proxied}
    found: dict[object, Agent] = {}
    for agent in agents_for(server.home) if agents is None else agents:
        for config in projects_of(server, agent).here:
            if config.place in places:  # Several agents may read one file.
                found.setdefault((config.file, config.project), config)
    return list(found.values())


def proxied_entries(
    server: Server, config: Agent, renamed: Server | None = None
) -> tuple[list[AgentEntry], list[AgentEntry]]:
    """List the entries that are ours to change, and those that a teammate wrote for a project.

    Our record may already be under the name that the login is `renamed` to.
    """
    recorded = [p for each in (server, renamed) if each for p in recorded_places(each).values()]
    used = [(u.place, u.entry) for u in uses_of(server) if u.proxied and not u.is_ambiguous]
    places = (place for place in (*dict(used), *recorded) if _belongs_to(server, place, config))
    configs = {each.place: each for place in places if (each := _config_of(server, place))}
    entries = [
        entry
        for place, each in configs.items()
        for entry in (AgentEntry(each, *pair) for pair in each.entries.items())
        if (place, entry.name) in used or (place in recorded and _is_orphan(server, entry))
    ]
    left = [
        e for e in entries if e.config.is_shared and e.config.place not in (config.place, *recorded)
    ]
    return [each for each in entries if each not in left], left


def require_own_login(server: Server) -> None:
    """Raise if the entry only borrows its login, since it is taken out from that login's side."""
    if (borrowed := server.borrowed) and not any(use.lost_home for use in uses_of(server)):
        raise login_elsewhere(
            server.name, borrowed, "disconnect", "--from", server.home.agent_id or ""
        )


def _config_of(server: Server, place: ConfigPlace) -> Agent | None:
    """Give the config at a place. If the user's is gone from there, take it to have moved."""
    agent = agent_by_id(server.home, place.agent)
    has_moved = not (place.project or os.path.exists(place.file))
    return agent if agent is None or has_moved else agent.at_place(place)


def _belongs_to(server: Server, place: ConfigPlace, config: Agent) -> bool:
    each = _config_of(server, place) if place.agent == config.id else None
    return each is not None and config.place in (each.place, each.user.place)


def _is_orphan(server: Server, entry: AgentEntry) -> bool:
    """Say whether a portable entry names this login, which a command that was cut short moved."""
    proxied = entry.proxied
    is_named = proxied is not None and proxied.is_portable and proxied.name == server.name
    return is_named and login_of(server.home, entry) is None


def _planned(
    server: Server, config: Agent, is_removing: bool
) -> tuple[list[_Undoing], list[AgentEntry]]:
    """Work out what becomes of each entry, and list those that are left to a teammate."""
    require_same_user(server, config)
    entries, left = proxied_entries(server, config)
    undoings: list[_Undoing] = []
    for entry in sorted(entries, key=lambda each: each.config.project is not None):
        if not (is_removing and is_holders_entry(server, entry)):
            undoings.append(_undoing(server, entry, is_removing, _merged_in(entry, undoings)))
    plan = [(each.entry, each.after) for each in undoings]
    require_fit_to_disconnect(server, plan, projects_of(server, config))
    return undoings, left


def _merged_in(entry: AgentEntry, earlier: Sequence[_Undoing]) -> Mapping[str, str]:
    """Give the headers that a project's direct entry gets from the user's, once that is undone."""
    config = entry.config
    for each in earlier if config.merges_entries else ():
        is_users = (each.entry.config.place, each.entry.name) == (config.user.place, entry.name)
        if is_users and each.after and config.written_url(each.after):
            return config.remote(each.after).headers
    return {}


def _undoing(
    server: Server, entry: AgentEntry, is_removing: bool, merged_in: Mapping[str, str]
) -> _Undoing:
    kept = kept_for(server, entry)
    connection = kept and kept.connection
    try:
        if connection and connection.replaced is not None:
            return _Undoing(entry, kept, restored(entry, connection, merged_in))
        if not (connection and connection.is_ours_alone):
            return _Undoing(entry, kept, made_direct(server, entry, connection))
    except McpOAuthError as error:
        if not (is_removing and error.code is Failure.LIMIT_NOT_KEPT):
            raise
        if entry.written.is_portable:  # It needs nothing of ours, and other machines may have it.
            return _Undoing(entry, kept, entry.raw)
    return _Undoing(entry, kept, None)


def _undo(server: Server, undoing: _Undoing, dry_run: bool) -> AgentChange:
    entry, kept, after = undoing
    config, connection = entry.config, kept.connection if kept else None
    if after == entry.raw:
        message = "A direct entry could not keep its limits, so it stays, and will offer a login."
        finding = Finding.of(Notice.LEFT_TO_DELETE, message, "Delete it if you have no use for it.")
        return AgentChange(config, False, [finding], entry=entry.name, passed_over=True)
    undo = partial(without_entry, entry, undoing.keys, connection)
    diff = difference(entry.raw, after or {}, is_connecting=False)
    diff += beside_the_entry(config, config.data, undo(config.data) or b"") if dry_run else []
    diff += keep_limits(config, entry.name, dry_run) if after is None else []
    if not dry_run:
        if after is None and server.home.owner:
            own, place = as_json(worth_keeping(server, entry, connection)), config.place
            aside = SetAside(
                agent=place.agent, file=place.file, project=place.project, entry=entry.name, raw=own
            )
            server.store.connections.set_aside(aside if own else None, in_place_of=aside)
        for each in connection.allowed_in if connection else ():
            lister = config.user.at_place(ConfigPlace(config.id, each.file, each.project))
            if entry.name in lister.allow_list(lister.document):
                lister.rewrite(partial(with_allowed, lister, entry.name, False))
        config.rewrite(undo)
        if kept:
            kept.server.store.connections.put(kept.key, None)
    return AgentChange(config, True, [], diff, entry=entry.name)


def _left(server: Server, entry: AgentEntry) -> Finding:
    config = entry.config
    message = f"{config.file} is shared, and we did not write its entry {entry.name}, which stays."
    options = ("--from", config.id, "--project", "--folder", str(config.project))
    command = printable(server.command("disconnect", *options))
    return Finding.of(
        Notice.PASSED_OVER, printable(message), "To change it, name it.", command, True
    )


def _of_other_configs(server: Server, config: Agent, changes: list[AgentChange]) -> list[Finding]:
    files = {use.place.file for use in uses_of(server) if use.id == config.id and use.is_elsewhere}
    remedy = "Run this with the variables that lead there, or without --from."
    return [
        Finding.of(Notice.PASSED_OVER, printable(f"{config.title} is connected in {file}."), remedy)
        for file in sorted(files)
        if not changes
    ]


def _is_holders_own(server: Server) -> bool:
    """Say whether the holder's entry is in use, and is its user's or a login's, not `connect`'s."""
    connection = server.store.connections.load().agents.get(server.home.agent_id or "")
    is_by_connect = connection and (connection.splice or connection.replaced is not None)
    return bool(server.store.token_stamp) and not is_by_connect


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
