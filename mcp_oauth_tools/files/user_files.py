"""Reads and rewrites the user's own files, which may be symlinks or lie outside their home."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from ..codes import Failure, Reason
from ..errors import TRY_LATER, McpOAuthError
from .folder import MIB, File, Folder, Owner, attributes_of, stamp_of, symlink_refused
from .record import SIZE_LIMIT

Rewriter = Callable[[bytes], bytes | None]  # Gives a file's new content. None removes the file.

_PATIENCE = 120  # An edit of the largest config that we take lasts most of a minute.
_TRIES = 20
_NIX_STORE = "/nix/store"


def absolute(path: str | Path, environ: Mapping[str, str]) -> Path:
    return Path(os.path.abspath(expand_user(str(path), environ)))


def is_on_path(program: str, environ: Mapping[str, str]) -> bool:
    return shutil.which(program, path=os.pathsep.join(os.get_exec_path(environ))) is not None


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

    Our own processes take turns. If another program saves meanwhile, the change is made again.
    """
    real = Path(os.path.realpath(home.path / name))
    require_writable(home, name)
    with _folder_of(home, real).lock_itself(_PATIENCE):
        if not any(_rewritten(home, real, change, limit, mode) for _ in range(_TRIES)):
            message = f"Another program keeps saving {real}."
            raise McpOAuthError(Reason.LOCK_TIMEOUT, message, TRY_LATER)


def require_writable(home: Folder, name: str) -> None:
    """Raise, with the cause, if a file is not ours to change."""
    path, guest_of = home.path / name, home.guest_of
    real = Path(os.path.realpath(path))
    status = _folder_of(home, real).status(real.name)
    if guest_of and not _is_inside(home, real) and (not status or status.st_uid != guest_of.uid):
        raise symlink_refused(path)
    if status and not (status.st_mode & stat.S_IWUSR and os.access(real, os.W_OK)):
        cause = f"{real} is read-only."
        if real.is_relative_to(_NIX_STORE):
            cause = f"{path} is a link into the Nix store, which is read-only."
        raise McpOAuthError(Reason.STORE_UNWRITABLE, cause, "Edit it yourself.")


def _rewritten(home: Folder, real: Path, change: Rewriter, limit: int, mode: int | None) -> bool:
    """Make the change once, and say whether it was saved before anyone else's."""
    folder, file = _folder_of(home, real), _file(home, real, limit)
    before = file.data if file else None

    def is_as_read() -> bool:
        # The bytes count too, since a file's time moves only every few milliseconds.
        seen = stamp(str(real))
        return read(home, real, limit) == before and stamp(str(real)) == seen

    data = change(before or b"")
    if data is not None and len(data) > limit:
        message = f"The change would take {real} past the limit of {limit // MIB} MiB."
        raise McpOAuthError(Reason.FILE_TOO_LARGE, message, "Make it smaller.")
    if data == before and not mode:
        return True
    if data is not None and not _is_mounted(real):
        kept = stat.S_IMODE(file.status.st_mode) if file else 0o600
        owner, attributes = (Owner.of(file.status), attributes_of(real)) if file else (None, None)
        return folder.write(real.name, data, mode or kept, owner, attributes, is_as_read)
    if not is_as_read():
        return False
    if data is None:
        folder.remove(real.name)
    else:
        folder.overwrite(real.name, data)
    return True


def _is_mounted(file: Path) -> bool:
    """Say whether the file itself is a mount, as `docker run -v` makes. No rename replaces that."""
    escaped = re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % ord(found[0]), os.fsencode(file))
    with suppress(OSError):
        mounts = Path("/proc/self/mountinfo").read_bytes().splitlines()
        return any(line.split(b" ")[4] == escaped for line in mounts)
    return False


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
