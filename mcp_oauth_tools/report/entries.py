"""Finds the agents' entries that no longer reach their login, and the command that mends each."""

from collections.abc import Iterator
from contextlib import suppress

from ..agents.agent import ConfigPlace
from ..codes import Notice
from ..errors import Finding, McpOAuthError
from ..home.launch import is_gone
from ..home.server import Server, exceeded_scope, mismatch
from ..machine.projects import Shadow
from ..machine.uses import Use, stoppers_at, uses_of
from ..redact import printable
from ..store.login import Login


def of_entries(server: Server, login: Login, url: str | None) -> Iterator[Finding]:
    uses = uses_of(server)
    for use in stoppers_at(server, url) if url else ():
        if use not in uses and use.place.project and use.entry.lower() == server.name.lower():
            yield from (of_shadow(server, use.title, use.place, use.entry, e) for e in use.shadows)
    for use in uses:
        title = use.place.titled(use.title)
        command = None if use.is_elsewhere else connect_command(server, use.place, use.entry)
        if use.is_ambiguous and not use.gives_way_to:
            message = f"The entry {use.entry} of {title} fits several logins, so it serves none."
            remedy = "Connect it to the one that is meant. For this one, run the command."
            command = command and connect_command(server, use.place, use.entry, names_it=True)
            yield Finding.of(Notice.ENTRY_AMBIGUOUS, printable(message), remedy, command, True)
        elif fault := _fault(server, use, login, url):
            where = (
                f", with the variables that lead to {use.place.file}" if use.is_elsewhere else ""
            )
            remedy = f"Connect it again{where}."
            if _exceeds_its_own_scope(server, use, login):  # `connect` lifts no limit.
                command = None
                remedy = (
                    f"If it may do more, take the scope out of its entry in {use.place.file}, and "
                    "restart it. Otherwise give it a login of its own."
                )
            yield Finding.of(
                Notice.ENTRY_BROKEN,
                printable(f"The entry of {title} {fault}."),
                printable(remedy),
                command,
                severity="error" if use.id == server.home.agent_id else "warning",
            )
        for shadow in () if use.is_elsewhere else use.shadows:
            yield of_shadow(server, use.title, use.place, use.entry, shadow)


def of_shadow(server: Server, agent: str, ours: ConfigPlace, name: str, shadow: Shadow) -> Finding:
    """Say what wins over our entry of this name, in the agent of this title."""
    file, project, command = shadow.place.file, shadow.place.project, None
    effect = f"{agent} does not start" if shadow.stops_agent else f"{agent} uses that one"
    message = f"{file} has an entry {name} too, so in {project or ours.project} {effect}."
    if shadow.by == "allow list":
        message = f"The list of allowed servers in {file} lacks {name}, so {agent} ignores it."
        remedy = "The command adds it to that list."
        command = connect_command(server, ours, name, "--unshadow")
    elif shadow.by == "deny list":
        message = f"The list of excluded servers in {file} has {name}, so {agent} ignores it."
        remedy = "Take it off that list."
    elif shadow.by == "other server":
        remedy = "That is another server. Give one of the two another name."
    elif project:
        remedy = "The command connects it in that project too."
        command = connect_command(server, shadow.place, name)
    else:
        remedy = "The command connects that entry too, and so gives it this account everywhere."
        command = connect_command(server, shadow.place, name)
    return Finding.of(Notice.ENTRY_SHADOWED, printable(message), remedy, command, True)


def connect_command(
    server: Server, place: ConfigPlace, entry: str, *more: str, names_it: bool = False
) -> str:
    """Give the command that connects one entry."""
    options = ["--project", "--folder", place.project] if place.project else []
    options += ["--entry", entry] if names_it or entry != server.name else []
    return printable(server.command("connect", "--to", place.agent, *options, *more))


def _fault(server: Server, use: Use, login: Login, url: str | None) -> str | None:
    if use.lost_home:
        return f"names the home {use.lost_home}, which is gone"
    if (proxied := use.proxied) is None:
        return None
    if is_gone(server.home, proxied.program[0]):
        return f"starts {proxied.program[0]}, which is gone or which its user cannot run"
    if proxied.agent and not _is_recorded(server, proxied.agent):
        return "is one of which this home has no record, so its calls are refused"
    cause = mismatch(server, login, url, proxied) if url else None
    return cause and f"{cause}, so its calls are refused"


def _exceeds_its_own_scope(server: Server, use: Use, login: Login) -> bool:
    """Say whether the login is wider than a scope that is the user's, and not a copy of its own."""
    scope = use.proxied and exceeded_scope(server, login, use.proxied)
    with suppress(McpOAuthError):
        for kept in server.store.connections.load().agents.values() if scope else ():
            if (kept.file, kept.entry) == (use.place.file, use.entry) and scope in kept.imposed:
                return False
    return bool(scope)


def _is_recorded(server: Server, key: str) -> bool:
    with suppress(McpOAuthError):
        return key == server.home.agent_id or server.store.connections.load().serves(key)
    return False
