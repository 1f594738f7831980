"""Works out the proxied entry for one agent, with all that the user had set. It writes nothing."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .. import clock, redact, urls
from ..agents.agent import Agent, Raw
from ..codes import Failure, Notice, Reason
from ..errors import Finding, McpOAuthError
from ..files.edits import UnsafeEdit, as_json, assigned, at
from ..files.folder import Folder
from ..home.entry import variables_of
from ..home.launch import USUAL_REQUEST_TIMEOUT, if_temporary, launch_command
from ..home.proxied import proxied_by
from ..home.server import Borrowed, OAuth, Server
from ..machine.uses import holder_of, proxied_entries
from ..store.connections import Connection
from ..store.home_dir import HomeDir
from ..store.store import Store


class Proposal(NamedTuple):
    agent: Agent
    name: str  # The entry's, in that agent's config.
    before: Raw | None
    was_ours: bool  # Whether that started our proxy already.
    keys: dict[str, Any]  # Those that change. None removes one.
    connection: Connection
    findings: list[Finding]
    passed_on: list[str]  # The variables that the agent has to give the proxy.

    @property
    def after(self) -> Raw:
        merged = {**(self.before or {}), **self.keys}
        return {key: value for key, value in merged.items() if value is not None}


class CarriedFilter(NamedTuple):
    """The holder's tool filter, in the form that another agent can take."""

    keys: dict[str, Any]  # For the new entry.
    options: list[str]  # For its proxy, where the agent has no such keys.


def propose(server: Server, url: str, agent: Agent, to_print: bool = False) -> Proposal:
    """Work out an agent's entry. One that is `to_print` keeps no key that might hold a secret."""
    require_same_user(server, agent)
    name, is_ours = _entry_name(server, url, agent)
    raw = agent.entries.get(name)
    earlier = _earlier(server, agent, is_ours)
    if raw and not is_ours:
        _require_replaceable(server, url, agent, name, raw)

    is_own = agent.id == server.home.agent_id
    # The holder's config is read by the proxy, so its settings can stay where the user put them.
    leaving = ("url", "auth") if is_own and not to_print else agent.remote_keys
    # An entry that was its own home's until `--take-over` still has its headers in it.
    was_holders = agent.is_profile and not is_own and "--for" not in agent.command_of(raw or {})
    leaving = leaving if raw and (not is_ours or was_holders) else ()
    connection = earlier or Connection(file=str(agent.file))
    live = {each: agent.environ[each] for each in connection.variables if agent.environ.get(each)}
    connection = connection.but(variables=connection.variables | live)
    findings = list(_neighbours(url, agent, name))
    if raw and is_own:
        moved = {key: raw[key] for key in leaving if key in raw}
        connection = connection.but(settings={**connection.settings, **as_json(moved)})
    elif raw and leaving:
        connection, dropped = _with_settings(connection, agent, raw)
        findings += dropped

    connection = _without_vaults(server, agent, connection)
    findings += _cautions(server, agent, is_unrecorded=is_ours and not (earlier or was_holders))
    filtering = carried_filter(server, agent)
    command = _command(server, agent, raw or {}, filtering.options if raw is None else [])
    if any(re.search(agent.variable, word) or "{file:" in word for word in command):
        raise UnsafeEdit(f"{agent.title} would take a part of the proxy's command for a variable")
    wanted: dict[str, Any] = dict(agent.starting(command))
    wanted |= {key: value for key, value in agent.unless_set.items() if key not in (raw or {})}
    passed = variables_of({**connection.settings, **(raw if raw and is_own else {})})
    if passed := list(dict.fromkeys([*passed, *_from_holders_vault(server)])):
        wanted |= agent.passing_on(raw or {}, passed)
    if raw is None:
        kept = server.store.connections.load().set_aside.get(agent.id, {})
        wanted |= {**agent.new_entry, **filtering.keys, **kept}
    findings += _of_own_login(server, agent)
    findings += if_temporary(command[0])

    keys = {key: value for key, value in wanted.items() if value != (raw or {}).get(key)}
    keys |= {key: None for key in leaving if key in (raw or {}) and key not in wanted}
    if raw is not None and (connection.replaced is not None or not is_ours):
        replaced = as_json({key: raw.get(key) for key in keys})
        connection = connection.but(replaced={**replaced, **(connection.replaced or {})})
    connection = connection.but(file=str(agent.file))
    return Proposal(agent, name, raw, is_ours, keys, connection, findings, passed)


def require_same_user(server: Server, agent: Agent) -> None:
    """Raise for another user's agent, or a user's record could put a command into root's config."""
    if server.home.folder.guest_of != Folder.at(agent.file.parent).guest_of:
        raise UnsafeEdit(f"it is not the same user's as {server.home.path}")


def copy_in(server: Server, agent: Agent) -> HomeDir | None:
    """Give the agent's home, if that has a copy of this login."""
    if not agent.is_profile or (copies := server.copies()).holder:
        return None
    folder = os.path.realpath(agent.file.parent)
    return next((home for home in copies.others if home.real_path == folder), None)


def carried_filter(server: Server, agent: Agent | None) -> CarriedFilter:
    written = server.home.written(server.name)
    if agent and agent.is_profile:  # Another profile reads them just as the home's own agent does.
        return CarriedFilter(
            {key: written[key] for key in ("tools", "trust") if key in written}, []
        )
    allowed, denied = (_names(at(written, ("tools",)).get(key)) for key in ("include", "exclude"))
    names = allowed or denied  # With both, only the first counts.
    path = agent and agent.filter_paths[0 if allowed else 1]
    has_pattern = any(re.search(r"[*?\[]", name) for name in names)
    if names and agent and path and (agent.takes_patterns or not has_pattern):
        return CarriedFilter(at(assigned(None, path, names), ()), [])
    flag = "--include-tool" if allowed else "--exclude-tool"
    return CarriedFilter({}, [word for name in names for word in (flag, name)])


def lost_by_a_hook(server: Server, agent: Agent | None) -> list[Finding]:
    if not carried_filter(server, agent).options:
        return []
    message = (
        f"{server.words.config} limits this server's tools. A header hook cannot, so "
        f"{agent.title if agent else 'the client'} is offered every tool."
    )
    return [Finding.of(Notice.FILTER_NOT_CARRIED, message, "Use the proxy, which keeps to that.")]


def _from_holders_vault(server: Server) -> list[str]:
    """List the entry's variables from a vault. The OAuth client's are stored with the login."""
    needed = variables_of({**server.home.written(server.name), "oauth": None})
    return list(filter(server.home.may_be_from_vault, needed))


def _without_vaults(server: Server, agent: Agent, connection: Connection) -> Connection:
    """Keep the values from a vault off the disk, since the entry passes those on by name."""
    kept = {
        name: value
        for name, value in connection.variables.items()
        if not (agent.may_be_from_vault(name) or server.home.may_be_from_vault(name))
    }
    return connection.but(variables=kept)


def _cautions(server: Server, agent: Agent, is_unrecorded: bool) -> Iterator[Finding]:
    if agent.id == server.home.agent_id:
        return
    if names := ", ".join(_from_holders_vault(server)):
        message = redact.printable(
            f"The entry needs {names}, which is from a vault, and not stored."
        )
        remedy = f"Start {agent.title} with that set. No call is sent without a header."
        yield Finding.of(Notice.VARIABLE_UNSET, message, remedy, severity="warning")
    if agent.hides_senders:
        message = (
            f"{agent.title} does not say who is talking. When the login dies, anyone in its chats "
            "can log in again, as any account unless the provider shows whose it is."
        )
        yield Finding.of(Notice.NO_SENDER_CHECK, message, "Let only people whom you trust use it.")
    if is_unrecorded:
        message = (
            f"The entry of {agent.title} was made elsewhere or by hand. If it had headers there, "
            "such as one that makes it read-only, it has none here."
        )
        remedy = "To have them, give it a direct entry with those headers, and connect again."
        yield Finding.of(Notice.FILTER_NOT_CARRIED, message, remedy)


def _entry_name(server: Server, url: str, agent: Agent) -> tuple[str, bool]:
    """Give the entry's name, which may not be the server's, and whether it starts our proxy."""
    entries, usual = agent.entries, agent.name_for(server.name)
    ours = proxied_entries(server, agent)
    same = [name for name, raw in entries.items() if _leads_to(url, agent, raw)]
    named = [name for name in (server.name, usual) if name in entries]
    ours += [name for name in named if _is_for_an_emptied_home(server, url, agent, entries[name])]
    if agent.id == server.home.agent_id:
        return server.name, server.name in ours
    return next(iter([*ours, *named, *same]), usual), bool(ours)


def _is_for_an_emptied_home(server: Server, url: str, agent: Agent, raw: Raw) -> bool:
    """Say whether the entry's proxy is for a home that this login has left, as by `--take-over`."""
    proxied = proxied_by(agent.command_of(raw))
    if proxied is None or proxied.name != server.name:
        return False
    theirs = Server.of(holder_of(server.home.context, proxied), server.name)
    login = theirs.store.load()
    is_empty = login.tokens is None and isinstance(theirs.sign_in(login), OAuth | Borrowed)
    return is_empty and urls.same_endpoint(theirs.entry_url or url, url)


def _leads_to(url: str, agent: Agent, raw: Raw) -> bool:
    theirs = agent.remote_url(raw)
    return theirs is not None and urls.same_endpoint(agent.expanded(theirs).strip(), url)


def _earlier(server: Server, agent: Agent, is_ours: bool) -> Connection | None:
    earlier = server.store.connections.load().agents.get(agent.id)
    if is_ours or earlier is None:
        return earlier
    if earlier.file != str(agent.file) and earlier.replaced and os.path.exists(earlier.file):
        raise UnsafeEdit(f"{agent.title} is connected in {earlier.file}. Disconnect it there first")
    return None


def _require_replaceable(server: Server, url: str, agent: Agent, name: str, raw: Raw) -> None:
    theirs, command = agent.remote_url(raw), agent.command_of(raw)
    is_holders_own = agent.id == server.home.agent_id and not command
    if (theirs or command) and not (is_holders_own or _leads_to(url, agent, raw)):
        other = "another login's proxy" if proxied_by(command) else "a stdio server"
        if theirs:  # As written, so with no variable's value.
            is_near = urls.same_server(agent.expanded(theirs), url)
            other = "this URL with another query" if is_near else _host_of(theirs)
        raise McpOAuthError(
            Failure.NAME_TAKEN,
            redact.printable(f"In {agent.file}, the name {name} is taken by {other}."),
            "Take that entry out or rename it, or log in under another name.",
        )
    is_tuned = any(re.match(r"--(?:header(?!-command)|ignore-tool)", word) for word in command)
    tuning = "mcp-remote's own headers or tool filter" if is_tuned else None
    if obstacle := agent.obstacle(raw) or tuning:
        raise UnsafeEdit(f"its entry has {obstacle}, which the proxy could not keep")


def _host_of(url: str) -> str:
    """Name a server without its path, which may hold a key."""
    return f"another server, at {urls.root(url)}" if urls.is_web_url(url) else "another server"


def _with_settings(
    connection: Connection, agent: Agent, raw: Raw
) -> tuple[Connection, list[Finding]]:
    """Add the entry's headers and TLS settings to the record, with their variables' values."""
    values: dict[str, str] = {}

    def note(reference: re.Match[str]) -> str:
        name, value = reference["name"], agent.value_of(reference)
        if value is None and "{" not in reference[0]:
            return reference[0]  # A dollar sign that is only that.
        if value is None:
            message = f"The entry in {agent.file} refers to {name}, which is unset here."
            remedy = "Set it, and connect again."
            raise McpOAuthError(Reason.VARIABLE_UNSET, redact.printable(message), remedy)
        values[name] = value
        return f"${{{name}}}"

    def in_our_terms(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: in_our_terms(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(in_our_terms, value))
        return re.sub(agent.variable, note, value) if isinstance(value, str) else value

    settings = as_json(agent.settings_of(raw))
    written = at(settings, ("headers",))
    settings["headers"] = {k: v for k, v in written.items() if k.lower() != "authorization"}
    findings = []
    if settings["headers"] != written:
        message = f"{agent.title} sent a credential of its own. It now uses this login instead."
        findings = [Finding.of(Notice.KEY_SET_ASIDE, message, "`disconnect` puts it back.")]
    carried = in_our_terms(
        {key: value for key, value in settings.items() if value not in ({}, None)}
    )
    changes = {
        "settings": {**connection.settings, **carried},
        "variables": {**connection.variables, **values},
    }
    return connection.but(**changes), findings


def _command(server: Server, agent: Agent, raw: Raw, more: list[str]) -> list[str]:
    proxied = proxied_by(agent.command_of(raw))
    options = [] if agent.id == server.home.agent_id else ["--for", agent.id]
    options += proxied.options if proxied else more
    key, unit = agent.timeout
    seconds = 0.0
    with suppress(ValueError):
        seconds = float(str(raw.get(key))) * unit
    if seconds > USUAL_REQUEST_TIMEOUT and "--request-timeout" not in options:
        options += ["--request-timeout", f"{min(seconds, clock.DAY):.0f}"]
    return launch_command(server.home, "proxy", server.name, server.home.context.environ, *options)


def _of_own_login(server: Server, agent: Agent) -> Iterator[Finding]:
    home = HomeDir.given_as(agent.file.parent)
    is_other_profile = agent.is_profile and agent.id != server.home.agent_id
    own_file = server.store.token_stamp  # Which the profile may reach by a symlink.
    if copy_in(server, agent):
        message = f"{agent.title} had a copy of this login. Connecting it deletes that copy."
        yield Finding.of(Notice.COPY_RETIRED, message, "Nothing is revoked.", severity="info")
    elif is_other_profile and Store(home, server.name).token_stamp not in (None, own_file):
        message = (
            f"{agent.title} has a login of its own for {server.name}, which it no longer uses."
        )
        logout = home.command("logout", server.name)
        yield Finding.of(Notice.LEFTOVERS, message, "Log that one out.", logout, needs_person=True)


def _neighbours(url: str, agent: Agent, name: str) -> Iterator[Finding]:
    for other, raw in agent.entries.items():
        theirs = agent.remote_url(raw)
        if other != name and theirs and urls.same_server(agent.expanded(theirs), url):
            message = (
                f"{agent.title} also has {other} at this server. Its limits do not hold for {name}."
            )
            remedy = f"Give {name} the same, or disconnect it."
            yield Finding.of(
                Notice.FILTER_NOT_CARRIED, redact.printable(message), redact.printable(remedy)
            )
    if agent.is_switched_off(agent.entries.get(name, {})):
        message = f"The entry is switched off in {agent.file}, and stays so."
        yield Finding.of(Notice.DISABLED, message, "Switch it on there.", severity="warning")
    for folder, local_name, _ in agent.local_entries():
        if local_name == name:
            message = (
                f"In {folder}, {agent.title} has another entry of this name, which wins there."
            )
            yield Finding.of(Notice.ENTRY_SHADOWED, redact.printable(message), "Remove that one.")


def _names(value: object) -> list[str]:
    if isinstance(value, list):
        return list(map(str, value))
    return [value] if isinstance(value, str) else []
