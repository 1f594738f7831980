"""Installs the agent skill from the package."""

from dataclasses import dataclass
from pathlib import Path

from ..codes import Failure
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..files.record import Record
from ..models import digest

NAME = "mcp-oauth"
_MANIFEST = ".installed.json"
_PATTERNS = ("SKILL.md", "references/*.md", "references/*.json", "scripts/diagnose-oauth-mcp.py")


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
    package = Path(__file__).parents[1]
    # A wheel carries the skill inside the package. A checkout has it at its root.
    source = package / "skill" if (package / "skill" / "SKILL.md").exists() else package.parent
    paths = (path for pattern in _PATTERNS for path in sorted(source.glob(pattern)))
    return {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}
