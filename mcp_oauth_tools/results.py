"""What comes with an outcome or an error: findings, the next step, and a link for a person."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from .codes import Code, Notice, Severity

MEND = "Run the diagnosis with --write, which mends it."


@dataclass(frozen=True)
class Finding:
    """Something to know about a login, besides its verdict."""

    code: Notice | Code
    """What was found. It is a stable string, listed in references/verdicts.md."""
    severity: Severity
    """An "error" stops the agent, now or at expiry. A "warning" may. "info" is for the record."""
    message: str
    """What was found, in words that may change."""
    remedy: str
    """What to do about it."""
    command: str | None = None
    """A command that helps, and runs as printed."""
    needs_person: bool = False
    """Whether to ask the person before acting on the remedy."""

    @classmethod
    def of(
        cls,
        code: Notice,
        message: str,
        remedy: str,
        command: str | None = None,
        needs_person: bool = False,
        severity: Severity | None = None,
    ) -> Self:
        """Make a finding of its code's usual severity, unless another is given."""
        return cls(code, severity or code.severity, message, remedy, command, needs_person)


@dataclass(frozen=True)
class NextStep:
    """The one thing to do next."""

    message: str
    """What to do, in words."""
    command: str | None = None
    """The command for it, which runs as printed and never has a security exception in it."""
    needs_person: bool = False
    """Whether to ask the person before running it."""
    _about: str | None = field(default=None, repr=False, compare=False)

    def answers(self, finding: Finding) -> bool:
        """Say whether this step is that finding's remedy, which then need not be said twice."""
        has_its_command = finding.command is not None and finding.command == self.command
        return finding.code == self._about or has_its_command


@dataclass(frozen=True)
class Started:
    """A login that awaits a person."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    authorize_url: str
    """The link for the person to open."""
    redirect_uri: str | None
    """How the address to paste begins. None in a device login."""
    user_code: str | None
    """The code for the person to enter, in a device login."""
    scope: str | None
    """The scope that is asked for. None is the provider's default."""
    link_expires_at: float
    """When the link stops working, in seconds since the epoch."""
    message: str
    """Ready to send to the person, with the link in it."""
    findings: list[Finding]
    """Whatever else there is to know."""
    next_step: NextStep
    """How to finish the login."""


class Withheld(NamedTuple):
    """Why these readers get no link. By default, they only borrow the login."""

    name: str
    is_public: bool = False  # It is a device code, and others may read it.
    borrower: str | None = None  # The profile that this client may be,
    command: str | None = None  # and the command that would tell the two apart.
