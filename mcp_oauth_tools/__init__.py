"""OAuth for remote MCP servers on machines that have no browser."""

from importlib import import_module
from typing import TYPE_CHECKING

from .version import VERSION as __version__

if TYPE_CHECKING:
    from .api import (
        Change,
        Finding,
        LoggedOut,
        LoginAuth,
        McpOAuthError,
        NextStep,
        Options,
        Overview,
        Pass,
        Report,
        Started,
        Status,
        Verdict,
        begin_login,
        diagnose,
        finish_device_login,
        finish_login,
        keepalive,
        logout,
        status,
    )

__all__ = [
    "Change",
    "Finding",
    "LoggedOut",
    "LoginAuth",
    "McpOAuthError",
    "NextStep",
    "Options",
    "Overview",
    "Pass",
    "Report",
    "Started",
    "Status",
    "Verdict",
    "__version__",
    "begin_login",
    "diagnose",
    "finish_device_login",
    "finish_login",
    "keepalive",
    "logout",
    "status",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Load the API on first use, so that `mcp-oauth --help` does not pay for it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".api", __name__), name)
