"""How we say that something is wrong: an error stops the work, a finding rides along with it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from traceback import walk_tb
from typing import Final, NamedTuple, Self

from .codes import Code, Exit, Failure, Notice, Reason, Severity, Trait, Verdict

MEND = "Run the diagnosis with --write, which mends it."
TRY_LATER = "Try again later."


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
    _about: Finding | None = field(default=None, repr=False, compare=False)

    def answers(self, finding: Finding) -> bool:
        """Say whether this step is that finding's remedy, which then need not be said twice."""
        has_its_command = finding.command is not None and finding.command == self.command
        return finding == self._about or finding.remedy == self.message or has_its_command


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


@dataclass(eq=False)
class McpOAuthError(Exception):
    """The one error type. It holds facts, each safe to print, which the edges put into words."""

    code: Final[Code]
    """What went wrong. It is a stable string, listed in references/json.md."""
    message: Final[str]
    """The cause, in words that may change."""
    remedy: Final[str]
    """What to do about it."""
    command: Final[str | None] = None
    """A command that helps, and runs as printed."""
    needs_person: Final[bool] = False
    """Whether to ask the person before acting on the remedy."""
    link: Final[Started | None] = None
    """A fresh link for the person to open, where one was made."""
    retry_after: Final[float | None] = None
    """The seconds for which the server asked to be left alone."""
    status: Final[int | None] = None
    """The status of the HTTP reply that it is about."""
    missing_scope: Final[str | None] = None
    """The scope that the server asked for, where it named one."""
    unanswered: Final[bool] = False
    """Whether the request may have been carried out, with no answer coming back."""
    is_verdict: Final[bool] = False
    """Whether it tells the state of a stored login, and not the fate of one request."""
    is_usage: Final[bool] = False
    """Whether the caller left something out."""
    is_code_spent: Final[bool] = False
    """Whether the person's approval was used up, though no login came of it."""
    redirect_uri: Final[str | None] = None
    """The one that an app needs, where the person has to make one."""

    @property
    def authorize_url(self) -> str | None:
        """The address of the fresh link, where one was made."""
        return self.link.authorize_url if self.link else None

    @property
    def is_outage(self) -> bool:
        """Whether the same may well work later."""
        return self.code.has(Trait.OUTAGE)

    @property
    def verdict(self) -> Verdict | None:
        """The verdict on the stored login, if it tells one."""
        return self.code.verdict if self.is_verdict and isinstance(self.code, Reason) else None

    @property
    def needs_login(self) -> bool:
        """Whether the stored login is of no use until there is a new one."""
        return self.is_verdict and self.code.has(Trait.NEEDS_LOGIN)

    @property
    def exit_code(self) -> Exit:
        """What a command exits with when this stops it."""
        if self.is_usage:
            return Exit.USAGE
        if isinstance(self.code, Failure):
            return self.code.exit
        return self.verdict.exit() if self.verdict else Exit.FAILED

    def as_finding(self) -> Finding:
        """Give it as a finding, for a command that goes on after it."""
        return Finding(
            self.code, "error", self.message, self.remedy, self.command, self.needs_person
        )

    def __str__(self) -> str:
        parts = (self.message, self.remedy, self.command, self.authorize_url)
        return " ".join(part for part in parts if part)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle it by its fields. An exception's own way knows only positional arguments."""
        return type(self), (self.code, self.message, self.remedy), vars(self)


def explained(error: Exception, trace: Callable[[str], None] | None) -> McpOAuthError:
    """Give any exception as our error. Of a crash only the type and the place are told.

    Its text may hold a secret.
    """
    if isinstance(error, McpOAuthError):
        return error
    kind = type(error).__name__
    if trace:
        places = (
            f"!   {frame.f_globals.get('__name__')}, line {line}, in {frame.f_code.co_name}"
            for frame, line in walk_tb(error.__traceback__)
        )
        trace("\n".join([f"! {kind}, by way of:", *places]))
    message = f"mcp-oauth itself failed, with {kind}."
    return McpOAuthError(
        Reason.INTERNAL_ERROR, message, "Please report this, with --verbose output."
    )
