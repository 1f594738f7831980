"""The client's end: lines of JSON-RPC on standard input and output, and a log beside them."""

import os
import re
import select
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from ..mcp import messages
from ..mcp.messages import Message
from ..models import parse_json
from ..transport.reply import MESSAGE_LIMIT, MIB
from .relay import Unreadable

_EDGE = 2048
_SMALL_MEMBER = rb'\s*"\w+"\s*:\s*(?:"(?:[^"\\]|\\.)*"|-?\d+)\s*'
_HEAD = rb'\s*\{((?:%s,)*\s*"(?:params|result|error)")' % _SMALL_MEMBER
_TAIL = rb"((?:,%s)*)\}\s*$" % _SMALL_MEMBER


class Stdio:
    def __init__(self, source: BinaryIO, output: int, log: int) -> None:
        self._source = source
        # Not sys.stdout, whose lock a blocked write would hold against the flush at our exit.
        self._output = os.fdopen(output, "wb", closefd=False)
        self._log = log
        self._writing = threading.Lock()
        self._logging = threading.Lock()

    def read(self) -> Iterator[Message | list[object] | Unreadable]:
        while line := self._source.readline(MESSAGE_LIMIT + 1):
            if len(line) > MESSAGE_LIMIT:
                head, tail = line[:_EDGE], line[-_EDGE:]
                while not tail.endswith(b"\n") and (line := self._source.readline(MIB)):
                    tail = (tail + line)[-_EDGE:]
                why = f"The message is larger than the limit of {MESSAGE_LIMIT // MIB} MiB."
                yield Unreadable(why, _outline(head, tail))
            elif (value := messages.parse(line, is_checked=True)) and isinstance(
                value, dict | list
            ):
                yield value
            elif line.strip():
                why = "The line is not a JSON-RPC message, or it nests too deeply."
                yield Unreadable(why, _outline(line[:_EDGE], line[-_EDGE:]))

    def write(self, encoded: bytes) -> None:
        with self._writing, suppress(OSError):
            self._output.write(encoded + b"\n")
            self._output.flush()

    def log(self, text: str) -> None:
        """Write a line to the log, or drop it if the pipe is full: some clients never read it."""
        line = text.encode(errors="replace")[: select.PIPE_BUF - 1] + b"\n"
        with self._logging, suppress(OSError):
            if select.select([], [self._log], [], 0)[1]:
                os.write(self._log, line)


def _outline(head: bytes, tail: bytes) -> Message:
    """Read a message's small members, which stand at either end of its one large member."""
    before, after = re.match(_HEAD, head), re.search(_TAIL, tail)
    outline = before and parse_json(b"{%s:{}%s}" % (before[1], after[1] if after else b""))
    return outline or {}
