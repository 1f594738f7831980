"""Installs the agent skill from the package."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from ..codes import Failure
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..files.record import Record
from ..models import digest

NAME = "mcp-oauth"
_MANIFEST = ".installed.json"


class _Manifest(Record):
    """What we wrote last time, which tells an old version of a file from someone's edit."""

    digests: dict[str, str]


@dataclass(frozen=True)
class Installed:
    path: str
    written: list[str]
    unchanged: list[str]


def install(target: Folder, force: bool) -> Installed:
    files = _packaged_files()
    manifest = _Manifest.load_if_whole(target, _MANIFEST)
    ours = manifest.digests if manifest else {}
    present = {
        name: file.data for name in files if (file := _place(target, name).read(Path(name).name))
    }
    stale = [name for name, data in files.items() if present.get(name) != data]
    edited = [name for name in stale if name in present and digest(present[name]) != ours.get(name)]
    if edited and not force:
        raise McpOAuthError(
            Failure.SKILL_EDITED,
            f"{', '.join(edited)} in {target.path} has been edited, so nothing was installed.",
            "Save the edits elsewhere, then add --force to overwrite them.",
            needs_person=True,
        )
    for name in stale:
        mode = 0o755 if name.startswith("scripts/") else 0o644
        _place(target, name).write(Path(name).name, files[name], mode)
    digests = {name: digest(data) for name, data in files.items()}
    target.write(_MANIFEST, _Manifest(digests=digests).encode())
    return Installed(str(target.path), stale, [name for name in files if name not in stale])


def _place(target: Folder, name: str) -> Folder:
    folder, _, _ = name.rpartition("/")
    return target / folder if folder else target


def _packaged_files() -> dict[str, bytes]:
    """In a checkout these are symlinks to the skill at its root."""
    return dict(_walk(resources.files(__package__) / "files", ""))


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.is_file():
            yield prefix + each.name, each.read_bytes()
        elif each.name != "__pycache__":  # An installer may compile the script.
            yield from _walk(each, f"{prefix}{each.name}/")
