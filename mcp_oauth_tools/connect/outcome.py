"""What became of each entry in a `connect` or a `disconnect`, and what is left to do."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .. import redact
from ..agents.agent import Agent, Raw
from ..codes import Exit, Failure, Notice
from ..errors import Finding, McpOAuthError, NextStep
from ..files.edits import UnsafeEdit
from ..home.proxied import masked

RUN_AGAIN = "Mend the problems, and run this again."
AFTER_A_DRY_RUN = NextStep("Nothing was changed. To go ahead, leave out --dry-run.")

# The keys whose values are shown, if they are ours or say only how to connect.
_OURS = ("command", "args", "env_vars", "tools", "trust", "toolFilter")
_HARMLESS = ("type", "auth", "transport")


@dataclass(frozen=True)
class AgentChange:
    """What became of one entry, or of a config in which none was chosen."""

    agent: Agent
    changed: bool
    findings: list[Finding] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)
    proven: bool = False
    entry: str | None = None
    passed_over: bool = False

    @property
    def has_failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    @property
    def has_succeeded(self) -> bool:
        return not (self.has_failed or self.passed_over)

    def dump(self) -> dict[str, object]:
        """Give its fields for JSON, in which the agent is its label and its place."""
        agent, rest = self.agent, {name: v for name, v in vars(self).items() if name != "agent"}
        return {
            "agent": agent.label,
            "file": str(agent.file),
            "project": agent.place.project,
            **rest,
        }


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


def attempted(
    agent: Agent, work: Callable[[], list[AgentChange]], entry: str | None = None
) -> list[AgentChange]:
    """Do one agent's work, with a failure as a finding, so that it costs no other its entry."""
    try:
        return work()
    except (McpOAuthError, UnsafeEdit) as error:
        return [AgentChange(agent, False, [as_error(agent, error).as_finding()], entry=entry)]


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


def how_to_go_on(changes: list[AgentChange], dry_run: bool) -> NextStep:
    """Give the step after a `connect` or a `disconnect`."""
    steps = [each.agent.pick_up for each in changes if each.changed]
    if dry_run and steps:
        return AFTER_A_DRY_RUN
    if any(each.has_failed for each in changes):
        steps.append(RUN_AGAIN)
    found = (finding for each in changes for finding in each.findings)
    for finding in found:
        if finding.code == Notice.ENTRY_SHADOWED and finding.command:
            rest = (step for step in dict.fromkeys(steps) if step != RUN_AGAIN)
            return NextStep(" ".join([finding.remedy, *rest]), finding.command, True)
    return NextStep(" ".join(dict.fromkeys(steps)) or "Nothing to do.")


def what_is_left(changes: list[AgentChange], again: str, first: Sequence[str] = ()) -> NextStep:
    """Give the step after a command that has to be run `again` where an agent's edit failed."""
    if any(each.has_failed for each in changes):
        return NextStep(RUN_AGAIN, again)
    steps = [*first, *(each.agent.pick_up for each in changes if each.changed)]
    return NextStep(" ".join(dict.fromkeys(steps)) or "Nothing is left to do.")


def _shown(key: str, value: object, is_ours: bool) -> str:
    is_plain = key in _HARMLESS or (is_ours and (key in _OURS or not isinstance(value, dict | str)))
    shown = masked(value) if isinstance(value, list) else value
    return redact.printable(json.dumps(shown, default=str)) if is_plain else redact.MASK
