"""A record that holds secrets. It is below mcp-tokens/, where format 1 had it in mcp-oauth/."""

from collections.abc import Callable
from typing import Generic, TypeVar

from ..files.folder import File
from ..files.record import FORMAT, SIZE_LIMIT, Record
from .home import Home

_Record = TypeVar("_Record", bound=Record)
_STUB = b'{"format": 2}'


class SecretFile(Generic[_Record]):
    """Reads a record from either place, and writes it only to the new one. Writers hold a lock."""

    def __init__(
        self,
        home: Home,
        name: str,
        kind: type[_Record],
        merge: Callable[[_Record, _Record], _Record],
        leaves_stub: bool = False,
    ) -> None:
        """`merge` makes one record of the moved one and an unmoved one.

        There are both after a kill during the move, or once version 0.5 has written one back.
        A stub makes that version fail, where it would take a missing record for an empty one.
        """
        self._home = home
        self._kind = kind
        self._merge = merge
        self._leaves_stub = leaves_stub
        self.name = name

    @property
    def exists(self) -> bool:
        return bool(self._unmoved() or self._home.records.status(self.name))

    def load(self) -> _Record | None:
        """None where it is missing or corrupt."""
        # The old place first, so that a move between the two reads cannot hide the record.
        unmoved = self._kind.load_if_whole(self._home.state, self.name) if self._unmoved() else None
        moved = self._kind.load_if_whole(self._home.records, self.name)
        return self._merge(moved, unmoved) if moved and unmoved else moved or unmoved

    def write(self, record: _Record) -> None:
        self.move()
        self._home.records.write(self.name, record.but(format=FORMAT).encode())

    def remove(self) -> None:
        self._vacate()
        self._home.records.remove(self.name)

    def move(self) -> None:
        if file := self._unmoved():
            record = self.load()
            content = record.but(format=FORMAT).encode() if record else file.data
            self._home.records.write(self.name, content)
        self._vacate()

    def _vacate(self) -> None:
        if not self._leaves_stub:
            self._home.state.remove(self.name)
        elif self._unmoved():
            self._home.state.write(self.name, _STUB)
        else:
            self._home.state.remove_unfinished(self.name)

    def _unmoved(self) -> File | None:
        file = self._home.state.read(self.name, SIZE_LIMIT)
        return file if file and file.data != _STUB else None


def names_to_move(home: Home, *suffixes: str) -> list[str]:
    """Those of the records with these endings that are in the old place, whole or half written."""
    state = home.state
    names = (name for name in state.names() if name.removesuffix(".tmp").endswith(suffixes))
    return [name for name in names if (s := state.status(name)) and s.st_size != len(_STUB)]
