"""Gives agents a proxied entry for a login, each one proved before it is written."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from functools import partial

from ..codes import Failure, Notice
from ..credential.credential import Credential
from ..errors import Finding, McpOAuthError, NextStep
from ..files.edits import parsing_once
from ..home.server import Server
from ..machine.agents import agents_found, other_profiles, own_agent
from ..machine.projects import Projects
from ..machine.uses import users_of
from .choice import ConnectRequest, entries_to_change, is_for, projects_of, reason_to_pass_over
from .edit import Edit
from .merging import planned_for, require_fit_to_connect
from .outcome import AgentChange, Outcome, attempted, how_to_go_on
from .proposal import Proposal, propose


@parsing_once()
def connect(
    server: Server, requests: Sequence[ConnectRequest], dry_run: bool, url: str | None = None
) -> Outcome:
    """Carry out the requests. Only a dry run for a login that is yet to be made needs `url`."""
    url = url or url_of(server)
    if not requests:
        raise _none_found()

    def carry_out(some: Sequence[ConnectRequest]) -> list[AgentChange]:
        works = ((each, partial(_connect, server, url, each, dry_run)) for each in some)
        return [row for each, work in works for row in attempted(each.config, work, each.entry)]

    # The holder's entry is last, since it is moved only for the sake of those connected.
    own = [
        each
        for each in requests
        if each.config.id == server.home.agent_id and each.entry in (None, server.name)
    ]
    with nullcontext() if dry_run else server.store.connections.changing():
        earlier = server.store.connections.load().environ
        if not dry_run:
            server.home.create()
            server.remember_environment()
        changes = carry_out([each for each in requests if each not in own])
        is_direct = server.entry is not None and server.entry.is_direct and server.entry.uses_oauth
        is_shared = any(each.has_succeeded for each in changes)
        if (holder := own_agent(server.home)) and is_direct and is_shared and not own:
            own.append(ConnectRequest(holder))
        changes += carry_out(own)
        if not (dry_run or any(each.proven for each in changes)):
            # Nothing shows that these variables work, and other agents may depend on the old ones.
            server.store.connections.update(lambda record: record.but(environ=earlier))
            if any(each.changed for each in changes):
                server.remember_environment(only_adding=True)
    return _outcome(server, dry_run, changes, how_to_go_on(changes, dry_run))


def survey(server: Server) -> Outcome:
    """List the agents that are there. It changes nothing."""
    found = [AgentChange(each, False) for each in agents_found(server.home)]
    step = NextStep("Name the agents with --to.", server.command("connect", "--to", "all"), True)
    return _outcome(server, False, found, step if found else NextStep(_none_found().message))


def url_of(server: Server) -> str:
    # Without the holder's config we would not know its tool filter, nor whether it refreshes.
    if obstacle := server.home.config_error or server.kept_elsewhere("connect"):
        raise obstacle
    return Credential(server).url


def _connect(server: Server, url: str, request: ConnectRequest, dry_run: bool) -> list[AgentChange]:
    """Change one agent's entries, but none unless each can be changed and has been proved."""
    config = request.config.afresh()  # An earlier request may have changed its file.
    request, projects = request._replace(config=config), projects_of(server, config)
    if not request.is_named and (reason := reason_to_pass_over(server, url, request, projects)):
        return [AgentChange(config, False, [reason], passed_over=True)]
    proposals, left = _proposals(server, url, request, projects)
    plan = [(each.entry, each.after) for each in proposals]
    require_fit_to_connect(server, url, request, plan, projects)
    edits = [Edit(server, url, each) for each in proposals]
    # The first entry is the one that was asked for.
    lists = [projects.barring(config, plan[0][0].name) if request.unshadows else []]
    lists += [[] for _ in edits[1:]]
    with ExitStack() as undoing:
        for edit in () if dry_run else edits:
            undoing.callback(edit.withdraw)
            edit.prove()
        for edit, allowed_in in () if dry_run else zip(edits, lists, strict=True):
            edit.write(allowed_in)
    return [
        edit.row(projects, planned_for(entry.name, plan), allowed_in)
        for edit, (entry, _), allowed_in in zip(edits, plan, lists, strict=True)
    ] + left


def _proposals(
    server: Server, url: str, request: ConnectRequest, projects: Projects
) -> tuple[list[Proposal], list[AgentChange]]:
    """Work out each entry, and give a row for each in a shared file that has to stay as it is."""
    proposals: list[Proposal] = []
    left = []
    for entry in entries_to_change(server, url, request, projects):
        taken = frozenset(each.key for each in proposals)
        try:
            proposals.append(propose(server, url, entry, request, projects, taken))
        except McpOAuthError as error:
            # One that has the login already must not keep a new limit from the entry asked for.
            if not (error.code is Failure.NOT_PORTABLE and proposals and is_for(server, entry)):
                raise
            finding = Finding.of(
                Notice.PASSED_OVER, error.message, error.remedy, severity="warning"
            )
            left.append(
                AgentChange(entry.config, False, [finding], entry=entry.name, passed_over=True)
            )
    return proposals, left


def _outcome(server: Server, dry_run: bool, changes: list[AgentChange], step: NextStep) -> Outcome:
    told = {*users_of(server), *(each.agent.label for each in changes)}
    left_out = [agent.id for agent in other_profiles(server.home) if agent.label not in told]
    return Outcome(server.name, server.home.profile, dry_run, changes, left_out, step)


def _none_found() -> McpOAuthError:
    remedy = "Install one, or name it with --to. For any other client, see `proxy --print-config`."
    return McpOAuthError(Failure.NO_AGENT, "No agent that we know was found for this user.", remedy)
