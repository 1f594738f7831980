"""The probe: connect, list the tools, leave. It never calls a tool."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from .. import clock
from ..codes import Failure, Reason, Trait
from ..errors import TRY_LATER, McpOAuthError
from ..transport.http import Http, Signer
from ..transport.reply import Reply
from . import messages
from .call import Call
from .client import McpClient, dialects
from .line import Exchange, HttpRequest, Line, exchange_on
from .messages import Message
from .old_sse import OldSse
from .outcome import Dialect, Probe
from .refusal import refusal
from .streamable import Streamable

_INITIALIZE = messages.request(1, "initialize", messages.HELLO)
_DISCOVER = messages.request(1, "server/discover")
_MOST_PAGES = 20
_GOODBYE_TIMEOUT = 3


def probe(http: Http, signer: Signer | None, prefer_sse: bool = False) -> Probe:
    outcomes: list[Probe] = []
    for dialect in dialects(prefer_sse):
        outcome = _probe_in(dialect, _ProbeLine(http, signer))
        if not outcome.has(Trait.WRONG_DIALECT) or outcome.dialect:
            # A server that spoke JSON-RPC is no better understood through a later outage.
            spoke = outcomes and outcomes[0].code is Reason.RPC_ERROR
            telling = outcome.accepted or outcome.has(Trait.TURNED_AWAY)
            return outcomes[0] if spoke and not telling else outcome
        outcomes.append(outcome)
    # Only where every dialect finds nothing is the URL to blame.
    return next((each for each in outcomes if each.code is not Reason.WRONG_URL), outcomes[0])


def _probe_in(dialect: Dialect, line: "_ProbeLine") -> Probe:
    spoken: Dialect | None = None
    try:
        with _client(dialect, line) as client:
            if dialect == "stateless":
                _ask(client, line, messages.stateless(_DISCOVER))
                spoken = dialect
            else:
                _ask(client, line, _INITIALIZE)
                spoken = dialect
                client.send(messages.INITIALIZED)
            return _with_tools(client, line, dialect)  # Several ask for a token only here.
    except McpOAuthError as error:
        if spoken and error.code in (Reason.WRONG_URL, Failure.NOT_MCP):
            error = replace(error, code=Reason.UNEXPECTED_REPLY, remedy=TRY_LATER)
        return line.seen._replace(dialect=spoken, error=error)


def _with_tools(client: McpClient, line: "_ProbeLine", dialect: Dialect) -> Probe:
    """List the tools. The first page is the proof, and the others are counted if they can be."""

    def page(number: int, cursor: object = None) -> tuple[int | None, object]:
        asked = messages.request(1 + number, "tools/list", {"cursor": cursor} if cursor else None)
        result = _ask(client, line, messages.stateless(asked) if dialect == "stateless" else asked)
        tools = result.get("tools")
        return len(tools) if isinstance(tools, list) else None, result.get("nextCursor")

    deadline = time.monotonic() + line.timeout
    (count, cursor), seen = page(1), line.seen
    cursors: list[object] = []
    with suppress(McpOAuthError):
        while cursor and cursor not in cursors and time.monotonic() < deadline:
            if len(cursors := [*cursors, cursor]) == _MOST_PAGES:
                break
            more, cursor = page(1 + len(cursors), cursor)
            count = (count or 0) + (more or 0)
    return seen._replace(dialect=dialect, tools=count, has_more_tools=bool(cursor))


@contextmanager
def _client(dialect: Dialect, line: Line) -> Iterator[McpClient]:
    client = (OldSse if dialect == "sse" else Streamable)(line, lambda _: None)
    try:
        yield client
    finally:
        client.close(min(_GOODBYE_TIMEOUT, line.timeout))


def _ask(client: McpClient, line: Line, message: Message) -> Message:
    """Give the result. An error of the server's is judged for what it says of the credential."""
    answer, reply = client.request(message, Call(line.timeout, is_brief=True))
    if "error" not in answer:
        return messages.section(answer, "result")
    if _has_no_tools(message, answer, reply):
        return {}
    raise refusal(reply, answer, in_session=False)


def _has_no_tools(asked: Message | None, answer: Message | None, reply: Reply) -> bool:
    """Say whether it does not know tools/list, as a server of resources or prompts alone."""
    is_listing = asked is not None and asked["method"] == "tools/list"
    return is_listing and messages.is_unknown_method(answer) and reply.status not in (401, 403)


class _ProbeLine:
    """One fixed credential, no retry, and a note of what the last reply showed."""

    def __init__(self, http: Http, signer: Signer | None) -> None:
        self._http = http
        self._signer = signer
        self.url = http.settings.server_url
        self.timeout = http.settings.timeout
        self.seen = Probe()

    @contextmanager
    def open(self, call: Call, request: HttpRequest) -> Iterator[Exchange]:
        # A stream stays open beside the requests, so it needs a client of its own.
        connection = self._http.sibling() if request.method == "GET" else nullcontext(self._http)
        note = partial(self._note, request)
        with connection as http, exchange_on(http, self._signer, call, request, note) as exchange:
            if exchange.refusal and not _has_no_tools(
                request.message, exchange.error_answer, exchange.reply
            ):
                raise exchange.refusal
            yield exchange

    def _note(self, request: HttpRequest, reply: Reply) -> None:
        if request.method == "DELETE":
            return
        if request.url == self.url:
            self.url = reply.url
        self.seen = Probe(
            status=reply.status,
            challenge=reply.challenge or {},
            moved_to=reply.url if reply.url != request.url else self.seen.moved_to,
            clock_skew=clock.now() - reply.date if reply.date else None,
        )
