"""Streamable HTTP, with a session (MCP 2025-03-26 to 2025-11-25) or without (2026-07-28)."""

import threading
from contextlib import suppress
from dataclasses import replace

from ... import clock, threads
from ...codes import Failure, Reason
from ...errors import McpOAuthError
from ...mcp import messages, sse
from ...mcp.messages import Message
from .line import Call, Exchange, Line
from .tool_headers import ToolHeaders
from .upstream import Emit

_HEADER_MISMATCH = -32020
_MOST_RESUMPTIONS = 100
_MOST_TOOL_PAGES = 100
_LONGEST_LISTENER_PAUSE = 60
_NO_LISTENING = (
    Reason.WRONG_URL,
    Reason.SESSION_LOST,
    Reason.UNEXPECTED_REPLY,
    Reason.FORBIDDEN,
    Failure.REJECTED,
)


class Streamable:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._session: dict[str, str] = {}
        self._hello: Message | None = None
        self._listener: Call | None = None
        self._reopening = threading.Lock()
        self._tools = ToolHeaders()

    def request(self, message: Message, call: Call) -> Message:
        if messages.stateless_version(message):
            return self._stateless(message, call)
        if message["method"] == "initialize":
            return self._initialize(message, call)
        session = self._session
        try:
            return self._ask(message, call, session)[0]
        except McpOAuthError as error:
            if error.code is not Reason.SESSION_LOST:
                raise
        # A 404 for the session means that the request did not run.
        with self._reopening:
            if self._session is session and self._hello:
                self._initialize(self._hello, call)
                self.send(messages.INITIALIZED)
        return self._ask(message, call, self._session)[0]

    def send(self, message: Message) -> None:
        if self._hello is None:
            return  # Without a session, closing a request's stream is all the notice there is.
        with self._line.post(
            Call(self._line.timeout), self._url, message, self._session
        ) as exchange:
            exchange.finish()
        if message.get("method") == messages.INITIALIZED["method"]:
            self._stop_listening()
            self._listener = Call(self._line.timeout)
            threads.spawn(self._listen, self._listener)

    def close(self) -> None:
        self._stop_listening()
        if "Mcp-Session-Id" in self._session:
            with (
                suppress(McpOAuthError),
                self._line.open(Call(1), "DELETE", self._url, self._session),
            ):
                pass

    @property
    def _url(self) -> str:
        return self._line.credential.url

    def _initialize(self, hello: Message, call: Call) -> Message:
        answer, exchange = self._ask(hello, call, {})
        if "result" in answer:
            self._hello = hello
            self._session = messages.session_headers(
                exchange.reply, messages.section(answer, "result")
            )
        return answer

    def _stateless(self, message: Message, call: Call) -> Message:
        is_call, params = message["method"] == "tools/call", messages.section(message, "params")
        headers = self._tools.for_call(params) if is_call else {}
        answer = self._ask(message, call, headers)[0]
        if message["method"] == "tools/list":
            self._tools.learn(messages.section(answer, "result"))
        elif is_call and messages.section(answer, "error").get("code") == _HEADER_MISMATCH:
            self._list_every_tool(message, call)  # The call was turned away before it ran.
            if (corrected := self._tools.for_call(params)) != headers:
                answer = self._ask(message, call, corrected)[0]
        return answer

    def _list_every_tool(self, like: Message, call: Call) -> None:
        params = {"_meta": messages.section(messages.section(like, "params"), "_meta")}
        for _ in range(_MOST_TOOL_PAGES):
            listing = self._stateless(messages.request(like["id"], "tools/list", params), call)
            if not (cursor := messages.section(listing, "result").get("nextCursor")):
                return
            params = {**params, "cursor": cursor}

    def _ask(
        self, message: Message, call: Call, headers: dict[str, str]
    ) -> tuple[Message, Exchange]:
        reader, answer = sse.Reader(), None
        opening = self._line.post(call, self._url, message, headers)
        for resumption in range(_MOST_RESUMPTIONS):
            exchange = None
            try:
                with opening as exchange:
                    answer = exchange.error_answer or self._read(exchange, reader, message, call)
                    if answer and exchange.reply.media_type == messages.EVENT_STREAM:
                        exchange.finish()
            except McpOAuthError as error:
                if resumption and error.code is Reason.SESSION_LOST:
                    # It may have run, so it is not sent again.
                    raise replace(error, code=Reason.CONNECTION_LOST) from None
                if answer is None and not (
                    exchange and reader.last_id and error.code is Reason.CONNECTION_LOST
                ):
                    raise
            assert exchange is not None
            if answer:
                return {**answer, "id": message["id"]}, exchange
            if not reader.last_id or messages.stateless_version(message):
                break
            # MCP 2025-11-25: the server may close the stream and have us poll for the rest.
            clock.sleep(min(reader.retry_seconds, _LONGEST_LISTENER_PAUSE))
            headers = headers or messages.session_headers(exchange.reply, {})
            opening = self._line.open(call, "GET", self._url, _resuming(headers, reader))
        assert exchange is not None
        raise exchange.reply.unexpected("an answer")

    def _read(
        self, exchange: Exchange, reader: sse.Reader, asked: Message, call: Call
    ) -> Message | None:
        endless = asked["method"] == "subscriptions/listen"
        if endless:
            exchange.keep_waiting(None)
        for incoming in messages.in_reply(exchange.reply, reader, limit=None):
            if messages.answers(incoming, asked):
                return incoming
            if "method" in incoming:
                self._emit(incoming)
                exchange.keep_waiting(None if endless else call.patience)
        return None

    def _listen(self, call: Call) -> None:
        """The stream for what the server says outside any request. It is optional."""
        reader, pause = sse.Reader(), 1.0
        while not call.is_cancelled:
            try:
                with self._line.open(
                    call, "GET", self._url, _resuming(self._session, reader)
                ) as exchange:
                    if exchange.reply.media_type != messages.EVENT_STREAM or exchange.error_answer:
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


def _resuming(session: dict[str, str], reader: sse.Reader) -> dict[str, str]:
    last = {"Last-Event-ID": reader.last_id} if reader.last_id else {}
    return {**session, **last, "Accept": messages.EVENT_STREAM}
