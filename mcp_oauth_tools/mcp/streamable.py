"""Streamable HTTP, with a session (MCP 2025-03-26 to 2025-11-25) or without (2026-07-28)."""

from collections.abc import Mapping
from contextlib import suppress

from ..errors import McpOAuthError
from . import messages, sse
from .call import Call, growing_pauses
from .client import Answer, Emit
from .line import HttpRequest, Line
from .messages import Message
from .question import Question
from .refusal import is_passing

_SHORTEST_PAUSE = 0.1
_OWN_PAUSES = (1.0, 60.0)


class Streamable:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._session: dict[str, str] = {}  # The headers of every request after `initialize`.
        self._listener = Call(line.timeout)

    @property
    def has_session(self) -> bool:
        return "Mcp-Session-Id" in self._session

    def request(
        self, message: Message, call: Call, headers: Mapping[str, str] | None = None
    ) -> Answer:
        """Ask, and give the answer. `headers` stand in place of the session's."""
        question = Question(self._line, self._emit, message, call)
        answer = question.ask(self._session if headers is None else headers)
        if message["method"] == "initialize" and "result" in answer.message:
            result = messages.section(answer.message, "result")
            self._session = messages.session_headers(answer.reply, result)
        return answer

    def send(self, message: Message) -> None:
        request = HttpRequest.post(self._line.url, message, self._session)
        with self._line.open(Call(self._line.timeout), request) as exchange:
            exchange.finish()

    def listen(self) -> bool:
        reader, pauses, has_listened = sse.Reader(), growing_pauses(*_OWN_PAUSES), False
        with suppress(McpOAuthError):  # The listener was cancelled.
            while True:
                request = HttpRequest.stream(self._line.url, self._session, reader.last_id)
                failure = None
                try:
                    with self._line.open(self._listener, request) as exchange:
                        if exchange.reply.media_type != messages.EVENT_STREAM:
                            return False
                        has_listened = True
                        exchange.keep_waiting(None)
                        for incoming in messages.in_reply(exchange.reply, reader, limit=None):
                            pauses = growing_pauses(*_OWN_PAUSES)
                            if "method" in incoming:
                                self._emit(incoming)
                except McpOAuthError as error:
                    failure = error
                if failure and failure.status and not is_passing(failure):
                    if not reader.last_id:
                        return has_listened and self.has_session
                    reader.last_id = None  # It may be only that event which is forgotten.
                self._listener.pause(_pause(reader.retry_seconds, next(pauses), failure))
        return False

    def close(self, patience: float) -> None:
        self._listener.cancel()
        if self.has_session and patience:
            goodbye = HttpRequest("DELETE", self._line.url, self._session)
            with suppress(McpOAuthError), self._line.open(Call(patience), goodbye) as exchange:
                exchange.finish()


def _pause(asked: float | None, own: float, failure: McpOAuthError | None) -> float:
    # MCP 2025-11-25, "Listening for Messages from the Server": `retry` must be respected.
    if failure:
        return max(asked or 0, own, failure.retry_after or 0)
    return own if asked is None else max(asked, _SHORTEST_PAUSE)
