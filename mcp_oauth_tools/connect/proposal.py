"""Works out one proxied entry, with all that the user had set. It writes nothing."""

import os
from typing import Any, NamedTuple

from .. import clock
from ..agents.agent import Agent, Raw
from ..agents.coding_agents import MCP_JSON
from ..codes import Failure
from ..errors import McpOAuthError
from ..files.edits import UnsafeEdit, as_json
from ..files.folder import Folder
from ..home.entry import variables_of
from ..home.launch import PROGRAM, USUAL_REQUEST_TIMEOUT, is_gone, own_program
from ..home.proxied import Proxied
from ..home.server import Server
from ..home.tool_filter import ToolFilter
from ..machine.entries import AgentEntry, Kept, kept_for, logins_of
from ..machine.homes import usual_homes
from ..machine.projects import Projects, entries_of
from ..machine.uses import uses_of
from ..store.connections import Connection, SetAside, agent_of
from .carry import Carried, Carrier
from .choice import ConnectRequest, is_for, layers_of
from .holder import imposed_on, is_holders_entry

_OF_THE_HOLDER = ("url", "auth")  # The keys that its agent would connect by.


class Proposal(NamedTuple):
    entry: AgentEntry  # As it is now.
    keys: dict[str, Any]  # Those that change. None removes one.
    proxied: Proxied
    carried: Carried
    key: str  # Of its connection, in our record.
    connection: Connection
    passed_on: list[str]  # The variables that the agent has to give the proxy.
    earlier: Kept | None
    set_aside: SetAside | None  # The last entry of this name, whose settings it takes.

    @property
    def after(self) -> Raw:
        return with_changes(self.entry.raw, self.keys)


def propose(
    server: Server,
    url: str,
    entry: AgentEntry,
    request: ConnectRequest,
    projects: Projects,
    taken: frozenset[str] = frozenset(),
) -> Proposal:
    """Work out an entry. The keys that are `taken` are those of other proposals."""
    config, raw = entry.config, entry.raw
    require_same_user(server, config)
    found, set_aside = kept_for(server, entry), None if raw else _set_aside(server, entry)
    earlier = found if entry.proxied else None
    connection = earlier.connection if earlier else Connection(file="", is_ours_alone=not raw)
    start = entry if raw else entry._replace(raw=_new_entry(server, config, set_aside))
    layers = [start, *(each for each in layers_of(server, entry, projects) if each is not entry)]
    is_portable = request.is_portable or config.is_shared or entry.written.is_portable
    limiting = [*layers, *_users_entry(server, entry)]
    carried = Carrier(server, url, limiting, imposed_on(entry, connection), is_portable).carry()

    # Such an entry goes on naming a record, or the machine that has one would lose its headers.
    is_unrecorded = entry.written.agent and not (earlier or carried.hidden.settings)
    is_from_elsewhere = bool(is_unrecorded or connection.is_from_elsewhere)
    if is_portable and is_from_elsewhere and entry.written.agent:
        raise UnsafeEdit("its entry has settings in a record on another machine")
    key = _key(server, entry, found, taken)
    names_record = carried.needs_record or (is_from_elsewhere and not is_portable)
    wanted = carried.shown.tools.both(request.tools)
    own_keys, tools = _filtered(server, start, entry.written.tools, wanted, projects)
    proxied = _placed(server, entry, is_portable, request)._replace(
        url=carried.shown.url,
        agent=key if names_record and key != server.home.agent_id else None,
        headers=carried.shown.headers,
        tools=tools,
        login=carried.shown.login,
        others=_with_timeout(
            start.written.others, max(e.config.call_timeout(e.raw) for e in layers)
        ),
    )
    proxied = _finding_its_login(server, proxied) if is_portable else proxied
    _require_text(config, proxied, start.written)

    settings = carried.hidden.settings
    if is_holders_entry(server, entry):
        settings = {
            **connection.settings,
            **as_json({k: raw[k] for k in _OF_THE_HOLDER if k in raw}),
        }
    passed = _passed_on(server, entry, settings, is_portable)
    after = {**config.unless_set, **_timeout_below(config, layers), **own_keys}
    after |= config.starting(proxied.command)
    after |= config.passing_on(after, passed) if passed else {}
    keys = changes_between(raw, after)
    if raw and (connection.replaced is not None or not entry.proxied):
        replaced = as_json({key: raw.get(key) for key in keys})
        connection = connection.but(replaced={**replaced, **(connection.replaced or {})})
    connection = connection.but(
        file=str(config.file),
        project=config.place.project,
        entry=entry.name,
        settings=settings,
        variables=_without_vaults(server, config, carried.hidden.variables),
        is_needed=bool(proxied.agent or (earlier and connection.is_needed and entry.written.agent)),
        is_from_elsewhere=is_from_elsewhere,
        imposed=tuple(carried.imposed.command),
    )
    return Proposal(entry, keys, proxied, carried, key, connection, passed, earlier, set_aside)


def changes_between(before: Raw, after: Raw) -> dict[str, Any]:
    """Give each key that differs, with None for one that goes."""
    changed = {key: value for key, value in after.items() if value != before.get(key)}
    return changed | dict.fromkeys(key for key in before if key not in after)


def with_changes(raw: Raw, keys: Raw) -> Raw:
    return {key: value for key, value in {**raw, **keys}.items() if value is not None}


def require_same_user(server: Server, config: Agent) -> None:
    """Raise for another user's agent, or a user's record could put a command into root's config."""
    if server.home.folder.guest_of != Folder.at(config.user.file.parent).guest_of:
        raise UnsafeEdit(f"it is not the same user's as {server.home.path}")


def from_holders_vault(server: Server) -> list[str]:
    """List the entry's variables from a vault. The OAuth client's are stored with the login."""
    needed = variables_of({**server.home.written(server.name), "oauth": None})
    return list(filter(server.home.may_be_from_vault, needed))


def leading_to_homes(server: Server) -> list[str]:
    """List the variables that are set here, and by which a portable entry finds its login."""
    context = server.home.context
    names = (home.words.home_variable for home in usual_homes(context))
    return [name for name in names if name in context.environ]


def _new_entry(server: Server, config: Agent, set_aside: SetAside | None) -> Raw:
    trust = server.home.written(server.name).get("trust")
    wary = {"trust": trust} if config.is_profile and trust else {}
    return {**config.new_entry, **wary, **(set_aside.raw if set_aside else {})}


def _passed_on(server: Server, entry: AgentEntry, settings: Raw, is_portable: bool) -> list[str]:
    config = entry.config
    names = variables_of({**settings, **(entry.raw if is_holders_entry(server, entry) else {})})
    names += [] if config.is_shared else from_holders_vault(server)
    if is_portable and not (config.passes_environment or config.is_profile):
        names += leading_to_homes(server)
    return list(dict.fromkeys(names))


def _set_aside(server: Server, entry: AgentEntry) -> SetAside | None:
    """Find the entry that `disconnect` took out of this config, by its name if there are two."""
    place, kept = entry.config.place, server.store.connections.load().set_aside
    here = [
        each
        for each in kept
        if (each.agent, each.project) == (place.agent, place.project)
        and (each.file == place.file or not os.path.exists(each.file))
    ]
    return min(here, key=lambda each: each.entry != entry.name, default=None)


def _users_entry(server: Server, entry: AgentEntry) -> list[AgentEntry]:
    """Give the entry that this login has in the user's config, for a project that is new to it."""
    config = entry.config
    users = AgentEntry(config.user, entry.name, entries_of(config.user).get(entry.name, {}))
    return [users] if config.project and is_for(server, users) and not is_for(server, entry) else []


def _filtered(
    server: Server, entry: AgentEntry, present: ToolFilter, tools: ToolFilter, projects: Projects
) -> tuple[dict[str, Any], ToolFilter]:
    """Give the keys that an entry keeps, with as much of a filter as holds there, and the rest.

    What is `present` among the proxy's options stays there.
    """
    config = entry.config
    leaving = _OF_THE_HOLDER if is_holders_entry(server, entry) else config.remote_keys
    raw: Raw = {key: value for key, value in entry.raw.items() if key not in leaving}
    is_merged = config.merges_entries and (
        config.project or any(entry.name in each.entries for each in projects.configs)
    )
    # Not every agent that reads this file knows the keys, and a project's list replaces the user's.
    if config.file.name == MCP_JSON or is_merged:
        return dict(raw), tools
    raw = config.filtering(raw, tools.beyond(present))
    return dict(raw), present.both(tools.beyond(config.enforced_filter(raw)))


def _key(server: Server, entry: AgentEntry, found: Kept | None, taken: frozenset[str]) -> str:
    """Choose its key in our record: the one that it has, or else one that no other entry names."""
    holders, record = server.home.agent_id, server.store.connections.load()
    if holders and is_holders_entry(server, entry):
        return holders
    if found and found.server.is_same(server):
        return found.key
    named = entry.written.agent
    if (
        named
        and agent_of(named) == entry.config.id
        and named not in (*record.agents, *taken, holders)
    ):
        return named
    in_use = (use.proxied.agent or "" for use in uses_of(server) if use.proxied)
    return record.free_key(entry.config.id, {*taken, *in_use, holders or ""})


def _placed(
    server: Server, entry: AgentEntry, is_portable: bool, request: ConnectRequest
) -> Proxied:
    """Give the part of the command that leads to the login, and says who may mend that."""
    config, home, written = entry.config, server.home, entry.written
    program = tuple(own_program(home, home.context.environ))
    if is_portable:
        has_path = os.path.isabs(written.program[0])
        is_unfit = request.is_portable or config.is_shared or is_gone(home, written.program[0])
        program = (PROGRAM,) if has_path and is_unfit else written.program
    is_holder = config.id == home.agent_id
    return Proxied(
        name="" if written.is_portable and not written.name else server.name,
        place={} if is_portable else {"--home": str(home.path)},
        only_borrows=not is_holder if config.is_profile else written.only_borrows,
        is_in_chat=is_holder if config.is_profile else written.is_in_chat,
        program=program,
    )


def _finding_its_login(server: Server, proxied: Proxied) -> Proxied:
    """Give a portable command that leads to this login and no other, with its name if need be."""
    for each in (proxied, proxied._replace(name=server.name)):
        found = [(home.real_path, name) for home, name in logins_of(server.home.context, each)]
        if found == [(server.home.real_path, server.name)] or not server.is_known:
            return each
    raise McpOAuthError(
        Failure.NOT_PORTABLE,
        f"A portable entry would not arrive at this login. It looks in our own home and in the "
        f"default profile, and just one of them has to have {server.name}.",
        "Log in there, under a name that the other lacks.",
    )


def _with_timeout(options: tuple[str, ...], seconds: float) -> tuple[str, ...]:
    """Have the proxy wait for a call as long as the agent does."""
    if seconds <= USUAL_REQUEST_TIMEOUT or "--request-timeout" in options:
        return options
    return (*options, "--request-timeout", f"{min(seconds, clock.DAY):.0f}")


def _timeout_below(config: Agent, layers: list[AgentEntry]) -> Raw:
    """Give the time-out of the entry that a project's new one wins over."""
    (key, *_), _ = config.timeout
    below = {} if config.merges_entries else layers[-1].raw
    return {key: below[key]} if key in below else {}


def _require_text(config: Agent, proxied: Proxied, written: Proxied) -> None:
    added = (word for word in proxied.command if word not in written.command)
    if config.expands_args and any(map(config.would_expand, added)):
        raise UnsafeEdit(f"{config.title} would take a part of the proxy's command for a variable")


def _without_vaults(server: Server, config: Agent, values: dict[str, str]) -> dict[str, str]:
    """Keep the values from a vault off the disk, since the entry passes those on by name."""
    return {
        name: config.environ.get(name) or value
        for name, value in values.items()
        if not (config.may_be_from_vault(name) or server.home.may_be_from_vault(name))
    }
