"""Gives agents a proxied entry for a login, each one proved before it is written."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

from .. import redact
from ..agents.agent import Agent, Raw
from ..codes import Exit, Failure, Notice
from ..credential.credential import Credential
from ..credential.repair import drop_copy
from ..errors import Finding, McpOAuthError, NextStep
from ..files.edits import UnsafeEdit, parsing_once
from ..home.server import Server
from ..machine.agents import agents_found, other_profiles, own_agent
from ..machine.uses import users_of
from ..store.connections import Connection
from .proof import tried
from .proposal import copy_in, propose
from .text import beside_the_entry, with_entry

RUN_AGAIN = "Mend the problems, and run this again."
AFTER_A_DRY_RUN = NextStep("Nothing was changed. To go ahead, leave out --dry-run.")

# The keys whose values are shown, if they are ours or say only how to connect.
_OURS = ("command", "args", "env_vars", "tools", "trust", "toolFilter")
_HARMLESS = ("type", "auth", "transport")


@dataclass(frozen=True)
class AgentChange:
    """What became of one agent's entry."""

    agent: Agent
    changed: bool
    findings: list[Finding] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)
    proven: bool = False

    @property
    def has_failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def dump(self) -> dict[str, object]:
        """Give its fields for JSON, in which the agent is its label and its file."""
        rest = {name: value for name, value in vars(self).items() if name != "agent"}
        return {"agent": self.agent.label, "file": str(self.agent.file), **rest}


@dataclass(frozen=True)
class Outcome:
    name: str
    profile: str
    dry_run: bool
    agents: list[AgentChange]
    left_out: list[str]
    next_step: NextStep

    @property
    def exit_code(self) -> Exit:
        if any(each.has_failed for each in self.agents):
            return Exit.FAILED
        codes = (finding.code for each in self.agents for finding in each.findings)
        return Exit.PERSON_NEEDED if Notice.LOGIN_NEEDED in codes else Exit.DONE


def attempted(agent: Agent, work: Callable[[], AgentChange]) -> AgentChange:
    """Do one agent's work, with a failure as a finding, so that it costs no other its entry."""
    try:
        return work()
    except (McpOAuthError, UnsafeEdit) as error:
        return AgentChange(agent, False, [as_error(agent, error).as_finding()])


def as_error(agent: Agent, error: McpOAuthError | UnsafeEdit) -> McpOAuthError:
    if isinstance(error, McpOAuthError):
        return error
    message = redact.printable(f"{agent.file} was left as it is. The cause: {error}.")
    return McpOAuthError(Failure.CONFIG_NOT_EDITED, message, "Mend that, or edit it yourself.")


def difference(ours: Raw, theirs: Raw, is_connecting: bool) -> list[str]:
    """Give a diff by key, and not by line, since a line of the file may hold anyone's secret."""
    keys = [key for key in {**theirs, **ours} if ours.get(key) != theirs.get(key)]
    sides = [
        [f"{key}: {_shown(key, theirs[key], False)}" for key in keys if key in theirs],
        [f"{key}: {_shown(key, ours[key], True)}" for key in keys if key in ours],
    ]
    removed, added = sides if is_connecting else sides[::-1]
    return [*(f"- {line}" for line in removed), *(f"+ {line}" for line in added)]


def _shown(key: str, value: object, is_ours: bool) -> str:
    is_plain = key in _HARMLESS or (is_ours and (key in _OURS or not isinstance(value, dict | str)))
    return redact.printable(json.dumps(value, default=str)) if is_plain else redact.MASK


@parsing_once()
def connect(server: Server, agents: Sequence[Agent], dry_run: bool) -> Outcome:
    url = url_of(server)
    if not agents:
        raise _none_found()
    # The home's own agent is last, since it is moved only for the sake of those connected.
    own = own_agent(server.home)
    others = [agent for agent in agents if agent.id != server.home.agent_id]
    with nullcontext() if dry_run else server.store.connections.changing():
        earlier = server.store.connections.load().environ
        if not dry_run:
            server.home.create()
            server.remember_environment()
        changes = [
            attempted(agent, partial(_connect, server, url, agent, dry_run)) for agent in others
        ]
        is_direct = server.entry is not None and server.entry.is_direct and server.entry.uses_oauth
        is_shared = not all(each.has_failed for each in changes)
        if own and (len(others) < len(agents) or (is_direct and is_shared)):
            changes.append(attempted(own, partial(_connect, server, url, own, dry_run)))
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


def how_to_go_on(changes: list[AgentChange], dry_run: bool) -> NextStep:
    """Give the step after a `connect` or a `disconnect`."""
    steps = [each.agent.pick_up for each in changes if each.changed]
    if dry_run and steps:
        return AFTER_A_DRY_RUN
    if any(each.has_failed for each in changes):
        steps.append(RUN_AGAIN)
    return NextStep(" ".join(dict.fromkeys(steps)) or "Nothing to do.")


def what_is_left(changes: list[AgentChange], again: str, first: Sequence[str] = ()) -> NextStep:
    """Give the step after a command that has to be run `again` where an agent's edit failed."""
    if any(each.has_failed for each in changes):
        return NextStep(RUN_AGAIN, again)
    steps = [*first, *(each.agent.pick_up for each in changes if each.changed)]
    return NextStep(" ".join(dict.fromkeys(steps)) or "Nothing is left to do.")


def _connect(server: Server, url: str, agent: Agent, dry_run: bool) -> AgentChange:
    proposal = propose(server, url, agent)
    edit = cache(partial(with_entry, proposal))  # It is redone only if the file has changed.
    edited, _ = edit(agent.data)
    is_changed = edited != agent.data
    if is_changed:
        agent.require_editable(proposal.name)
    diff = difference(proposal.after, proposal.before or {}, is_connecting=True)
    diff += beside_the_entry(agent, agent.data, edited)
    change = AgentChange(agent, is_changed, proposal.findings, diff)
    if dry_run:
        return change
    record = server.store.connections
    earlier = record.load().agents.get(agent.id)
    record.put(agent.id, proposal.connection)  # The proxy reads the agent's settings from there.
    try:
        unproven = tried(server, proposal)
        if is_changed:
            agent.rewrite(partial(_recorded, server, agent.id, edit))
    except (McpOAuthError, UnsafeEdit):
        record.put(agent.id, earlier)
        raise
    if copy := copy_in(server, agent):
        with suppress(McpOAuthError):  # It then stays a copy, which each check tells of.
            drop_copy(server, copy)
    return replace(change, findings=[*change.findings, *unproven], proven=not unproven)


def _recorded(
    server: Server, agent_id: str, edit: Callable[[bytes], tuple[bytes, Connection]], data: bytes
) -> bytes:
    """Save the record, then give the edit, so no kill leaves an entry that cannot be put back."""
    edited, connection = edit(data)
    server.store.connections.put(agent_id, connection)
    return edited


def _outcome(server: Server, dry_run: bool, changes: list[AgentChange], step: NextStep) -> Outcome:
    told = {*users_of(server), *(each.agent.label for each in changes)}
    left_out = [agent.id for agent in other_profiles(server.home) if agent.label not in told]
    return Outcome(server.name, server.home.profile, dry_run, changes, left_out, step)


def _none_found() -> McpOAuthError:
    remedy = "Install one, or name it with --to. For any other client, see `proxy --print-config`."
    return McpOAuthError(Failure.NO_AGENT, "No agent that we know was found for this user.", remedy)
