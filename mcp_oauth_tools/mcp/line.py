"""The line to an MCP server: how one HTTP request gets there, whatever the dialect."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

from .. import exact_json
from ..errors import McpOAuthError
from ..transport.http import Http, Signer
from ..transport.reply import MESSAGE_LIMIT, Reply
from ..transport.watchdog import Watchdog
from . import messages, sse
from .call import Call
from .messages import Message
from .refusal import refusal

_STREAM_END_WAIT = 0.02
_LEAST_PATIENCE = 0.01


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
        self.watchdog.more_time = None
        if self.reply.headers.get("content-length") != "0":
            self.watchdog.arm(_STREAM_END_WAIT)
        self.reply.discard_rest()
        self.watchdog.reset()


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    message: Message | None = None  # What a POST sends.

    @classmethod
    def post(cls, url: str, message: Message, headers: Mapping[str, str]) -> "HttpRequest":
        return cls("POST", url, {**headers, **messages.post_headers(message)}, message)

    @classmethod
    def stream(cls, url: str, headers: Mapping[str, str], after: str | None) -> "HttpRequest":
        """Make the GET that opens a stream, or resumes one after the event with that id."""
        last = {"Last-Event-ID": after} if after else {}
        return cls("GET", url, {**headers, **last, "Accept": messages.EVENT_STREAM})


class Line(Protocol):
    """The source of the connection and the credential. The probe has one, and the proxy another."""

    @property
    def url(self) -> str: ...

    @property
    def timeout(self) -> float: ...

    def open(self, call: Call, request: HttpRequest) -> AbstractContextManager[Exchange]:
        """Send a request. Raise a refusal, unless the server's own error is to be the answer."""


@contextmanager
def exchange_on(
    http: Http,
    signer: Signer | None,
    call: Call,
    request: HttpRequest,
    on_reply: Callable[[Reply], None] = lambda _: None,
) -> Iterator[Exchange]:
    """Send the request once. `on_reply` sees the reply's head, even if its body never ends."""
    method, url, headers, message = request
    content = None if message is None else exact_json.encode(message)
    if method == "GET" and call.may_have_run:  # A resumed stream has what time is left.
        patience = max(call.time_left, _LEAST_PATIENCE)
    else:
        patience = call.patience
        call.renew()
    http.watchdog.more_time = None if call.is_brief else lambda: call.time_left
    try:
        with (
            call.interruptible(http.watchdog.fire),
            http.open(
                method, url, headers=headers, content=content, signer=signer, timeout=patience
            ) as reply,
        ):
            on_reply(reply)
            call.may_have_run |= message is not None and not _is_turned_away(reply.status)
            if reply.ok:
                yield Exchange(reply, http.watchdog)
                return
            incoming = messages.in_reply(reply, sse.Reader(), MESSAGE_LIMIT)
            errors = (each for each in incoming if messages.section(each, "error"))
            answer = next(errors, None) if message else None
    except McpOAuthError as error:
        call.may_have_run |= message is not None and error.unanswered
        raise
    finally:
        http.watchdog.more_time = None
    refused = refusal(reply, answer, "Mcp-Session-Id" in headers)
    yield Exchange(reply, Watchdog(), refused, answer)


def _is_turned_away(status: int) -> bool:
    # A 303 points at a result (RFC 9110 §15.4.4), and some gateways report a time-out as 408.
    return 300 <= status < 500 and status not in (303, 408)
