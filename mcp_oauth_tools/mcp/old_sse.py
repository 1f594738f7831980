"""The HTTP+SSE transport of MCP 2024-11-05: messages go by POST, and come back on one stream."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from .. import threads
from ..codes import Reason
from ..errors import TRY_LATER, McpOAuthError
from ..transport.reply import MESSAGE_LIMIT
from . import messages, sse
from .call import Call
from .client import Answer, Emit
from .line import Exchange, HttpRequest, Line
from .messages import Message
from .refusal import refusal

_Inbox = queue.SimpleQueue[Message | McpOAuthError | None]  # None is a sign of progress.


class OldSse:
    """A client whose stream is its session. That opens with the object, and is read on a thread."""

    has_session = True

    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._listener = Call(line.timeout)
        self._waiting: dict[str, _Inbox] = {}
        self._ended = threading.Event()
        opened: queue.SimpleQueue[str | McpOAuthError] = queue.SimpleQueue()
        threads.spawn(self._read, opened)
        if isinstance(endpoint := opened.get(), McpOAuthError):
            raise endpoint
        self._endpoint = endpoint

    def request(self, message: Message, call: Call) -> Answer:
        if self._ended.is_set():
            raise McpOAuthError(Reason.SESSION_LOST, "The server closed its stream.", TRY_LATER)
        meta = messages.section(messages.section(message, "params"), "_meta")
        keys = [repr(message["id"])]
        if "progressToken" in meta:
            keys.append(_progress_key(meta))
        if call.is_brief:  # It is alone on its stream, so an error with a null id is its own too.
            keys.append(repr(None))
        inbox: _Inbox = queue.SimpleQueue()
        self._waiting.update(dict.fromkeys(keys, inbox))
        try:
            exchange = self._post(message, call)
            answer = exchange.error_answer or self._wait(inbox, call)
            return Answer(messages.with_id(answer, message["id"]), exchange.reply)
        finally:
            for key in keys:
                self._waiting.pop(key, None)

    def send(self, message: Message) -> None:
        self._post(message, Call(self._line.timeout))

    def listen(self) -> bool:
        self._ended.wait()
        return not self._listener.is_cancelled

    def close(self, patience: float) -> None:
        self._listener.cancel()

    def _post(self, message: Message, call: Call) -> Exchange:
        with self._line.open(call, HttpRequest.post(self._endpoint, message, {})) as exchange:
            exchange.finish()
        return exchange

    def _wait(self, inbox: _Inbox, call: Call) -> Message:
        if self._ended.is_set():
            inbox.put(_stream_ended())
        answer = None
        call.renew()
        with call.interruptible(lambda: inbox.put(_stream_ended())):
            while answer is None:
                if not (time_left := call.time_left):
                    raise call.timed_out()
                with suppress(queue.Empty):
                    answer = inbox.get(timeout=time_left)
                    call.renew()
        if isinstance(answer, McpOAuthError):
            raise answer
        return answer

    def _read(self, opened: queue.SimpleQueue[str | McpOAuthError]) -> None:
        cause = _stream_ended()
        try:
            request = HttpRequest.stream(self._line.url, {}, after=None)
            with self._line.open(self._listener, request) as exchange:
                events = _events_of(exchange)
                opened.put(messages.message_endpoint(exchange.reply, events))
                exchange.keep_waiting(None)
                for incoming in messages.in_events(events):
                    self._deliver(incoming)
        except McpOAuthError as error:
            cause = error
        finally:
            self._ended.set()
            opened.put(cause)
            for inbox in self._waiting.copy().values():
                inbox.put(replace(cause))

    def _deliver(self, incoming: Message) -> None:
        if "method" in incoming:
            self._emit(incoming)
            if inbox := self._waiting.get(_progress_key(messages.section(incoming, "params"))):
                inbox.put(None)
        elif ("result" in incoming or "error" in incoming) and (
            inbox := self._waiting.get(repr(incoming.get("id")))
        ):
            inbox.put(incoming)


def _progress_key(params: Message) -> str:
    return f"progress of {params.get('progressToken')!r}"


def _events_of(exchange: Exchange) -> Iterator[sse.ServerEvent]:
    reply = exchange.reply
    if reply.media_type in ("text/html", "application/json"):  # Some streams are labelled as text.
        reply.read(MESSAGE_LIMIT)
        raise refusal(reply, None, in_session=False)
    return sse.Reader().events(reply.chunks(limit=None))


def _stream_ended() -> McpOAuthError:
    return McpOAuthError(
        Reason.CONNECTION_LOST, "The server closed its stream before answering.", TRY_LATER
    )
