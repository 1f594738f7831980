"""The one error type. It holds facts, which `wording/` and the terminal put into words."""

from collections.abc import Callable
from dataclasses import dataclass
from traceback import walk_tb
from typing import Final

from .codes import Code, Exit, Failure, Reason, Trait, Verdict
from .results import Finding, Started

TRY_LATER = "Try again later."


@dataclass(eq=False)
class McpOAuthError(Exception):
    """The one error type. Every field is safe to print, and none changes once it is raised."""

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
        return Finding(self.code, "error", self.message, self.remedy, self.command)

    def __str__(self) -> str:
        parts = (self.message, self.remedy, self.command, self.authorize_url)
        return " ".join(part for part in parts if part)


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
