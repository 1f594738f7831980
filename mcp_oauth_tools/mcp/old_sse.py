"""The HTTP+SSE transport of MCP 2024-11-05: messages go by POST, and come back on one stream."""

import queue
from collections.abc import Iterator
from dataclasses import replace

from .. import threads
from ..codes import Reason
from ..errors import TRY_LATER, McpOAuthError
from ..transport.reply import MESSAGE_LIMIT
from . import messages, sse
from .client import Answer, Emit
from .line import Call, Exchange, HttpRequest, Line
from .messages import Message
from .refusal import refusal

_Inbox = queue.SimpleQueue[Message | McpOAuthError]


class OldSse:
    """The stream is the session. It opens with this object, and is read on a thread."""

    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._listener = Call(line.timeout)
        self._waiting: dict[str, _Inbox] = {}
        self.is_closed = False
        opened: queue.SimpleQueue[str | McpOAuthError] = queue.SimpleQueue()
        threads.spawn(self._listen, opened)
        if isinstance(endpoint := opened.get(), McpOAuthError):
            raise endpoint
        self._endpoint = endpoint

    def request(self, message: Message, call: Call) -> Answer:
        # A brief call is alone on its stream, so an error with a null id is its own too.
        keys = [repr(message["id"]), *([repr(None)] if call.is_brief else [])]
        inbox: _Inbox = queue.SimpleQueue()
        self._waiting.update(dict.fromkeys(keys, inbox))
        try:
            exchange = self._post(message, call)
            return Answer(exchange.error_answer or self._wait(inbox, call), exchange.reply)
        except McpOAuthError as error:
            if error.code is Reason.WRONG_URL:
                self.close()  # The server has forgotten the session.
            raise
        finally:
            for key in keys:
                self._waiting.pop(key, None)

    def send(self, message: Message) -> None:
        self._post(message, Call(self._line.timeout))

    def close(self, patience: float = 0) -> None:
        self.is_closed = True
        self._listener.cancel()

    def _post(self, message: Message, call: Call) -> Exchange:
        with self._line.open(call, HttpRequest.post(self._endpoint, message, {})) as exchange:
            exchange.finish()
        return exchange

    def _wait(self, inbox: _Inbox, call: Call) -> Message:
        if self.is_closed:
            inbox.put(_stream_ended())
        try:
            with call.interruptible(lambda: inbox.put(_stream_ended())):
                answer = inbox.get(timeout=call.patience)
        except queue.Empty:
            message = f"No answer came within {call.patience:g} s."
            raise McpOAuthError(Reason.TIMEOUT, message, TRY_LATER) from None
        if isinstance(answer, McpOAuthError):
            raise answer
        return answer

    def _listen(self, opened: queue.SimpleQueue[str | McpOAuthError]) -> None:
        cause = _stream_ended()
        try:
            request = HttpRequest("GET", self._line.url, {"Accept": messages.EVENT_STREAM})
            with self._line.open(self._listener, request) as exchange:
                events = _events_of(exchange)
                opened.put(messages.message_endpoint(exchange.reply, events))
                exchange.keep_waiting(None)
                for incoming in messages.in_events(events):
                    inbox = self._waiting.get(repr(incoming.get("id")))
                    if "method" in incoming:
                        self._emit(incoming)
                    elif inbox and ("result" in incoming or "error" in incoming):
                        inbox.put(incoming)
        except McpOAuthError as error:
            cause = error
        finally:
            self.is_closed = True
            opened.put(cause)
            for inbox in self._waiting.copy().values():
                inbox.put(replace(cause))


def _events_of(exchange: Exchange) -> Iterator[sse.Event]:
    reply = exchange.reply
    if reply.media_type in ("text/html", "application/json"):  # Some streams are labelled as text.
        reply.read(MESSAGE_LIMIT)
        raise refusal(reply, None, in_session=False)
    return sse.Reader().events(reply.chunks(limit=None))


def _stream_ended() -> McpOAuthError:
    return McpOAuthError(
        Reason.CONNECTION_LOST, "The server closed its stream before answering.", TRY_LATER
    )
