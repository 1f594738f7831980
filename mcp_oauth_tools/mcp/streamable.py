"""Streamable HTTP, with a session (MCP 2025-03-26 to 2025-11-25) or without (2026-07-28)."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from .. import clock
from ..codes import Reason
from ..errors import McpOAuthError
from . import messages, sse
from .client import Answer, Emit
from .line import Call, Exchange, HttpRequest, Line
from .messages import Message
from .refusal import refusal

_MOST_RESUMPTIONS = 100
_LONGEST_PAUSE = 60
_OPENINGS = ("initialize", "server/discover")


class Streamable:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self.session: dict[str, str] = {}  # The headers of every request after `initialize`.

    def request(
        self, message: Message, call: Call, headers: Mapping[str, str] | None = None
    ) -> Answer:
        """`headers` stand in place of the session's."""
        if message["method"] != "initialize":
            return self._ask(message, call, self.session if headers is None else headers)
        answer = self._ask(message, call, headers or {})
        if "result" in answer.message:
            result = messages.section(answer.message, "result")
            self.session = messages.session_headers(answer.reply, result)
        return answer

    def send(self, message: Message) -> None:
        request = HttpRequest.post(self._line.url, message, self.session)
        with self._line.open(Call(self._line.timeout), request) as exchange:
            exchange.finish()

    def close(self, patience: float) -> None:
        if "Mcp-Session-Id" in self.session:
            goodbye = HttpRequest("DELETE", self._line.url, self.session)
            with suppress(McpOAuthError), self._line.open(Call(patience), goodbye) as exchange:
                exchange.finish()

    def stream_request(self, headers: Mapping[str, str], reader: sse.Reader) -> HttpRequest:
        """The GET that opens a stream, after the last event that `reader` has had."""
        last = {"Last-Event-ID": reader.last_id} if reader.last_id else {}
        return HttpRequest(
            "GET", self._line.url, {**headers, **last, "Accept": messages.EVENT_STREAM}
        )

    def _ask(self, message: Message, call: Call, headers: Mapping[str, str]) -> Answer:
        reader, answer = sse.Reader(), None
        request = HttpRequest.post(self._line.url, message, headers)
        for resumption in range(_MOST_RESUMPTIONS):
            exchange = None
            try:
                with self._line.open(call, request) as exchange:
                    answer = exchange.error_answer or self._read(exchange, reader, message, call)
                    if answer and exchange.reply.media_type == messages.EVENT_STREAM:
                        exchange.finish()
            except McpOAuthError as error:
                if resumption and error.code is Reason.SESSION_LOST:
                    # It may have run, so it is not sent again.
                    raise replace(error, code=Reason.CONNECTION_LOST) from None
                is_cut = exchange and error.code is Reason.CONNECTION_LOST
                if answer is None and not (is_cut and reader.last_id and not call.is_brief):
                    raise
            assert exchange is not None
            if answer:
                return Answer({**answer, "id": message["id"]}, exchange.reply)
            if call.is_brief or not reader.last_id or messages.stateless_version(message):
                break
            # MCP 2025-11-25: the server may close the stream and have us poll for the rest.
            clock.sleep(min(reader.retry_seconds, _LONGEST_PAUSE))
            headers = headers or messages.session_headers(exchange.reply, {})
            request = self.stream_request(headers, reader)._replace(about=message)
        assert exchange is not None
        if message["method"] in _OPENINGS:  # It may be no MCP server at all.
            raise refusal(exchange.reply, None, in_session=False)
        raise exchange.reply.unexpected("an answer")

    def _read(
        self, exchange: Exchange, reader: sse.Reader, asked: Message, call: Call
    ) -> Message | None:
        endless = asked["method"] == "subscriptions/listen"
        if endless:
            exchange.keep_waiting(None)
        for incoming in messages.in_reply(exchange.reply, reader, call.limit):
            if messages.answers(incoming, asked):
                return incoming
            if "method" in incoming and not call.is_brief:
                self._emit(incoming)
                exchange.keep_waiting(None if endless else call.patience)
        return None
