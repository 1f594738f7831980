"""Which Hermes home is meant, by Hermes' own rules."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..codes import Failure
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..files.user_files import absolute, is_on_path
from ..redact import Redactor
from ..store.home_dir import HomeDir

_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_USUAL_ROOT = "~/.hermes"
_ITS_FILES = ("config.yaml", "mcp-tokens", "profiles", "SOUL.md", "state.db")

_Environ = Mapping[str, str]


def resolve(environ: _Environ, folder: str | Path | None, profile: str | None) -> HomeDir:
    """Find the home. `folder` alone means exactly that folder. With `profile`, it is the root."""
    if folder is not None and profile is None:
        return _home(environ, absolute(folder, environ), explicit=True)
    path = _profile_path(_root(environ, folder), profile) if profile else _default_path(environ)
    return _home(environ, path, explicit=folder is not None)


def every_profile(environ: _Environ, folder: str | Path | None) -> list[HomeDir]:
    paths = _profile_paths(_root(environ, folder))
    return [_home(environ, path, explicit=folder is not None) for path in paths]


def beside(environ: _Environ, root: Path) -> list[HomeDir]:
    """List the profiles of this root, and those of this user's own."""
    own_root = _root(environ, None)
    roots = (root, absolute(_USUAL_ROOT, environ))
    found = []
    for folder in (None, *dict.fromkeys(each for each in roots if each != own_root)):
        with suppress(OSError):
            found += every_profile(environ, folder)
    return [home for home in found if os.path.isdir(home.path)]


def is_named(environ: _Environ) -> bool:
    return bool(environ.get("HERMES_HOME"))


def is_present(environ: _Environ) -> bool:
    return is_named(environ) or os.path.lexists(absolute(_USUAL_ROOT, environ))


def may_be_home(environ: _Environ, path: Path) -> bool:
    """Say whether a folder may be Hermes': it is on this machine, or has left its files there."""
    is_here = is_present(environ) or is_on_path("hermes", environ)
    has_its_files = any(os.path.lexists(path / name) for name in _ITS_FILES)
    return has_its_files or is_here or path != root_of(path)


def root_of(path: Path) -> Path:
    return path.parent.parent if path.parent.name == "profiles" else path


def _profile_at(path: Path) -> str:
    return path.name if path.parent.name == "profiles" else "default"


def _home(environ: _Environ, path: Path, explicit: bool) -> HomeDir:
    profile = _profile_at(path)
    if explicit:
        return HomeDir(path, ("--home", str(path)), profile)
    try:
        is_default = path == _default_path(environ)
    except McpOAuthError:  # active_profile names one that is gone.
        is_default = False
    return HomeDir(path, () if is_default else ("--profile", profile), profile)


def _named_path(environ: _Environ) -> Path:
    return absolute(environ.get("HERMES_HOME") or _USUAL_ROOT, environ)


def _default_path(environ: _Environ) -> Path:
    named = _named_path(environ)
    if named != root_of(named) or environ.get("HERMES_S6_SUPERVISED_CHILD"):
        return named
    data = Folder.at(named).contents("active_profile") or b""
    active = data.decode("utf-8-sig", errors="replace").strip()
    return _profile_path(named, active) if active else named


def _root(environ: _Environ, folder: str | Path | None) -> Path:
    return root_of(_named_path(environ)) if folder is None else absolute(folder, environ)


def _profile_paths(root: Path) -> list[Path]:
    return [root, *sorted(filter(_is_profile, (root / "profiles").glob("*")))]


def _profile_path(root: Path, profile: str) -> Path:
    name = profile.strip().lower()
    if name == "default":
        return root
    if not _PROFILE_NAME.fullmatch(name) or not _is_profile(root / "profiles" / name):
        known = ", ".join(map(_profile_at, _profile_paths(root)))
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
