"""The probe: connect, list the tools, leave. It never calls a tool."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from .. import clock
from ..codes import Failure, Reason, Trait
from ..errors import TRY_LATER, McpOAuthError
from ..transport.http import Http, Signer
from ..transport.reply import MESSAGE_LIMIT, Reply
from . import messages, sse
from .outcome import Dialect, Probe
from .refusal import refusal

_HELLO = {
    "protocolVersion": messages.HANDSHAKE_VERSIONS[0],
    "capabilities": {},
    "clientInfo": messages.CLIENT_INFO,
}
_INITIALIZE = messages.request(1, "initialize", _HELLO)
_LIST_TOOLS = messages.request(2, "tools/list")
_GOODBYE_TIMEOUT = 3


def dialects(prefer_sse: bool) -> tuple[Dialect, ...]:
    """`initialize` goes before `server/discover` because it is all that Hermes 0.19.0 speaks."""
    return ("sse", "streamable", "stateless") if prefer_sse else ("streamable", "stateless", "sse")


def probe(http: Http, signer: Signer | None, prefer_sse: bool = False) -> Probe:
    outcomes: list[Probe] = []
    for dialect in dialects(prefer_sse):
        outcome = _Conversation(http, signer).run(dialect)
        if not outcome.has(Trait.WRONG_DIALECT) or outcome.dialect:
            # A server that spoke JSON-RPC is no better understood through a later outage.
            spoke = outcomes and outcomes[0].code is Reason.RPC_ERROR
            telling = outcome.accepted or outcome.has(Trait.TURNED_AWAY)
            return outcomes[0] if spoke and not telling else outcome
        outcomes.append(outcome)
    # Only where every dialect finds nothing is the URL to blame.
    return next((each for each in outcomes if each.code is not Reason.WRONG_URL), outcomes[0])


class _Conversation:
    def __init__(self, http: Http, signer: Signer | None) -> None:
        self._http = http
        self._signer = signer
        self._url = http.settings.server_url
        self._session: dict[str, str] = {}
        self._stream: Iterator[messages.Message] | None = None
        self._seen = Probe()

    def run(self, dialect: Dialect) -> Probe:
        talk = {"streamable": self._streamable, "stateless": self._stateless, "sse": self._old_sse}
        try:
            talk[dialect]()
        except McpOAuthError as error:
            return replace(self._seen, error=error)
        return self._seen

    def _streamable(self) -> None:
        try:
            self._handshake("streamable")
        finally:
            if "Mcp-Session-Id" in self._session:
                timeout = min(_GOODBYE_TIMEOUT, self._http.settings.timeout)
                with suppress(McpOAuthError):
                    self._http.fetch(
                        "DELETE",
                        self._url,
                        headers=self._session,
                        signer=self._signer,
                        timeout=timeout,
                    )

    def _stateless(self) -> None:
        self._ask(messages.stateless(messages.request(1, "server/discover")))
        self._seen = replace(self._seen, dialect="stateless")
        self._list_tools(messages.stateless(_LIST_TOOLS))

    def _old_sse(self) -> None:
        accept = {"Accept": messages.EVENT_STREAM}
        with (
            self._http.sibling() as listener,
            listener.open("GET", self._url, headers=accept, signer=self._signer) as reply,
        ):
            self._note(reply)
            if not reply.ok or reply.media_type != messages.EVENT_STREAM:
                reply.read(MESSAGE_LIMIT)
                raise refusal(reply, None, in_session=False)
            events = sse.Reader().events(reply.chunks(MESSAGE_LIMIT))
            self._url = messages.message_endpoint(reply, events)
            self._stream = messages.in_events(events)
            self._handshake("sse")

    def _handshake(self, dialect: Dialect) -> None:
        self._ask(_INITIALIZE)
        self._seen = replace(self._seen, dialect=dialect)
        self._ask(messages.INITIALIZED)
        # Several servers ask for a token only here.
        self._list_tools(_LIST_TOOLS)

    def _list_tools(self, message: messages.Message) -> None:
        tools = self._ask(message).get("tools")
        self._seen = replace(self._seen, tools=len(tools) if isinstance(tools, list) else None)

    def _ask(self, message: messages.Message) -> messages.Message:
        headers = {**messages.post_headers(message), **self._session}
        with self._http.open(
            "POST",
            self._url,
            headers=headers,
            content=messages.encode(message),
            signer=self._signer,
        ) as reply:
            self._note(reply)
            if reply.ok and not messages.is_request(message):
                if reply.media_type != messages.EVENT_STREAM:
                    reply.read(MESSAGE_LIMIT)  # So that the connection can be used again.
                return {}
            incoming = self._stream if reply.ok else None
            incoming = incoming or messages.in_reply(reply, sse.Reader(), MESSAGE_LIMIT)
            answer = next(
                (e for e in incoming if messages.answers(e, message) or not reply.ok), None
            )
        result = messages.section(answer, "result")
        if reply.ok and answer and "error" not in answer:
            if message is _INITIALIZE:
                self._session = messages.session_headers(reply, result)
            return result
        no_such_method = messages.section(answer, "error").get("code") == messages.METHOD_NOT_FOUND
        if no_such_method and message["method"] == "tools/list" and reply.status not in (401, 403):
            return {}  # A server of resources or prompts alone.
        error = refusal(reply, answer, "Mcp-Session-Id" in self._session)
        if self._seen.dialect and error.code in (Reason.WRONG_URL, Failure.NOT_MCP):
            raise replace(error, code=Reason.UNEXPECTED_REPLY, remedy=TRY_LATER)
        raise error

    def _note(self, reply: Reply) -> None:
        moved_to = self._seen.moved_to
        if reply.url != self._url:
            self._url = moved_to = reply.url
        self._seen = replace(
            self._seen,
            status=reply.status,
            challenge=reply.challenge or {},
            moved_to=moved_to,
            clock_skew=clock.now() - reply.date if reply.date else None,
        )
