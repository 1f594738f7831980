"""A file that the user names for our output. A slip in that name must cost no other file."""

import os
from pathlib import Path

from ..codes import Failure
from ..errors import McpOAuthError
from .folder import Folder
from .record import SIZE_LIMIT


def require_replaceable(path: Path, option: str, opening: bytes) -> Folder:
    """Give its folder, or raise unless it is new or begins with our own output's `opening`."""
    folder = Folder.at(Path(os.path.abspath(path)).parent)
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    earlier = folder.read(path.name, SIZE_LIMIT) if is_plain else None
    is_foreign = earlier and earlier.data and not earlier.data.startswith(opening)
    if not is_plain or is_foreign or "mcp-tokens" in folder.path.parts:
        message = f"{option} replaces only a file that it wrote itself."
        raise McpOAuthError(Failure.USAGE, message, "Give the name of a new file.")
    return folder
