"""The HTTP+SSE transport of MCP 2024-11-05: messages go by POST, and come back on one stream."""

import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ... import threads
from ...codes import Reason
from ...errors import TRY_LATER, McpOAuthError
from ...mcp import messages, sse
from ...mcp.messages import Message
from .line import Call, Line
from .upstream import Emit


class OldSse:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._stream: _Stream | None = None
        self._hello: Message | None = None
        self._opening = threading.Lock()

    def request(self, message: Message, call: Call) -> Message:
        with self._opening:
            if message["method"] == "initialize":
                self._hello = message
                return self._open().request(message, call)
            stream = self._stream
            if stream is None or stream.is_closed:  # The stream is the session, so begin a new one.
                stream = self._open()
                if self._hello:
                    stream.request(self._hello, call)
                    stream.send(messages.INITIALIZED)
        return stream.request(message, call)

    def send(self, message: Message) -> None:
        if self._stream and not self._stream.is_closed:
            self._stream.send(message)

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _open(self) -> "_Stream":
        self.close()
        self._stream = _Stream(self._line, self._emit)
        return self._stream


class _Stream:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._listener = Call(line.timeout)
        self._waiting: dict[str, Future[Message]] = {}
        self.is_closed = False
        endpoint: Future[str] = Future()
        threads.spawn(self._listen, endpoint)
        self._endpoint = endpoint.result()

    def request(self, message: Message, call: Call) -> Message:
        key = repr(message["id"])
        answer = self._waiting[key] = Future()
        try:
            with self._line.post(call, self._endpoint, message, {}) as exchange:
                exchange.finish()
            if self.is_closed:
                _fail(answer, _stream_ended())
            with call.interruptible(lambda: _fail(answer, _stream_ended())):
                return exchange.error_answer or answer.result(call.patience)
        except TimeoutError:
            raise McpOAuthError(
                Reason.TIMEOUT, f"No answer came within {call.patience:g} s.", TRY_LATER
            ) from None
        except McpOAuthError as error:
            if error.code is Reason.WRONG_URL:
                self.close()  # The server has forgotten the session.
            raise
        finally:
            self._waiting.pop(key, None)

    def send(self, message: Message) -> None:
        with self._line.post(Call(self._line.timeout), self._endpoint, message, {}) as exchange:
            exchange.finish()

    def close(self) -> None:
        self.is_closed = True
        self._listener.cancel()

    def _listen(self, endpoint: Future[str]) -> None:
        cause = _stream_ended()
        try:
            url, accept = self._line.credential.url, {"Accept": messages.EVENT_STREAM}
            with self._line.open(self._listener, "GET", url, accept) as exchange:
                events = sse.Reader().events(exchange.reply.chunks(limit=None))
                endpoint.set_result(messages.message_endpoint(exchange.reply, events))
                exchange.keep_waiting(None)
                for incoming in messages.in_events(events):
                    if "method" in incoming:
                        self._emit(incoming)
                    elif answer := self._waiting.get(repr(incoming.get("id"))):
                        with suppress(InvalidStateError):
                            answer.set_result(incoming)
        except McpOAuthError as error:
            cause = error
        finally:
            self.is_closed = True
            _fail(endpoint, cause)
            for answer in self._waiting.copy().values():
                _fail(answer, replace(cause))


def _fail(future: Future[Any], error: McpOAuthError) -> None:
    with suppress(InvalidStateError):
        future.set_exception(error)


def _stream_ended() -> McpOAuthError:
    return McpOAuthError(
        Reason.CONNECTION_LOST, "The server closed its stream before answering.", TRY_LATER
    )
