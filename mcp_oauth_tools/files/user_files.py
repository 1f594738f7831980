"""Reads and rewrites the user's own files, which may be symlinks or lie outside their home."""

import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from ..codes import Failure, Reason
from ..errors import McpOAuthError
from .folder import MIB, File, Folder, Owner, attributes_of, stamp_of, symlink_refused
from .record import SIZE_LIMIT

Rewriter = Callable[[bytes], bytes | None]  # Gives a file's new content. None removes the file.


def absolute(path: str | Path, environ: Mapping[str, str]) -> Path:
    return Path(os.path.abspath(expand_user(str(path), environ)))


def expand_user(path: str, environ: Mapping[str, str]) -> str:
    first, slash, rest = path.partition("/")
    if first == "~" and environ.get("HOME"):
        return (environ["HOME"].rstrip("/") + slash + rest) or "/"
    return os.path.expanduser(path)


def read(home: Folder, path: Path, limit: int) -> bytes | None:
    return file.data if (file := _file(home, path, limit)) else None


def _file(home: Folder, path: Path, limit: int) -> File | None:
    """Read a file of the user's. Root reads only what the home's owner could."""
    real, guest_of = Path(os.path.realpath(path)), home.guest_of
    file = _folder_of(home, real).read(real.name, limit)
    if file and guest_of and not _is_inside(home, real):
        closed = any(not guest_of.may(parent.stat(), os.X_OK) for parent in real.parents)
        if closed or not guest_of.may(file.status, os.R_OK):
            raise McpOAuthError(
                Reason.FILE_UNREADABLE,
                f"{path} is outside the home, and the home's owner cannot read it.",
                "Give that user access to it. Root does not read it on their behalf.",
            )
    return file


def rewrite(home: Folder, name: str, change: Rewriter, limit: int, mode: int | None = None) -> None:
    """Change a file, and keep its symlink, its owner, its ACL and its mode unless one is given.

    The caller holds a lock.
    """
    real, guest_of = Path(os.path.realpath(home.path / name)), home.guest_of
    file = _file(home, real, limit)
    owner = Owner.of(file.status) if file else None
    if guest_of and not _is_inside(home, real) and (not owner or owner.uid != guest_of.uid):
        raise symlink_refused(home.path / name)
    if file and not file.status.st_mode & stat.S_IWUSR:
        raise McpOAuthError(Reason.STORE_UNWRITABLE, f"{real} is read-only.", "Edit it yourself.")
    data = change(file.data if file else b"")
    if data is None:
        _folder_of(home, real).remove(real.name)
        return
    if len(data) > limit:
        message = f"The change would take {real} past the limit of {limit // MIB} MiB."
        raise McpOAuthError(Reason.FILE_TOO_LARGE, message, "Make it smaller.")
    if not file or data != file.data or mode:
        kept = stat.S_IMODE(file.status.st_mode) if file else 0o600
        attributes = attributes_of(real) if file else None
        _folder_of(home, real).write(real.name, data, mode or kept, owner, attributes)


def stamp(path: str) -> object:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return None


def _is_inside(home: Folder, real: Path) -> bool:
    return real.is_relative_to(os.path.realpath(home.path))


def _folder_of(home: Folder, real: Path) -> Folder:
    if not _is_inside(home, real):
        return Folder(real.parent, guest_of=home.guest_of)
    parts = real.parent.relative_to(os.path.realpath(home.path)).parts
    return Folder(home.path, parts, home.guest_of)


def require_replaceable(path: Path, option: str, opening: bytes) -> Folder:
    """Give its folder, or raise unless it is new or begins with our own output's `opening`."""
    folder = Folder.at(Path(os.path.abspath(path)).parent)
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    earlier = folder.contents(path.name, SIZE_LIMIT) if is_plain else None
    is_foreign = earlier and not earlier.startswith(opening)
    if not is_plain or is_foreign or "mcp-tokens" in folder.path.parts:
        message = f"{option} replaces only a file that it wrote itself."
        raise McpOAuthError(Failure.USAGE, message, "Give the name of a new file.")
    return folder
