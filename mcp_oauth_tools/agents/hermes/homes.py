"""Which Hermes home is meant, by Hermes' own rules."""

import os
import re
import shlex
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...codes import Failure, Reason
from ...errors import McpOAuthError
from ...files.folder import MIB, File, Folder, Owner, link_refused
from ...redact import Redactor

_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_EDIT_PATIENCE = 10


@dataclass(frozen=True)
class Home:
    path: Path
    flags: tuple[str, ...] = ()  # What a command needs to arrive at this home.

    @property
    def profile(self) -> str:
        return self.path.name if self.path.parent.name == "profiles" else "default"

    @property
    def root(self) -> Path:
        return self.path.parent.parent if self.path.parent.name == "profiles" else self.path

    @cached_property
    def real_path(self) -> str:
        return os.path.realpath(self.path)

    @cached_property
    def folder(self) -> Folder:
        return Folder.at(self.path)

    @property
    def tokens(self) -> Folder:
        return self.folder / "mcp-tokens"

    @property
    def state(self) -> Folder:
        return self.folder / "mcp-oauth"

    @property
    def owner(self) -> Owner | None:
        """The gateway's user, as far as files can tell."""
        status = self.folder.status()
        return Owner.of(status) if status else None

    @property
    def may_have_gateway(self) -> bool:
        """Hermes keeps gateway.pid while it runs, and the root's gateway can serve every profile.

        The pid itself would say nothing in another container.
        """
        return any(os.path.lexists(path / "gateway.pid") for path in (self.path, self.root))

    def command(self, verb: str, name: str | None = None, *more: str) -> str:
        if name and name.startswith("-"):
            return shlex.join(["mcp-oauth", verb, *more, *self.flags, "--", name])
        return shlex.join(["mcp-oauth", verb, *([name] if name else []), *more, *self.flags])

    def read(self, path: Path, limit: int = MIB) -> File | None:
        """A file that the home names. Root reads only what the home's owner could."""
        real = Path(os.path.realpath(path))
        guest_of = self.folder.guest_of
        file = self._folder_of(real).read(real.name, limit)
        if file and guest_of and not self._is_inside(real):
            closed = any(not guest_of.may(parent.stat(), os.X_OK) for parent in real.parents)
            if closed or not guest_of.may(file.status, os.R_OK):
                raise McpOAuthError(
                    Reason.FILE_UNREADABLE,
                    f"{path} is outside the home, and the home's owner cannot read it.",
                    "Give that user access to it. Root does not read it on their behalf.",
                )
        return file

    def edit(
        self, name: str, change: Callable[[bytes], bytes], limit: int, mode: int | None
    ) -> None:
        """Rewrite a file of the user's, keeping its link, its owner and (given None) its mode."""
        real = Path(os.path.realpath(self.path / name))
        with self.state.lock("edit.lock", _EDIT_PATIENCE):
            file = self.read(real, limit)
            owner = Owner.of(file.status) if file else None
            guest_of = self.folder.guest_of
            if guest_of and not self._is_inside(real) and (not owner or owner.uid != guest_of.uid):
                raise link_refused(self.path / name)
            if file and not file.status.st_mode & stat.S_IWUSR:
                raise McpOAuthError(
                    Reason.STORE_UNWRITABLE, f"{real} is read-only.", "Edit it yourself."
                )
            data = change(file.data if file else b"")
            if not file or data != file.data or mode:
                kept = stat.S_IMODE(file.status.st_mode) if file else 0o600
                self._folder_of(real).write(real.name, data, mode or kept, owner)

    def _is_inside(self, real: Path) -> bool:
        return real.is_relative_to(self.real_path)

    def _folder_of(self, real: Path) -> Folder:
        if not self._is_inside(real):
            return Folder(real.parent, guest_of=self.folder.guest_of)
        parts = real.parent.relative_to(self.real_path).parts
        return Folder(self.path, parts, self.folder.guest_of)


def resolve(folder: str | Path | None = None, profile: str | None = None) -> Home:
    """`folder` alone means exactly that folder. With `profile`, it is the root."""
    if folder is not None and profile is None:
        return _home(_absolute(folder), explicit=True)
    path = _profile_path(_root(folder), profile) if profile else _default_path()
    return _home(path, explicit=folder is not None)


def every_profile(folder: str | Path | None = None) -> list[Home]:
    root = _root(folder)
    paths = [root, *sorted(filter(_is_profile, (root / "profiles").glob("*")))]
    return [_home(path, explicit=folder is not None) for path in paths]


def starting_with(folder: str | Path | None, profile: str | None) -> list[Home]:
    """The home that is meant, and then every other profile."""
    first = resolve(folder, profile)
    return [first, *(home for home in every_profile(folder) if home.path != first.path)]


def neighbours(home: Home) -> list[Home]:
    """Where else its logins may be: in the profiles beside it, and in this user's own."""
    own_root = _root(None)
    roots = [root for root in (home.root, _absolute("~/.hermes")) if root != own_root]
    found = []
    for root in (None, *dict.fromkeys(roots)):
        with suppress(OSError):
            found += every_profile(root)
    return [each for each in found if each.path != home.path and os.path.isdir(each.path)]


def _home(path: Path, explicit: bool) -> Home:
    if explicit:
        return Home(path, ("--home", str(path)))
    try:
        is_default = path == _default_path()
    except McpOAuthError:  # active_profile names one that is gone.
        is_default = False
    return Home(path, () if is_default else ("--profile", Home(path).profile))


def _default_path() -> Path:
    named = _absolute(os.environ.get("HERMES_HOME") or "~/.hermes")
    if named.parent.name == "profiles" or os.environ.get("HERMES_S6_SUPERVISED_CHILD"):
        return named
    root = _root(None)
    file = Folder.at(root).read("active_profile")
    active = file.data.decode("utf-8-sig", errors="replace").strip() if file else ""
    return _profile_path(root, active) if active not in ("", "default") else named


def _root(folder: str | Path | None) -> Path:
    if folder is not None:
        return _absolute(folder)
    return Home(_absolute(os.environ.get("HERMES_HOME") or "~/.hermes")).root


def _profile_path(root: Path, profile: str) -> Path:
    name = profile.strip().lower()
    if name == "default":
        return root
    if not _PROFILE_NAME.fullmatch(name) or not _is_profile(root / "profiles" / name):
        known = ", ".join(home.profile for home in every_profile(root))
        raise McpOAuthError(
            Failure.UNKNOWN_PROFILE,
            f"There is no profile {Redactor().quote(profile)} in {root}.",
            f"Give --profile one of: {known}.",
        )
    return root / "profiles" / name


def _is_profile(path: Path) -> bool:
    if not _PROFILE_NAME.fullmatch(path.name) or not os.path.isdir(path):
        return False
    # A user's link must not lead root to take someone else's folder for a home.
    makers = {each.lstat().st_uid for each in (path, path.parent) if each.is_symlink()}
    return os.geteuid() != 0 or makers <= {0, path.stat().st_uid}


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
