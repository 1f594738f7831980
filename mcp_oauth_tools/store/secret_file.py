"""A record that holds secrets. It is below mcp-tokens/, where format 1 had it in mcp-oauth/."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

from ..files.folder import File
from ..files.record import FORMAT, SIZE_LIMIT, Record
from .home_dir import HomeDir

PENDING_SUFFIX = ".pending.json"
AGENTS_SUFFIX = ".agents.json"

_Record = TypeVar("_Record", bound=Record)
_STUB = b'{"format": 2}'


class SecretFile(Generic[_Record]):
    """Reads a record from either place, and writes it only to the new one. Writers hold a lock."""

    def __init__(
        self,
        home: HomeDir,
        name: str,
        kind: type[_Record],
        merge: Callable[[_Record, _Record], _Record],
        is_of_agents: bool = False,
    ) -> None:
        """Take `merge`, which makes one record of the moved one and an unmoved one.

        There are both after a kill during the move, or once version 0.5 has written one back. A
        record that `is_of_agents` is the home's own. It leaves a stub, at which a proxy of that
        version fails, where it would go on without its agent's headers.
        """
        self._home = home
        self._kind = kind
        self._merge = merge
        self._leaves_stub = is_of_agents
        self.folder = home.own_records if is_of_agents else home.records
        self.name = name

    @property
    def exists(self) -> bool:
        return bool(self._unmoved() or self.folder.status(self.name))

    def load(self) -> _Record | None:
        """Read it. Give None where it is missing or corrupt."""
        # The old place first, so that a move between the two reads cannot hide the record.
        unmoved = self._kind.load_if_whole(self._home.state, self.name) if self._unmoved() else None
        moved = self._kind.load_if_whole(self.folder, self.name)
        return self._merge(moved, unmoved) if moved and unmoved else moved or unmoved

    def write(self, record: _Record) -> None:
        self.move()
        self.folder.write(self.name, record.but(format=FORMAT).encode())

    def remove(self) -> None:
        self._vacate()
        self.folder.remove(self.name)

    def move(self) -> None:
        if file := self._unmoved():
            record = self.load()
            content = record.but(format=FORMAT).encode() if record else file.data
            self.folder.write(self.name, content)
        self._vacate()

    def _vacate(self) -> None:
        if not self._unmoved():
            self._home.state.remove_unfinished(self.name)
        elif self._leaves_stub:
            self._home.state.write(self.name, _STUB)
        else:
            self._home.state.remove(self.name)

    def _unmoved(self) -> File | None:
        file = self._home.state.read(self.name, SIZE_LIMIT)
        if file is None or file.data == _STUB:
            return None
        # One folder may be a symlink to the other.
        moved = self.folder.status(self.name)
        return None if moved and os.path.samestat(moved, file.status) else file


def names_to_move(home: HomeDir, *suffixes: str) -> list[str]:
    """List the records with these endings that are in the old place, whole or half written."""
    state = home.state
    names = (name for name in state.names() if name.removesuffix(".tmp").endswith(suffixes))
    return [name for name in names if (s := state.status(name)) and s.st_size != len(_STUB)]
