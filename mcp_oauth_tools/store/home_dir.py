"""The folder in which logins are kept."""

import os
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..files import user_files
from ..files.folder import MIB, Folder, Owner
from ..files.user_files import Rewriter


@dataclass(frozen=True)
class HomeDir:
    """One profile's folder, with the token files and our records in it."""

    path: Path
    flags: tuple[str, ...] = ()  # What a command needs to arrive at this home.
    profile: str = "default"

    @staticmethod
    def given_as(path: str | Path) -> "HomeDir":
        """Give the one that a command reaches by --home."""
        return HomeDir(Path(path), ("--home", str(path)))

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
    def records(self) -> Folder:
        """Our records that hold secrets. Hermes keeps its model and its chats out of `tokens`."""
        return self.tokens / "mcp-oauth"

    @cached_property
    def own_records(self) -> Folder:
        """The records of this home alone, even where its token folder links to another's."""
        if not os.path.islink(self.tokens.path):
            return self.records
        beside = Path(os.path.realpath(self.tokens.path)).with_name(self.state.path.name)
        is_anothers = os.path.isdir(beside) and beside.resolve() != self.state.path.resolve()
        return (
            self.records / self.profile
            if is_anothers or self.profile != "default"
            else self.records
        )

    @property
    def state(self) -> Folder:
        """Our locks, and the records that hold no secret."""
        return self.folder / "mcp-oauth"

    @property
    def token_inode(self) -> int | None:
        return status.st_ino if (status := self.tokens.status()) else None

    @property
    def owner(self) -> Owner | None:
        """The agent's user, as far as files can tell."""
        status = self.folder.status()
        return Owner.of(status) if status else None

    def command(self, verb: str, name: str | None = None, *more: str) -> str:
        if name and name.startswith("-"):
            return shlex.join(["mcp-oauth", verb, *more, *self.flags, "--", name])
        return shlex.join(["mcp-oauth", verb, *([name] if name else []), *more, *self.flags])

    def read(self, path: Path, limit: int = MIB) -> bytes | None:
        return user_files.read(self.folder, path, limit)

    def edit(self, name: str, change: Rewriter, limit: int, mode: int | None = None) -> None:
        with self.state.lock("edit.lock"):
            user_files.rewrite(self.folder, name, change, limit, mode)
