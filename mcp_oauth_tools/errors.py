"""How we say that something is wrong: an error stops the work, a finding rides along with it."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Literal


@dataclass(eq=False)
class McpOAuthError(Exception):
    """The one error type. Every field is safe to print."""

    code: str
    message: str
    remedy: str
    command: str | None = None
    needs_person: bool = False
    authorize_url: str | None = None
    retry_after: float | None = None
    exit_code: int = 1
    status: int | None = None  # Of the HTTP reply that it is about.
    unanswered: bool = False  # The request may have been carried out, and no answer came.

    def __str__(self) -> str:
        parts = (self.message, self.remedy, self.command, self.authorize_url)
        return " ".join(part for part in parts if part)

    def __reduce__(self) -> tuple[type["McpOAuthError"], tuple[object, ...]]:
        return type(self), astuple(self)


@dataclass(frozen=True)
class Finding:
    """An "error" stops the gateway now, a "warning" will or may later, "info" is for the record."""

    code: str
    severity: Literal["error", "warning", "info"]
    message: str
    remedy: str
    command: str | None = None
    needs_person: bool = False


@dataclass(frozen=True)
class NextStep:
    message: str
    command: str | None = None
    needs_person: bool = False


TRY_LATER = "Try again later."

# Failures that say nothing about a login or a provider's setup, only about this moment.
OUTAGES = frozenset(
    {
        "dns",
        "tls",
        "timeout",
        "unreachable",
        "connection_lost",
        "server_error",
        "rate_limited",
        "firewall",
    }
)


def internal_error(error: Exception, trace: Callable[[str], None] | None) -> McpOAuthError:
    """Only the type and the place are told, because an exception's text may hold a secret."""
    kind = type(error).__name__
    if trace:
        from traceback import walk_tb

        places = (
            f"!   {frame.f_globals.get('__name__')}, line {line}, in {frame.f_code.co_name}"
            for frame, line in walk_tb(error.__traceback__)
        )
        trace("\n".join([f"! {kind}, by way of:", *places]))
    message = f"mcp-oauth itself failed, with {kind}."
    return McpOAuthError("internal_error", message, "Please report this, with --verbose output.")
