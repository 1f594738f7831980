"""One request over streamable HTTP: posted once, and its stream resumed until the answer comes."""

from collections.abc import Mapping
from dataclasses import replace

from ..codes import Failure, Reason, Trait
from ..errors import TRY_LATER, McpOAuthError
from ..transport.reply import Reply
from . import messages, sse
from .call import Call, growing_pauses
from .client import Answer, Emit
from .line import Exchange, HttpRequest, Line
from .messages import Message
from .refusal import is_passing, refusal

_USUAL_RETRY = 1.0
_SHORTEST_PAUSE = 0.01
_LONGEST_OWN_PAUSE = 5.0


class Question:
    def __init__(self, line: Line, emit: Emit, message: Message, call: Call) -> None:
        self._line = line
        self._emit = emit
        self._message = message
        self._call = call
        self._reader = sse.Reader()
        self._reply: Reply | None = None  # To the POST.

    def ask(self, headers: Mapping[str, str]) -> Answer:
        answer = self._read_from(HttpRequest.post(self._line.url, self._message, headers))
        reply = self._reply
        assert reply is not None
        if answer is None and self._is_resumable:
            answer = self._poll(headers or messages.session_headers(reply, {}))
        if answer is not None:
            return Answer(messages.with_id(answer, self._message["id"]), reply)
        if self._message["method"] in messages.OPENINGS:  # It may be no MCP server at all.
            raise refusal(reply, None, in_session=False)
        raise reply.unexpected("an answer")

    @property
    def _is_resumable(self) -> bool:
        return bool(self._reader.last_id) and not messages.stateless_version(self._message)

    def _poll(self, headers: Mapping[str, str]) -> Message:
        """Resume the stream until the answer comes."""
        # MCP 2025-11-25, "Resumability and Redelivery". Only the call's deadline bounds it.
        call, reader = self._call, self._reader
        pause = 0.0
        pauses = growing_pauses(_SHORTEST_PAUSE, _LONGEST_OWN_PAUSE)
        while self._is_resumable:
            asked = _USUAL_RETRY if reader.retry_seconds is None else reader.retry_seconds
            call.pause(min(max(asked, pause, _SHORTEST_PAUSE), call.time_left))
            if not call.time_left:
                raise call.timed_out()
            try:
                request = HttpRequest.stream(self._line.url, headers, reader.last_id)
                if (answer := self._read_from(request)) is not None:
                    return answer
                pause, pauses = 0, growing_pauses(_SHORTEST_PAUSE, _LONGEST_OWN_PAUSE)
            except McpOAuthError as error:
                if not is_passing(error):
                    raise _not_resumed(error) from None
                pause = max(next(pauses), error.retry_after or 0)
        message = "The server's stream ended before the answer."
        raise McpOAuthError(Reason.CONNECTION_LOST, message, TRY_LATER)

    def _read_from(self, request: HttpRequest) -> Message | None:
        """Read the answer. Give None if the stream ends first, or breaks where it can resume."""
        answer = None
        try:
            with self._line.open(self._call, request) as exchange:
                self._reply = self._reply or exchange.reply
                answer = exchange.error_answer or self._read(exchange)
                if answer and exchange.reply.media_type == messages.EVENT_STREAM:
                    exchange.finish()
        except McpOAuthError as error:
            is_cut = error.code is Reason.CONNECTION_LOST and self._is_resumable
            if answer is None and not is_cut:
                raise
        return answer

    def _read(self, exchange: Exchange) -> Message | None:
        call, is_endless = self._call, self._message["method"] == messages.LISTEN
        if is_endless:
            exchange.keep_waiting(None)
        for incoming in messages.in_reply(exchange.reply, self._reader, call.limit):
            if messages.answers(incoming, self._message):
                return incoming
            if "method" in incoming and not call.is_brief:
                self._emit(incoming)
                call.renew()
                exchange.keep_waiting(None if is_endless else call.patience)
        return None


def _not_resumed(error: McpOAuthError) -> McpOAuthError:
    # The server took the request, so this refusal says nothing about its URL or its session.
    is_own_cause = error.is_verdict or error.code in (Failure.CANCELLED, Reason.TOO_LARGE)
    if is_own_cause or error.code.has(Trait.TURNED_AWAY):
        return error
    message = f"The answer's stream broke, and could not be resumed. {error.message}"
    return replace(error, code=Reason.CONNECTION_LOST, message=message, remedy=TRY_LATER)
