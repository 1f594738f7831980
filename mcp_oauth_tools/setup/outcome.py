"""What `setup` did, as data that is safe to print."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ..codes import Exit
from ..errors import McpOAuthError
from ..results import Finding, NextStep

Kind = Literal["skill", "plugin", "keepalive", "alert", "entry"]


class Done(NamedTuple):
    place: Path | None
    changed: bool
    state: str  # In words: how it is now.
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class SetupPart:
    part: Kind
    profile: str | None  # None for a skill that other agents read.
    place: str | None
    changed: bool
    state: str
    findings: list[Finding]


@dataclass(frozen=True)
class SetupOutcome:
    dry_run: bool
    parts: list[SetupPart]
    restart_needed: bool
    findings: list[Finding]
    next_step: NextStep

    @property
    def exit_code(self) -> Exit:
        return Exit.FAILED if has_failed(self.parts) else Exit.DONE


def has_failed(parts: list[SetupPart]) -> bool:
    return any(finding.severity == "error" for part in parts for finding in part.findings)


def attempted(kind: Kind, profile: str | None, work: Callable[[], Done]) -> SetupPart:
    """One part's failure costs no other."""
    try:
        done = work()
    except McpOAuthError as error:
        done = Done(None, False, "failed", [error.as_finding()])
    return SetupPart(
        kind,
        profile,
        str(done.place) if done.place else None,
        done.changed,
        done.state,
        [*done.findings],
    )
