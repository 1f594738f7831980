"""Refuses a change that harms a project, for an agent that merges its entry with the user's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..agents.agent import Raw
from ..codes import Failure
from ..errors import McpOAuthError
from ..home.server import Server
from ..machine.entries import AgentEntry, login_of
from ..machine.projects import Planned, Projects
from ..redact import printable
from ..report.entries import connect_command
from .choice import ConnectRequest

Changing = Sequence[tuple[AgentEntry, Raw | None]]  # Each entry, and what it is about to be.


class _Clash(NamedTuple):
    in_project: AgentEntry
    other: AgentEntry  # The one of the two that the change would leave as it is.
    message: str


def require_fit_to_connect(
    server: Server, url: str, request: ConnectRequest, plan: Changing, projects: Projects
) -> None:
    for _, other, message in _clashes(plan, projects):
        if request.unshadows or (other.url and not other.is_at(url)):
            remedy = "That is another server. Give ours another name with --entry."
            raise McpOAuthError(Failure.ENTRY_SHADOWED, message, remedy, needs_person=True)
        remedy = "The command connects each entry of that name, in every project that we see."
        command = connect_command(server, request.config.place, other.name, "--unshadow")
        raise McpOAuthError(Failure.ENTRY_SHADOWED, message, remedy, command, True)


def require_fit_to_disconnect(server: Server, plan: Changing, projects: Projects) -> None:
    for in_project, _, message in _clashes(plan, projects):
        users = login_of(server.home, AgentEntry.of(projects.user, in_project.name))
        place, name, command = in_project.config.place, in_project.name, None
        remedy = f"The two can only become direct together. Take {name} out of {projects.user.file}"
        if users and users.is_known:
            remedy += (
                ", or run the command. That gives the project's entry the login of the user's, and "
                "disconnecting that login then undoes both"
            )
            command = connect_command(users, place, name, names_it=True)
        raise McpOAuthError(Failure.ENTRY_SHADOWED, message, printable(f"{remedy}."), command, True)


def planned_for(name: str, plan: Changing) -> Planned:
    return {entry.config.place: after for entry, after in plan if entry.name == name}


def _clashes(plan: Changing, projects: Projects) -> Iterator[_Clash]:
    for name in dict.fromkeys(entry.name for entry, _ in plan):
        changed, planned = [entry.config for entry, _ in plan], planned_for(name, plan)
        stopped = projects.stopped_by(changed, name, planned)
        for config in stopped or projects.widened_by(name, planned):
            other = AgentEntry.of(config.user if config.place in planned else config, name)
            harm = "not start" if stopped else "lose a header or a scope"
            message = (
                f"{other.config.file} has an entry {name} too. {config.title} would merge the "
                f"two, and {harm} in {config.project}."
            )
            yield _Clash(AgentEntry.of(config, name), other, printable(message))
