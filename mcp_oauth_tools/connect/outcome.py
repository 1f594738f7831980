"""What `connect` and `disconnect` did, as data that is safe to print."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from .. import redact
from ..agents.agent import Agent, Raw
from ..codes import Exit, Failure, Notice
from ..errors import McpOAuthError
from ..files.edits import UnsafeEdit
from ..results import Finding, NextStep

# The keys whose values are shown, if they are ours or say only how to connect.
_OURS = ("command", "args", "env_vars", "tools", "trust", "toolFilter")
_HARMLESS = ("type", "auth", "transport")


@dataclass(frozen=True)
class AgentChange:
    """What became of one agent's entry."""

    agent: str
    file: str
    changed: bool
    findings: list[Finding]
    diff: list[str] = field(default_factory=list)
    proven: bool = False

    @property
    def has_failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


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
        finding = as_error(agent, error).as_finding()
    return AgentChange(agent.label, str(agent.file), False, [finding])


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
