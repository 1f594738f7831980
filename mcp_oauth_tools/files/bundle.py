"""Copies files of the package into a folder of the user's, and takes them out again."""

from collections.abc import Iterator, Mapping
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from pydantic import Field

from ..models import digest
from .folder import Folder
from .record import Record

_MANIFEST = ".installed.json"

Files = Mapping[str, bytes]  # By their paths within the folder.


class Manifest(Record):
    """What we wrote last time, which tells an old version of a file from someone's edit."""

    digests: dict[str, str]
    replaced: dict[str, str] = Field(default_factory=dict)  # A kill may have left these in place.
    program: list[str] | None = None  # The command line that was pinned in them.


class Bundle:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.manifest = Manifest.load_if_whole(folder, _MANIFEST)
        known = self.manifest or Manifest(digests={})
        self._ours = {*known.digests.items(), *known.replaced.items()}

    def stale(self, files: Files) -> list[str]:
        return [name for name, data in files.items() if self._read(name) != data]

    def edited(self, files: Files) -> list[str]:
        """List those of these files that are there, and are neither these nor our last ones."""
        present = {
            name: data for name in self.stale(files) if (data := self._read(name)) is not None
        }
        return [name for name, data in present.items() if (name, digest(data)) not in self._ours]

    def write(self, files: Files, program: list[str] | None) -> None:
        """Write the files, the manifest first, so that whatever a kill leaves is known as ours."""
        stale = self.stale(files)
        manifest = Manifest(
            digests={name: digest(data) for name, data in files.items()},
            replaced={name: digest(old) for name in stale if (old := self._read(name)) is not None},
            program=program,
        )
        if stale or not self.manifest or self.manifest.digests != manifest.digests:
            self.folder.write(_MANIFEST, manifest.encode())
        for name in stale:
            folder, leaf = self._place(name)
            folder.write(leaf, files[name], 0o755 if name.startswith("scripts/") else 0o644)

    def remove(self, files: Files) -> None:
        """Remove our files. Whatever else someone has put there stays."""
        places = [self._place(name) for name in (*files, _MANIFEST)]
        cache = self.folder / "__pycache__"
        for folder, leaf in (*places, *((cache, name) for name in cache.names())):
            folder.remove(leaf)
        for folder in sorted({cache, *(folder for folder, _ in places)}, reverse=True):
            folder.remove_if_empty()

    def _read(self, name: str) -> bytes | None:
        folder, leaf = self._place(name)
        return folder.contents(leaf)

    def _place(self, name: str) -> tuple[Folder, str]:
        *parents, leaf = PurePosixPath(name).parts
        return self.folder._replace(parts=(*self.folder.parts, *parents)), leaf


def packaged(folder: Traversable) -> dict[str, bytes]:
    return dict(_walk(folder, ""))


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.is_file():
            yield prefix + each.name, each.read_bytes()
        elif each.name != "__pycache__":  # An installer may compile the script.
            yield from _walk(each, f"{prefix}{each.name}/")
