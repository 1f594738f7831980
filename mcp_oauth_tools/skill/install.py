"""Installs the agent skill from the package."""

import re
import shlex
from dataclasses import dataclass
from importlib import resources

from ..codes import Failure
from ..errors import McpOAuthError
from ..files.bundle import Bundle, Files, packaged
from ..files.folder import Folder

NAME = "mcp-oauth"

_START = "## Start\n"


@dataclass(frozen=True)
class Installed:
    path: str
    written: list[str]
    unchanged: list[str]


def install(
    folder: Folder, force: bool = False, program: list[str] | None = None, dry_run: bool = False
) -> Installed:
    """Copy the skill, with the command line `program` pinned. Without one, an earlier pin stays."""
    bundle = Bundle(folder)
    program = program or (bundle.manifest.program if bundle.manifest else None)
    files = _files(program)
    if not force:
        _require_unedited(
            bundle, files, "Save the edits elsewhere, then run `skill install --force`."
        )
    stale = bundle.stale(files)
    if not dry_run:
        bundle.write(files, program)
    return Installed(str(folder.path), stale, [name for name in files if name not in stale])


def uninstall(folder: Folder, dry_run: bool) -> bool:
    """Remove the skill, and say whether it was there."""
    bundle = Bundle(folder)
    if bundle.manifest is None:
        if not dry_run:
            bundle.remove({})  # A kill may have left the folder, and the start of a manifest.
        return False
    files = _files(bundle.manifest.program)
    _require_unedited(bundle, files, "Delete the folder yourself, if the edits are not needed.")
    if not dry_run:
        bundle.remove(files)
    return True


def _require_unedited(bundle: Bundle, files: Files, remedy: str) -> None:
    if edited := bundle.edited(files):
        message = (
            f"{', '.join(edited)} in {bundle.folder.path} has been edited, so it was left as it is."
        )
        raise McpOAuthError(Failure.SKILL_EDITED, message, remedy, needs_person=True)


def _files(program: list[str] | None) -> Files:
    files = packaged(resources.files(__package__) / "files")  # In a checkout, these are symlinks.
    if program:
        files["SKILL.md"] = _pinned(files["SKILL.md"].decode(), shlex.join(program)).encode()
    return files


def _pinned(text: str, command: str) -> str:
    """Put the whole command in place of `mcp-oauth`, which a service's PATH often lacks."""
    note = (
        f"On this machine the command is `{command}`. Wherever a command on these pages or in "
        "the output begins with `mcp-oauth`, put that in its place."
    )
    text = re.sub(r"(?m)^mcp-oauth(?= )", lambda _: command, text)
    return text.replace(_START, f"{_START}\n{note}\n", 1)
