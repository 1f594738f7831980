"""An HTTP+SSE session that lasts as long as the proxy: when its stream ends, another is begun."""

import threading

from ...mcp import messages
from ...mcp.client import Emit
from ...mcp.line import Call, Line
from ...mcp.messages import Message
from ...mcp.old_sse import OldSse


class LastingSse:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._stream: OldSse | None = None
        self._hello: Message | None = None
        self._opening = threading.Lock()

    def request(self, message: Message, call: Call) -> Message:
        with self._opening:
            if message["method"] == "initialize":
                self._hello = message
                return self._open().request(message, call).message
            stream = self._stream
            if stream is None or stream.is_closed:
                stream = self._open()
                if self._hello:
                    stream.request(self._hello, call)
                    stream.send(messages.INITIALIZED)
        return stream.request(message, call).message

    def send(self, message: Message) -> None:
        if self._stream and not self._stream.is_closed:
            self._stream.send(message)

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _open(self) -> OldSse:
        self.close()
        self._stream = OldSse(self._line, self._emit)
        return self._stream
