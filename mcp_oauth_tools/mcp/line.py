"""The line to an MCP server: how one HTTP request gets there, whatever the dialect."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

from ..codes import Failure
from ..errors import McpOAuthError
from ..transport.http import Http, Signer
from ..transport.reply import MESSAGE_LIMIT, Reply
from ..transport.watchdog import Watchdog
from . import messages, sse
from .messages import Message
from .refusal import refusal

_STREAM_END_WAIT = 0.02


class Call:
    """One request, which another thread may cancel."""

    def __init__(self, patience: float | None, is_brief: bool = False) -> None:
        self.patience = patience
        # A brief call has one deadline and one size limit for its whole reply, and is not resumed.
        # Any other may last for as long as the server keeps talking.
        self.is_brief = is_brief
        self.is_cancelled = False
        self._interrupt: Callable[[], None] | None = None
        self._lock = threading.Lock()

    def cancel(self) -> None:
        with self._lock:
            self.is_cancelled = True
            if self._interrupt:
                self._interrupt()

    @property
    def limit(self) -> int | None:
        return MESSAGE_LIMIT if self.is_brief else None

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


class Exchange(NamedTuple):
    reply: Reply
    watchdog: Watchdog
    refusal: McpOAuthError | None = None  # Set where the HTTP status is no success.
    error_answer: Message | None = None  # The server's own JSON-RPC error, under that status.

    def keep_waiting(self, seconds: float | None) -> None:
        self.watchdog.arm(seconds)

    def finish(self) -> None:
        """Let the reply end, so that its connection can be used again. One that lingers is cut."""
        if self.refusal:
            return
        if self.reply.headers.get("content-length") != "0":
            self.watchdog.arm(_STREAM_END_WAIT)
        self.reply.discard_rest()
        self.watchdog.reset()


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    about: Message | None = None  # What a POST sends, or what a resumed stream is to answer.

    @classmethod
    def post(cls, url: str, message: Message, headers: Mapping[str, str]) -> "HttpRequest":
        return cls("POST", url, {**headers, **messages.post_headers(message)}, message)


class Line(Protocol):
    """It supplies the connection and the credential. The probe has one, and the proxy another."""

    @property
    def url(self) -> str: ...

    @property
    def timeout(self) -> float: ...

    def open(self, call: Call, request: HttpRequest) -> AbstractContextManager[Exchange]:
        """Raises a refusal, unless the caller is to have the server's own error as its answer."""


@contextmanager
def exchange_on(
    http: Http,
    signer: Signer | None,
    call: Call,
    request: HttpRequest,
    on_reply: Callable[[Reply], None] = lambda _: None,
) -> Iterator[Exchange]:
    """Sends the request once. `on_reply` sees the reply's head, even if its body never ends."""
    method, url, headers, about = request
    content = messages.encode(about) if about is not None and method == "POST" else None
    with (
        call.interruptible(http.watchdog.fire),
        http.open(
            method, url, headers=headers, content=content, signer=signer, timeout=call.patience
        ) as reply,
    ):
        on_reply(reply)
        if reply.ok:
            yield Exchange(reply, http.watchdog)
            return
        incoming = messages.in_reply(reply, sse.Reader(), MESSAGE_LIMIT)
        errors = (each for each in incoming if messages.section(each, "error"))
        answer = next(errors, None) if about else None
    error = refusal(reply, answer, "Mcp-Session-Id" in headers)
    yield Exchange(reply, Watchdog(), error, answer)
