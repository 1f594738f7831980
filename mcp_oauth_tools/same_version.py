"""Importing this fails if mcp-oauth was upgraded while this process ran.

A proxy imports the code of a check or a login only when it needs it. Without this, it would then
run half of one version and half of another.
"""

from pathlib import Path

from . import version
from .codes import Reason
from .errors import McpOAuthError


class RestartNeededAfterUpgrade(McpOAuthError):
    """Where an import is not expected to fail, only this name is shown."""


def require() -> None:
    if f'"{version.VERSION}"'.encode() not in Path(version.__file__).read_bytes():
        raise RestartNeededAfterUpgrade(
            Reason.WORKER_FAILED,
            "mcp-oauth was upgraded while this program ran. The login is unharmed.",
            "Restart the program, or the agent that started it.",
        )


require()
