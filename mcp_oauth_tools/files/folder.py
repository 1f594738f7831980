"""Private files: the one atomic write, the one lock, and care when root works in another's home."""

import errno
import fcntl
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..codes import Reason
from ..errors import McpOAuthError

MIB = 1024 * 1024
_LOCK_PATIENCE = 10
_LOCK_POLL = 0.02
# On NFS and SMB a busy lock may be EACCES, and a folder may have no fsync.
_BUSY = (BlockingIOError, PermissionError)
_NO_FSYNC_OF_FOLDERS = (errno.EINVAL, errno.ENOTSUP)
Attributes = Mapping[str, bytes]

_ACL = "system.posix_acl_access"


class Owner(NamedTuple):
    uid: int
    gid: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Owner":
        return cls(status.st_uid, status.st_gid)

    def may(self, status: os.stat_result, permission: int) -> bool:
        """Say whether it has the `permission`: os.R_OK, os.W_OK and os.X_OK, or-ed."""
        shift = 6 if status.st_uid == self.uid else 3 if status.st_gid == self.gid else 0
        return self.uid == 0 or (status.st_mode >> shift) & permission == permission


class File(NamedTuple):
    data: bytes
    status: os.stat_result


class Folder(NamedTuple):
    """A folder at or below `base`.

    `guest_of` is set when we are root and `base` is that user's. What we create is then theirs,
    and we follow none of their links, which could lead root anywhere.
    """

    base: Path
    parts: tuple[str, ...] = ()
    guest_of: Owner | None = None

    @classmethod
    def at(cls, base: Path) -> "Folder":
        nearest = next(path for path in (base, *base.parents) if os.path.exists(path))
        owner = Owner.of(nearest.stat())
        return cls(base, guest_of=owner if os.geteuid() == 0 and owner.uid != 0 else None)

    def __truediv__(self, part: str) -> "Folder":
        return Folder(self.base, (*self.parts, part), self.guest_of)

    @property
    def path(self) -> Path:
        return self.base.joinpath(*self.parts)

    def names(self) -> list[str]:
        with self._explained("", "read"), suppress(FileNotFoundError), self._open() as folder:
            return sorted(os.listdir(folder))
        return []

    def status(self, name: str = ".") -> os.stat_result | None:
        with self._explained(name, "read"), suppress(FileNotFoundError), self._open() as folder:
            return os.stat(name, dir_fd=folder, follow_symlinks=self.guest_of is None)
        return None

    def read(self, name: str, limit: int = MIB) -> File | None:
        with (
            self._explained(name, "read"),
            suppress(FileNotFoundError),
            self._open() as folder,
            open(self._descriptor(folder, name, os.O_RDONLY), "rb") as file,
        ):
            status = os.fstat(file.fileno())
            if status.st_size > limit:
                raise McpOAuthError(
                    Reason.FILE_TOO_LARGE,
                    f"{self.path / name} is larger than the limit of {limit // MIB} MiB.",
                    "Make it smaller, or move it away.",
                )
            return File(file.read(status.st_size), status)
        return None

    def contents(self, name: str, limit: int = MIB) -> bytes | None:
        return file.data if (file := self.read(name, limit)) else None

    def write(
        self,
        name: str,
        data: bytes,
        mode: int = 0o600,
        owner: Owner | None = None,
        attributes: Attributes | None = None,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> bool:
        """Replace a file atomically, if that `is_wanted` at the last moment. Say whether it was.

        Writers of one name must share a lock.
        """
        is_published = False
        try:
            self.stage(_temporary(name), data, mode, owner, attributes)
            if is_wanted():
                self.publish(_temporary(name), name)
                is_published = True
        finally:
            if not is_published:
                with suppress(McpOAuthError):
                    self.remove(_temporary(name))
        return is_published

    def stage(
        self,
        name: str,
        data: bytes,
        mode: int = 0o600,
        owner: Owner | None = None,
        attributes: Attributes | None = None,
    ) -> None:
        """Do the first half of a write: put a new file safely on the disk."""
        with self._explained(name, "write"), self._open(create=True) as folder:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
            descriptor = self._descriptor(folder, name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
            with open(descriptor, "wb") as file:
                undo = partial(os.unlink, name, dir_fd=folder)
                _hand_over(descriptor, owner or self.guest_of, undo)
                os.fchmod(descriptor, mode)
                if attributes is not None:
                    set_attributes(descriptor, attributes)
                file.write(data)
                file.flush()
                os.fsync(descriptor)

    def overwrite(self, name: str, data: bytes) -> None:
        """Write a file in place: a staged one within the space that it holds, or a mounted one."""
        with (
            self._explained(name, "write"),
            self._open() as folder,
            open(self._descriptor(folder, name, os.O_WRONLY), "wb") as file,
        ):
            # One write covers all the old text, so a kill leaves at most blank lines after the new.
            file.write(data.ljust(os.fstat(file.fileno()).st_size, b"\n"))
            file.truncate(len(data))
            os.fsync(file.fileno())

    def publish(self, staged: str, name: str) -> None:
        """Do the second half of a write: rename the staged file."""
        with self._explained(name, "write"), self._open() as folder:
            os.replace(staged, name, src_dir_fd=folder, dst_dir_fd=folder)
            try:
                os.fsync(folder)
            except OSError as error:
                if error.errno not in _NO_FSYNC_OF_FOLDERS:
                    raise

    def remove(self, name: str) -> None:
        """Remove a file, and any copy that a killed write left behind."""
        with self._explained(name, "write"), suppress(FileNotFoundError), self._open() as folder:
            for each in (_temporary(name), name):
                with suppress(FileNotFoundError):
                    os.unlink(each, dir_fd=folder)

    def remove_unfinished(self, name: str) -> None:
        """Remove only what a killed write of this file left behind."""
        self.remove(_temporary(name))

    def remove_if_empty(self) -> None:
        parent = self._replace(parts=self.parts[:-1])
        with suppress(OSError), parent._open() as folder:
            os.rmdir(self.parts[-1], dir_fd=folder)

    def is_locked(self, name: str) -> bool:
        """Say whether some process holds `lock` on this file. Asking takes it from no one."""
        with self._explained(name, "read"), suppress(FileNotFoundError), self._open() as folder:
            descriptor = self._descriptor(folder, name, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except _BUSY:
                return True
            finally:
                os.close(descriptor)
        return False

    def make_private(self) -> None:
        with self._explained("", "write"), self._open(create=True) as folder:
            status = os.fstat(folder)
            # A mounted volume may be open to us through its group and not ours to change.
            if status.st_mode & 0o077 and os.geteuid() in (0, status.st_uid):
                os.fchmod(folder, status.st_mode & 0o700)

    @contextmanager
    def lock(self, name: str, patience: float = _LOCK_PATIENCE) -> Iterator[None]:
        """Hold an exclusive flock on a file that is never deleted, which is how Hermes locks."""
        with ExitStack() as closing:
            with self._explained(name, "write"), self._open(create=True) as folder:
                descriptor = self._descriptor(folder, name, os.O_RDWR | os.O_CREAT)
                closing.callback(os.close, descriptor)
                _hand_over(descriptor, self.guest_of, partial(os.unlink, name, dir_fd=folder))
                self._acquire(descriptor, name, patience)
            yield

    @contextmanager
    def lock_itself(self, patience: float) -> Iterator[None]:
        """Hold an exclusive flock on the folder, so that no lock file is left among the user's."""
        with ExitStack() as closing:
            with self._explained("", "write"):
                folder = closing.enter_context(self._open(create=True))
            with suppress(OSError):  # NFS locks only what is open for writing.
                self._acquire(folder, "", patience)
            yield

    def _acquire(self, descriptor: int, name: str, patience: float) -> None:
        deadline = time.monotonic() + patience
        while True:
            with suppress(*_BUSY):
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if time.monotonic() >= deadline:
                raise McpOAuthError(
                    Reason.LOCK_TIMEOUT,
                    f"Another process has held {self.path / name} for over {patience:g} s.",
                    "Try again later. Do not delete the lock file.",
                )
            time.sleep(_LOCK_POLL)

    @contextmanager
    def _open(self, create: bool = False) -> Iterator[int]:
        """Open the folder as a descriptor, so that it cannot be swapped between check and use."""
        if create:
            self._create_base()
        folder = os.open(self.base, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for part in self.parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, 0o700, dir_fd=folder)
                parent, folder = folder, os.open(part, self._flags(os.O_RDONLY), dir_fd=folder)
                try:
                    if create:
                        _hand_over(folder, self.guest_of, partial(os.rmdir, part, dir_fd=parent))
                finally:
                    os.close(parent)
            yield folder
        finally:
            os.close(folder)

    def _create_base(self) -> None:
        for path in reversed((self.base, *self.base.parents)):
            if not path.exists():
                path.mkdir(0o700, exist_ok=True)
                made = os.open(path, self._flags(os.O_RDONLY))
                try:
                    _hand_over(made, self.guest_of, path.rmdir)
                finally:
                    os.close(made)

    def _flags(self, flags: int) -> int:
        # Without O_NONBLOCK, a FIFO in a file's place would hang us.
        return flags | os.O_NONBLOCK | (os.O_NOFOLLOW if self.guest_of else 0)

    def _descriptor(self, folder: int, name: str, flags: int) -> int:
        descriptor = os.open(name, self._flags(flags), 0o600, dir_fd=folder)
        status = os.fstat(descriptor)
        hard_link = self.guest_of and status.st_nlink > 1 and status.st_uid != self.guest_of.uid
        if hard_link or not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            raise OSError(errno.ELOOP if hard_link else errno.EINVAL, "Not a regular file")
        return descriptor

    @contextmanager
    def _explained(self, name: str, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise symlink_refused(self.path / name) from None
            raise McpOAuthError(
                Reason.FILE_UNREADABLE if verb == "read" else Reason.STORE_UNWRITABLE,
                f"Cannot {verb} {self.path / name}: {error.strerror}.",
                "Run as the home's owner or as root, and check the folder's mode and free space.",
            ) from None


def stamp_of(status: os.stat_result) -> object:
    """Give a value that changes whenever the file does."""
    return status.st_ino, status.st_mtime_ns, status.st_size


def symlink_refused(path: Path) -> McpOAuthError:
    return McpOAuthError(
        Reason.LINK_REFUSED,
        f"{path} is reached through a link, which root does not follow in another user's home.",
        "Run as the home's owner, or put a real file or folder in the link's place.",
    )


def _hand_over(descriptor: int, owner: Owner | None, undo: Callable[[], None]) -> None:
    """Give what root has made to its owner, or undo it."""
    # Root may lack CAP_CHOWN, or be squashed by NFS. What it made would then lock the user out.
    if owner is None or (present := Owner.of(os.fstat(descriptor))) == owner:
        return
    try:
        os.fchown(descriptor, owner.uid, owner.gid)
    except OSError:
        if present.uid != owner.uid:
            with suppress(OSError):
                undo()
        raise


def _temporary(name: str) -> str:
    return f".{name}.tmp"


def attributes_of(path: Path) -> Attributes:
    if sys.platform == "linux":
        with suppress(OSError):  # Not every file system has them.
            names = os.listxattr(path, follow_symlinks=False)
            return {name: os.getxattr(path, name, follow_symlinks=False) for name in names}
    return {}


def set_attributes(descriptor: int, attributes: Attributes) -> None:
    """Set them. The ACL becomes exactly this one, whatever the folder gives a new file."""
    if sys.platform != "linux":
        return
    with suppress(OSError):
        os.removexattr(descriptor, _ACL)
    for name, value in attributes.items():
        try:
            os.setxattr(descriptor, name, value)
        except OSError:
            if name == _ACL:  # Without it, the mode would give its mask to the file's group.
                raise
