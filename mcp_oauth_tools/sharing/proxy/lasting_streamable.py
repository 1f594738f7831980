"""A streamable HTTP session that lasts as long as the proxy: it listens, and it begins anew."""

import threading

from ... import clock, threads
from ...codes import Failure, Reason
from ...errors import McpOAuthError
from ...mcp import messages, sse
from ...mcp.client import Emit
from ...mcp.line import Call, Line
from ...mcp.messages import Message
from ...mcp.streamable import Streamable
from .tool_headers import ToolHeaders

_HEADER_MISMATCH = -32020
_GOODBYE_TIMEOUT = 1
_MOST_TOOL_PAGES = 100
_LONGEST_LISTENER_PAUSE = 60
_NO_LISTENING = (
    Reason.WRONG_URL,
    Reason.SESSION_LOST,
    Reason.UNEXPECTED_REPLY,
    Reason.FORBIDDEN,
    Failure.REJECTED,
)


class LastingStreamable:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._client = Streamable(line, emit)
        self._hello: Message | None = None
        self._listener: Call | None = None
        self._reopening = threading.Lock()
        self._tools = ToolHeaders()

    def request(self, message: Message, call: Call) -> Message:
        if messages.stateless_version(message):
            return self._stateless(message, call)
        if message["method"] == "initialize":
            return self._initialize(message, call)
        session = self._client.session
        try:
            return self._client.request(message, call, session).message
        except McpOAuthError as error:
            if error.code is not Reason.SESSION_LOST:
                raise
        # A 404 for the session means that the request did not run.
        with self._reopening:
            if self._client.session is session and self._hello:
                self._initialize(self._hello, call)
                self.send(messages.INITIALIZED)
        return self._client.request(message, call).message

    def send(self, message: Message) -> None:
        if self._hello is None:
            return  # Without a session, closing a request's stream is all the notice there is.
        self._client.send(message)
        if message.get("method") == messages.INITIALIZED["method"]:
            self._stop_listening()
            self._listener = Call(self._line.timeout)
            threads.spawn(self._listen, self._listener)

    def close(self) -> None:
        self._stop_listening()
        self._client.close(_GOODBYE_TIMEOUT)

    def _initialize(self, hello: Message, call: Call) -> Message:
        answer = self._client.request(hello, call).message
        if "result" in answer:
            self._hello = hello
        return answer

    def _stateless(self, message: Message, call: Call) -> Message:
        is_call, params = message["method"] == "tools/call", messages.section(message, "params")
        headers = self._tools.for_call(params) if is_call else {}
        answer = self._client.request(message, call, headers).message
        if message["method"] == "tools/list":
            self._tools.learn(messages.section(answer, "result"))
        elif is_call and messages.section(answer, "error").get("code") == _HEADER_MISMATCH:
            self._list_every_tool(message, call)  # The call was turned away before it ran.
            if (corrected := self._tools.for_call(params)) != headers:
                answer = self._client.request(message, call, corrected).message
        return answer

    def _list_every_tool(self, like: Message, call: Call) -> None:
        params = {"_meta": messages.section(messages.section(like, "params"), "_meta")}
        for _ in range(_MOST_TOOL_PAGES):
            listing = self._stateless(messages.request(like["id"], "tools/list", params), call)
            if not (cursor := messages.section(listing, "result").get("nextCursor")):
                return
            params = {**params, "cursor": cursor}

    def _listen(self, call: Call) -> None:
        """The stream for what the server says outside any request. It is optional."""
        reader, pause = sse.Reader(), 1.0
        while not call.is_cancelled:
            try:
                with self._line.open(
                    call, self._client.stream_request(self._client.session, reader)
                ) as exchange:
                    if exchange.reply.media_type != messages.EVENT_STREAM:
                        return
                    exchange.keep_waiting(None)
                    for incoming in messages.in_reply(exchange.reply, reader, limit=None):
                        pause = 1.0
                        if "method" in incoming:
                            self._emit(incoming)
            except McpOAuthError as error:
                if error.code in _NO_LISTENING:
                    return
            clock.sleep(pause)
            pause = min(pause * 2, _LONGEST_LISTENER_PAUSE)

    def _stop_listening(self) -> None:
        if self._listener:
            self._listener.cancel()
