"""A JSON file of ours, with the version of its format."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from ..codes import Reason
from ..errors import McpOAuthError
from ..models import Model, parse_json
from .folder import MIB, Folder

FORMAT = 2
SIZE_LIMIT = 16 * MIB

_Kind = TypeVar("_Kind", bound="Record")


class Record(Model):
    format: int = FORMAT

    @classmethod
    def load(cls, folder: Folder, name: str) -> Self | None:
        if (data := folder.contents(name, SIZE_LIMIT)) is None:
            return None
        document = cls.decode(data)
        written_as = document.get("format") if isinstance(document, dict) else None
        if isinstance(written_as, int) and written_as > FORMAT:
            raise McpOAuthError(
                Reason.FORMAT_TOO_NEW,
                f"{folder.path / name} was written by a later version of mcp-oauth.",
                "Upgrade mcp-oauth.",
            )
        if written_as is None or (record := cls.parse(document)) is None:
            raise McpOAuthError(
                Reason.FILE_CORRUPT, f"{folder.path / name} is corrupt.", "Log in again."
            )
        return record

    @classmethod
    def load_if_whole(cls, folder: Folder, name: str) -> Self | None:
        """Read a record that can be started afresh. Give None where it is corrupt."""
        try:
            return cls.load(folder, name)
        except McpOAuthError as error:
            if error.code is not Reason.FILE_CORRUPT:
                raise
            return None

    @staticmethod
    def decode(data: bytes) -> Any:
        return parse_json(data)

    def encode(self) -> bytes:
        return encode(self.dump())


class RecordFile(Generic[_Kind]):
    """The file of a record that holds no secret, and that starts afresh where it is corrupt."""

    def __init__(self, kind: type[_Kind], folder: Folder, name: str, lock: str) -> None:
        self._kind = kind
        self._folder = folder
        self._name = name
        self._lock = lock

    def load(self) -> _Kind:
        return self._kind.load_if_whole(self._folder, self._name) or self._kind()

    def update(self, change: Callable[[_Kind], _Kind]) -> _Kind:
        with self._folder.lock(self._lock):
            record = change(self.load())
            self._folder.write(self._name, record.encode())
        return record

    def note(self, change: Callable[[_Kind], _Kind]) -> _Kind | None:
        """Update it, where that is not worth failing for."""
        with suppress(McpOAuthError):
            return self.update(change)
        return None


def encode(document: object) -> bytes:
    return json.dumps(document, indent=2).encode()


def object_in(data: bytes | None) -> dict[str, Any]:
    """Read the JSON object that a file holds. It is empty where there is none."""
    document = parse_json(data or b"")
    return document if isinstance(document, dict) else {}
