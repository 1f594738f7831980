"""OAuth for remote MCP servers on machines that have no browser."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import Finding, McpOAuthError, NextStep
from .version import VERSION as __version__

if TYPE_CHECKING:
    from .api import (
        LoginAuth,
        Options,
        Report,
        Started,
        Verdict,
        begin_login,
        diagnose,
        finish_login,
    )

__all__ = [
    "Finding",
    "LoginAuth",
    "McpOAuthError",
    "NextStep",
    "Options",
    "Report",
    "Started",
    "Verdict",
    "__version__",
    "begin_login",
    "diagnose",
    "finish_login",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The API loads on first use, so that `mcp-oauth --help` does not pay for it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".api", __name__), name)
