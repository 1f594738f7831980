"""The stdio side: reads the client's messages, and answers each request on a thread."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

from ... import redact, threads
from ...codes import Trait
from ...errors import McpOAuthError, internal_error
from ...mcp import messages
from ...mcp.client import Emit, dialects
from ...mcp.line import Call, Line
from ...mcp.messages import Message
from ...mcp.outcome import Dialect
from ...mcp.refusal import says_login_is_gone
from ...transport.reply import MESSAGE_LIMIT, MIB
from ..credential import Credential
from .bridge import Bridge
from .lasting_sse import LastingSse
from .lasting_streamable import LastingStreamable
from .login_line import LoginLine
from .upstream import Upstream

# Outside the range that JSON-RPC and MCP reserve.
LOGIN_NEEDED = -31001
RELAY_FAILED = -31002
_INVALID_REQUEST = -32600

_UPSTREAMS: dict[Dialect, Callable[[Line, Emit], Upstream]] = {
    "streamable": LastingStreamable,
    "stateless": Bridge,
    "sse": LastingSse,
}
_CHECK_FIRST = "It may have run, and was not sent again. Check before repeating it."


class Relay:
    def __init__(
        self, credential: Credential, patience: float, output: BinaryIO, log: Callable[[str], None]
    ) -> None:
        self._credential = credential
        self._patience = patience
        self._output = output
        self._log = log
        self._line = LoginLine(credential)
        self._upstream: Upstream = LastingStreamable(self._line, self._emit)
        self._calls: dict[str, tuple[Message, Call]] = {}
        self._in_order: queue.SimpleQueue[tuple[Message, Call | None]] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._answered = threading.Condition()

    def run(self, source: BinaryIO) -> None:
        """Until the client closes its end, and what it had asked is answered."""
        threads.spawn(self._dispatch)
        try:
            for message in self._messages(source):
                self._accept(message)
            for message, call in self._calls.copy().values():
                if message["method"] == "subscriptions/listen":
                    call.cancel()
            with self._answered:
                self._answered.wait_for(lambda: not self._calls, self._patience)
        finally:
            self._upstream.close()

    def _messages(self, source: BinaryIO) -> Iterator[Message]:
        while line := source.readline(MESSAGE_LIMIT + 1):
            if len(line) > MESSAGE_LIMIT:
                while line and not line.endswith(b"\n"):
                    line = source.readline(MIB)
                self._refuse(f"The message is larger than the limit of {MESSAGE_LIMIT // MIB} MiB.")
            elif decoded := messages.decode(line):
                yield from decoded
            elif line.strip():
                self._refuse("The line is not a JSON-RPC message, or it nests too deeply.")

    def _accept(self, message: Message) -> None:
        if "method" not in message:
            # An answer skips the queue: the server may need it before it answers anything else.
            threads.spawn(self._forward, message)
            return
        call = Call(self._patience) if messages.is_request(message) else None
        if call:
            self._calls[repr(message["id"])] = message, call
        elif message["method"] == "notifications/cancelled":
            key = repr(messages.section(message, "params").get("requestId"))
            if cancelled := self._calls.get(key):
                cancelled[1].cancel()
        self._in_order.put((message, call))

    def _dispatch(self) -> None:
        """The handshake and notifications arrive before whatever the client sent after them."""
        while True:
            message, call = self._in_order.get()
            if call is None:
                self._forward(message)
            elif message["method"] == "initialize":
                self._answer(message, call)
            else:
                threads.spawn(self._answer, message, call)

    def _forward(self, message: Message) -> None:
        try:
            self._upstream.send(message)
        except Exception as error:
            self._log(f"A notification was not delivered. {self._explained(error).message}")

    def _answer(self, message: Message, call: Call) -> None:
        try:
            ask = self._connect if message["method"] == "initialize" else self._upstream.request
            answer = ask(message, call)
            if says_login_is_gone(messages.section(answer, "error")):
                self._confirm_login()
            elif "result" in answer and message["method"] == "tools/call":
                self._credential.note_acceptance()  # Some servers answer all else for anyone.
        except Exception as error:
            answer = {} if call.is_cancelled else self._failure(message, self._explained(error))
        if not call.is_cancelled:
            self._emit(answer)
        with self._answered:
            if self._calls.get(repr(message["id"]), (None, None))[1] is call:
                del self._calls[repr(message["id"])]
            self._answered.notify_all()

    def _connect(self, hello: Message, call: Call) -> Message:
        """The first dialect that the server understands. Failing that, the first refusal."""
        refusals: list[Message | McpOAuthError] = []
        for dialect in dialects(self._credential.server.prefers_sse):
            upstream = _UPSTREAMS[dialect](self._line, self._emit)
            try:
                answer = upstream.request(hello, call)
            except McpOAuthError as error:
                if not error.code.has(Trait.WRONG_DIALECT):
                    raise
                refusals.append(error)
                continue
            if "error" not in answer:
                previous, self._upstream = self._upstream, upstream
                previous.close()
                return answer
            refusals.append(answer)
        if isinstance(refusals[0], McpOAuthError):
            raise refusals[0]
        return refusals[0]

    def _confirm_login(self) -> None:
        """The request may have run, so it is not repeated. But the next one should not fail too."""
        try:
            self._credential.recheck()
        except McpOAuthError as error:
            if error.needs_login:
                raise

    def _failure(self, message: Message, error: McpOAuthError) -> Message:
        error = self._credential.for_person(error)
        self._log(error.message)
        # A verdict's timeout or outage is that of the login's check, not of this request.
        doubt = error.code.has(Trait.MAY_HAVE_RUN) and not error.is_verdict
        remedy = _CHECK_FIRST if doubt else error.remedy
        text = "\n".join(
            filter(None, [f"{error.message} {remedy}", error.command, error.authorize_url])
        )
        data = {
            "reason": error.code,
            "needs_person": error.needs_person,
            "authorize_url": error.authorize_url,
        }
        return messages.error_answer(
            message["id"], LOGIN_NEEDED if error.needs_person else RELAY_FAILED, text, data
        )

    def _explained(self, error: Exception) -> McpOAuthError:
        trace = self._credential.server.trace
        return error if isinstance(error, McpOAuthError) else internal_error(error, trace)

    def _refuse(self, why: str) -> None:
        self._emit(messages.error_answer(None, _INVALID_REQUEST, why))

    def _emit(self, message: Message) -> None:
        line = messages.encode(message)
        for secret in self._credential.secrets:  # A server may echo what it was sent.
            line = line.replace(secret.encode(), redact.MASK.encode())
        with self._writing, suppress(OSError):
            self._output.write(line + b"\n")
            self._output.flush()
