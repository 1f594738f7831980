"""Chooses the entries that a `connect` is about, and refuses to guess between accounts."""

from collections.abc import Iterator
from typing import NamedTuple

from .. import urls
from ..agents.agent import Agent
from ..codes import Failure, Notice
from ..errors import Finding, McpOAuthError
from ..home.server import Borrowed, OAuth, Server
from ..home.tool_filter import NO_FILTER, ToolFilter
from ..machine.agents import agents_for, own_agent
from ..machine.entries import AgentEntry, login_of
from ..machine.projects import Projects, entries_of
from ..machine.uses import Use, config_at, listed, recorded_places, uses_of
from ..redact import printable
from ..report.entries import connect_command
from .holder import is_holders_entry, other_login_held_by


class ConnectRequest(NamedTuple):
    """What is asked for one of an agent's configs."""

    config: Agent
    entry: str | None = None
    tools: ToolFilter = NO_FILTER
    is_named: bool = True  # And not just one of `all`.
    is_portable: bool = False
    unshadows: bool = False


def request_for(server: Server, use: Use) -> ConnectRequest | None:
    """Give the request that connects one entry again."""
    config = config_at(server.home, use.place)
    return ConnectRequest(config, use.entry) if config else None


def projects_of(server: Server, config: Agent) -> Projects:
    return Projects(config, server.home.context.working_folder)


def entries_to_change(
    server: Server, url: str, request: ConnectRequest, projects: Projects
) -> list[AgentEntry]:
    """List the entry that is meant, and then those of the agent's projects that go with it."""
    meant = _meant(server, url, request, projects)
    if not is_holders_entry(server, meant[0]):
        _require_holders_limits(server)
    ours = [] if request.config.project or request.entry else _ours_in_projects(server, projects)
    asked = [*meant, *ours] if request.unshadows else []
    twins = [twin for entry in asked for twin in _in_the_way(entry, url, projects)]
    for entry in (*meant, *twins):
        for other in _of_other_readers(server, entry):
            _require_connected(server, entry, other)
        for layer in layers_of(server, entry, projects):
            _require_replaceable(server, url, layer, request, is_changed=layer is entry)
        _require_unshared(server, entry)
    return list({(each.config.place, each.name): each for each in (*meant, *ours, *twins)}.values())


def layers_of(server: Server, entry: AgentEntry, projects: Projects) -> list[AgentEntry]:
    """List the entries whose limits hold where this one is, with the strongest first."""
    below = (each for each in projects.below(entry.config) if entry.name in entries_of(each))
    layers = [*([entry] if entry.raw else []), *(AgentEntry.of(each, entry.name) for each in below)]
    others = [] if entry.raw else _of_other_readers(server, entry)
    return [*(layers if entry.config.merges_entries else layers[:1]), *others]


def rivals(
    server: Server, url: str, request: ConnectRequest, projects: Projects
) -> list[AgentEntry]:
    """List the agent's entries for this server under other names, where one has to be chosen."""
    config, seen = request.config, _seen(request.config, projects)
    if request.entry or _is_holder(server, config) or _candidates(server, request, seen):
        return []
    others = (each for each in _in_sight(config, projects) if not _has_the_name(server, each))
    return [each for each in others if each.is_at(url) and not _has_a_login(server, each)]


def config_for(rival: AgentEntry, asked: Agent) -> Agent:
    """Give the config to change once a rival is chosen: its own, unless a project was asked for."""
    return asked if asked.project else rival.config


def reason_to_pass_over(
    server: Server, url: str, request: ConnectRequest, projects: Projects
) -> Finding | None:
    """Say why `all` leaves this agent as it is."""
    config, in_sight = request.config, _in_sight(request.config, projects)
    meant = _candidates(server, request, _seen(config, projects))
    if (_is_holder(server, config) and meant) or any(is_for(server, each) for each in meant):
        return None
    if found := rivals(server, url, request, projects):
        error = _ambiguous(server, config, found)
        return Finding.of(Notice.ENTRY_AMBIGUOUS, error.message, error.remedy, error.command, True)
    borrowing = [each for each in meant or in_sight if _has_another_login(server, each, url)]
    if config.is_a_bot:
        cause = "is a chat bot, whose users would act as this account"
    elif any(each.has_key and each.is_at(url) for each in meant or in_sight):
        cause = "has this server with a key of its own"
    elif borrowing:
        cause = f"has this server as {borrowing[0].name}, with another login"
    else:
        return None
    name = meant[0].name if meant else server.name
    command = connect_command(server, config.place, name, names_it=bool(meant and borrowing))
    message = printable(f"{config.title} {cause}.")
    return Finding.of(Notice.PASSED_OVER, message, "To connect it anyway, name it.", command, True)


def is_for(server: Server, entry: AgentEntry) -> bool:
    """Say whether an entry starts our proxy for this login, or did until its home moved."""
    if not entry.proxied:
        return False
    theirs = login_of(server.home, entry)
    if theirs and theirs.is_same(server):
        return True
    lost = ((use.place, use.entry) for use in uses_of(server) if use.lost_home)
    return (entry.config.place, entry.name) in lost


def _meant(
    server: Server, url: str, request: ConnectRequest, projects: Projects
) -> list[AgentEntry]:
    config = request.config
    if others := rivals(server, url, request, projects):
        raise _ambiguous(server, config, others)
    if _is_holder(server, config) and not request.entry:
        return [AgentEntry.of(config, server.name)]
    if found := _candidates(server, request, _seen(config, projects)):
        return [
            each if each.config is config else AgentEntry.of(config, each.name) for each in found
        ]
    if request.entry and (config.name_for(request.entry) != request.entry or "$" in request.entry):
        message = f"{config.title} cannot have an entry of that name."
        raise McpOAuthError(Failure.INVALID_NAME, message, "Use letters, digits, - and _.")
    return [AgentEntry.of(config, request.entry or config.name_for(server.name))]


def _candidates(
    server: Server, request: ConnectRequest, seen: list[AgentEntry]
) -> list[AgentEntry]:
    """List the entries that are ours already, or else the one with the name in any letter case."""
    ours = [] if request.entry else [each for each in seen if is_for(server, each)]
    own = [each for each in ours if each.config is request.config]
    names = (
        [request.entry] if request.entry else [server.name, request.config.name_for(server.name)]
    )
    exact = [each for each in seen if each.name in names]
    alike = [each for each in seen if each.name.lower() in map(str.lower, names)]
    return own or (ours or exact or alike)[:1]


def _seen(config: Agent, projects: Projects) -> list[AgentEntry]:
    """List the entries that the agent has where this config holds."""
    found = {name: AgentEntry(config, name, raw) for name, raw in config.entries.items()}
    for each in projects.below(config):
        for name, raw in entries_of(each).items():
            found.setdefault(name, AgentEntry(each, name, raw))
    return list(found.values())


def _in_sight(config: Agent, projects: Projects) -> list[AgentEntry]:
    """List those, and for the user's config the entries of its projects too."""
    near = () if config.project else projects.configs
    return [
        *_seen(config, projects),
        *(AgentEntry(e, *pair) for e in near for pair in e.entries.items()),
    ]


def _of_other_readers(server: Server, entry: AgentEntry) -> list[AgentEntry]:
    """List what other agents have under this name, where they read the entry's file too."""
    config, found = entry.config, []
    for agent in agents_for(server.home) if config.is_shared else ():
        is_reader = config.file.name in (*agent.project_files, *agent.foreign_files)
        if is_reader and agent.id != config.id and agent.is_found and config.project:
            (theirs,) = agent.files_in(config.project, [config.file.name])
            is_beaten = any(Projects(agent, config.project).over(theirs, entry.name))
            found += [] if is_beaten else [AgentEntry.of(agent, entry.name)]
    return found


def _require_connected(server: Server, entry: AgentEntry, other: AgentEntry) -> None:
    if not is_for(server, other):
        message = f"{other.title} reads {entry.config.file} too, and would act as this account."
        command = connect_command(server, other.config.place, other.name)
        remedy = "If it may, connect it first, by the command."
        raise McpOAuthError(Failure.LIMIT_NOT_KEPT, printable(message), remedy, command, True)


def _ours_in_projects(server: Server, projects: Projects) -> list[AgentEntry]:
    """List the personal ones, and those that we wrote. Any other is a teammate's to change."""
    recorded = recorded_places(server).values()
    uses = (use for use in uses_of(server) if use.place.project and use.id == projects.user.id)
    configs = ((use, config_at(server.home, use.place)) for use in uses if not use.is_ambiguous)
    return [
        AgentEntry.of(config, use.entry)
        for use, config in configs
        if config and config.user.file == projects.user.file
        if not config.is_shared or use.place in recorded
    ]


def _in_the_way(entry: AgentEntry, url: str, projects: Projects) -> Iterator[AgentEntry]:
    """Give the entries to change so that no direct one wins over this, or is merged with it."""
    config, name = entry.config, entry.name
    near = (
        [*projects.configs, config.user] if config.merges_entries else projects.over(config, name)
    )
    for each in near:
        if _is_direct(twin := AgentEntry.of(each, name), url):
            # Where a personal entry can win over a shared one, the teammates' file stays as it is.
            has_personal = each.is_shared and each.project and each.user.personal_in(each.project)
            yield (
                AgentEntry.of(Projects(each, each.project).current(name), name)
                if has_personal
                else twin
            )


def _require_replaceable(
    server: Server, url: str, entry: AgentEntry, request: ConnectRequest, is_changed: bool
) -> None:
    config, written, ours = entry.config, entry.remote.url, entry.proxied or entry.remote.hook
    theirs = login_of(server.home, entry)
    is_empty = not (written or config.command_of(entry.raw))
    if is_empty or is_for(server, entry) or (theirs and theirs.is_same(server)):
        return
    other, remedy = "a stdio server", "Give our entry another name with --entry."
    if ours:
        is_same = entry.is_at(url) or bool(theirs and _is_at(theirs, url))
        if is_same and (request.entry or not is_changed):
            return
        if (is_same or not written) and ours.name in ("", server.name) and _is_vacant(theirs, url):
            return
        other = f"the login {theirs.name} in {theirs.home.path}" if theirs else "another login"
        remedy += f" To switch it to this account, give --entry {entry.name}." if is_same else ""
    elif entry.is_at(url) or (written and is_holders_entry(server, entry)):
        return
    elif written:  # As it is written, and without its path, so that no key is shown.
        other = "another server" + (
            f", at {urls.root(written)}" if urls.is_web_url(written) else ""
        )
    message = f"In {config.file}, the name {entry.name} is taken by {other}."
    raise McpOAuthError(Failure.NAME_TAKEN, printable(message), printable(remedy))


def _require_unshared(server: Server, entry: AgentEntry) -> None:
    """Raise if it is the holder's entry of another login, whose other agents take its limits."""
    config, held = entry.config, other_login_held_by(server, entry)
    if held is None or is_for(server, entry):
        return
    if others := [use for use in uses_of(held) if use.id != config.id]:
        message = f"{config.title} holds a login as {entry.name}, for {listed(others)} too."
        remedy = "Give our entry another name with --entry. Or disconnect those first."
        command = held.command(
            "disconnect", "--from", ",".join(dict.fromkeys(u.id for u in others))
        )
        raise McpOAuthError(
            Failure.NAME_TAKEN, printable(message), remedy, printable(command), True
        )


def _require_holders_limits(server: Server) -> None:
    """Raise if the holder's entry took its limits along when it was switched to another login."""
    holder = own_agent(server.home) if server.borrowed else None
    if holder is None:
        return
    entry = AgentEntry.of(holder, server.name)
    ours, theirs = entry.written, login_of(server.home, entry)
    has_limits = ours.headers or ours.agent or ours.tools.options or urls.params(ours.url)
    if has_limits and theirs and theirs.store.token_stamp:
        message = f"{holder.title} has the limits of {server.name} on the login {theirs.name} now."
        remedy = "The command switches that entry back. Then run this again."
        command = connect_command(server, holder.place, server.name, names_it=True)
        raise McpOAuthError(Failure.LIMIT_NOT_KEPT, printable(message), remedy, command, True)


def _is_vacant(theirs: Server | None, url: str) -> bool:
    """Say whether an entry's proxy finds no login, as in a home that `--take-over` has emptied."""
    if theirs is None:
        return True
    login = theirs.store.load()
    is_empty = login.tokens is None and isinstance(theirs.sign_in(login), OAuth | Borrowed)
    return is_empty and urls.same_server(theirs.entry_url or url, url)


def _is_at(server: Server, url: str) -> bool:
    return urls.same_server(server.known_url() or "", url)


def _is_direct(entry: AgentEntry, url: str) -> bool:
    """Say whether it reaches this server by itself, or only adds settings to an entry that does."""
    is_a_part = not (entry.url or entry.config.command_of(entry.raw))
    has_remote_keys = not entry.raw.keys().isdisjoint(entry.config.remote_keys)
    return not entry.proxied and (entry.is_at(url) or (is_a_part and has_remote_keys))


def _is_holder(server: Server, config: Agent) -> bool:
    return config.id == server.home.agent_id


def _has_the_name(server: Server, entry: AgentEntry) -> bool:
    return entry.name.lower() in (server.name.lower(), entry.config.name_for(server.name).lower())


def _has_a_login(server: Server, entry: AgentEntry) -> bool:
    """Say whether it is settled which of our logins the entry is for."""
    theirs = login_of(server.home, entry)
    return bool(theirs and theirs.is_known and (entry.proxied or not theirs.is_same(server)))


def _has_another_login(server: Server, entry: AgentEntry, url: str) -> bool:
    theirs = login_of(server.home, entry)
    if theirs is None or theirs.is_same(server) or _is_vacant(theirs, url):
        return False
    return entry.is_at(url) or _is_at(theirs, url)


def _ambiguous(server: Server, config: Agent, others: list[AgentEntry]) -> McpOAuthError:
    first, names = others[0], ", ".join(dict.fromkeys(each.name for each in others))
    message = f"{first.title} has this server as {names}, which may be for another account."
    beside = connect_command(server, config.place, config.name_for(server.name), names_it=True)
    remedy = f"If that is this account, run the command. If it is not, add an entry: `{beside}`."
    command = connect_command(server, config_for(first, config).place, first.name, names_it=True)
    return McpOAuthError(Failure.ENTRY_AMBIGUOUS, printable(message), remedy, command, True)
