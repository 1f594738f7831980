"""Server-sent events (WHATWG HTML §9.2), with a cap on the size of one event."""

import codecs
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..models import parse_json
from ..transport.reply import MESSAGE_LIMIT, too_large


class ServerEvent(NamedTuple):
    name: str
    data: bytes


class Reader:
    """Reads events. It outlives one stream, since resuming needs the last id and the retry time."""

    def __init__(self, limit: int = MESSAGE_LIMIT) -> None:
        self._limit = limit
        # Handed on before its id came, so it may recur.
        self._unconfirmed: ServerEvent | None = None
        self.last_id: str | None = None  # Of the last event that arrived whole.
        self.retry_seconds: float | None = None

    def events(self, chunks: Iterable[bytes]) -> Iterator[ServerEvent]:
        name, data, event_id = "", bytearray(), None
        repeat = self._unconfirmed if self.last_id else None
        for line, is_latest in self._lines(chunks):
            field, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if field == b"data":
                data += value + b"\n"
            elif field == b"event":
                name = value.decode(errors="replace")
            elif field == b"id" and value.isascii():
                event_id = value.decode()
            elif field == b"retry" and value.isdigit():
                self.retry_seconds = int(value[:9]) / 1000
            if len(data) > self._limit:
                raise too_large(self._limit)
            # Some servers leave out the closing blank line, so whole JSON ends an event too.
            if line and not (is_latest and _is_whole_json(data)):
                continue
            self.last_id = self.last_id if event_id is None else event_id
            if data:
                event = ServerEvent(name or "message", bytes(data[:-1]))
                self._unconfirmed = event if line and event_id is None else None
                if event != repeat:
                    yield event
                repeat = None
            elif repeat is None:
                self._unconfirmed = None
            name, data, event_id = "", bytearray(), None

    def _lines(self, chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
        """Give each line, and whether it is the last that has arrived so far."""
        partial, after_cr = bytearray(), False
        for chunk in filter(None, chunks):
            pieces = (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines(keepends=True)
            after_cr = chunk.endswith(b"\r")
            for count, piece in enumerate(pieces, 1):
                partial += piece
                if len(partial) > self._limit:
                    raise too_large(self._limit)
                if piece.endswith((b"\r", b"\n")):
                    yield _line(partial), count == len(pieces)
                    partial.clear()
        # Of a line that the end has cut short, only data can prove itself whole.
        yield _line(partial) if _line(partial).startswith(b"data:") else b":", True


def _is_whole_json(data: bytearray) -> bool:
    return data.endswith((b"}\n", b"]\n")) and parse_json(bytes(data)) is not None


def _line(raw: bytearray) -> bytes:
    return bytes(raw).rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
