"""The proxy's line to the server: a pool of connections, and the login on every request."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from ... import scopes
from ...codes import Failure, Reason
from ...errors import McpOAuthError
from ...mcp import messages
from ...mcp.messages import Message
from ...mcp.refusal import refusal
from ...servers.connection import connect
from ...transport.http import Http
from ...transport.reply import MESSAGE_LIMIT, Reply
from ...transport.settings import Resend
from ...transport.watchdog import Watchdog
from ..credential import Credential

_IDLE_CONNECTIONS = 8
_STREAM_END_WAIT = 0.02


@dataclass
class Call:
    """One request of the client's, which another thread may cancel."""

    patience: float | None
    is_cancelled: bool = False
    missing_scope: str | None = None
    _interrupt: Callable[[], None] | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def cancel(self) -> None:
        with self._lock:
            self.is_cancelled = True
            if self._interrupt:
                self._interrupt()

    @contextmanager
    def interruptible(self, interrupt: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            if self.is_cancelled:
                raise McpOAuthError(Failure.CANCELLED, "The client cancelled the request.", "")
            outer, self._interrupt = self._interrupt, interrupt
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = outer


@dataclass(frozen=True)
class Exchange:
    reply: Reply
    watchdog: Watchdog
    error_answer: Message | None = None  # The server's own JSON-RPC error, under an HTTP one.

    def keep_waiting(self, seconds: float | None) -> None:
        self.watchdog.arm(seconds)

    def finish(self) -> None:
        """Let the reply end, so that its connection can be used again. One that lingers is cut."""
        if self.error_answer is None:
            self.watchdog.arm(_STREAM_END_WAIT)
            self.reply.discard_rest()
            self.watchdog.reset()


class Line:
    def __init__(self, credential: Credential) -> None:
        self.credential = credential
        self._first: Http | None = None
        self._idle: list[Http] = []
        self._lock = threading.Lock()

    @property
    def timeout(self) -> float:
        return self.credential.server.timeout

    def post(
        self, call: Call, url: str, message: Message, headers: Mapping[str, str]
    ) -> AbstractContextManager[Exchange]:
        return self.open(
            call,
            "POST",
            url,
            {**headers, **messages.post_headers(message)},
            messages.encode(message),
        )

    @contextmanager
    def open(
        self,
        call: Call,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes | None = None,
    ) -> Iterator[Exchange]:
        """Only a 401 is sent again, since only that is sure not to have run."""
        signer = self.credential.current()
        for is_retry in (False, True):
            with (
                self._connection(call) as http,
                http.open(
                    method,
                    url,
                    headers=headers,
                    content=content,
                    signer=signer,
                    timeout=call.patience,
                ) as reply,
            ):
                if reply.ok:
                    yield Exchange(reply, http.watchdog)
                    return
                reply.read(MESSAGE_LIMIT)
            answer = next(
                (each for each in messages.decode(reply.body) if messages.section(each, "error")),
                None,
            )
            error = refusal(reply, answer, "Mcp-Session-Id" in headers)
            is_unauthorized = error.code is Failure.REJECTED and reply.status == 401
            if is_unauthorized and not is_retry:
                signer = self.credential.replacing(signer)
            elif is_unauthorized or error.code is Reason.INSUFFICIENT_SCOPE:
                if not is_unauthorized:
                    call.missing_scope = scopes.shown(
                        (reply.challenge or {}).get("scope"), self.credential.server.redactor
                    )
                raise self.credential.needs_login(error.code, error.message)
            elif answer and error.code in (Reason.RPC_ERROR, Failure.REJECTED):
                yield Exchange(reply, Watchdog(), answer)
                return
            else:
                raise error

    @contextmanager
    def _connection(self, call: Call) -> Iterator[Http]:
        url = self.credential.url
        with self._lock:
            self._first = self._first or connect(
                self.credential.server, url, resend_429=Resend.NEVER
            )
            http = self._idle.pop() if self._idle else self._first.sibling()
        try:
            with call.interruptible(http.watchdog.fire):
                yield http
        finally:
            if call.is_cancelled or len(self._idle) >= _IDLE_CONNECTIONS:
                http.close()
            else:
                self._idle.append(http)
