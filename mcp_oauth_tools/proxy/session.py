"""The client's session with the server: opened when it can be, and again when it is forgotten."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from .. import exact_json, threads
from ..codes import Reason, Trait
from ..credential.credential import is_unauthorized
from ..errors import McpOAuthError
from ..mcp import messages
from ..mcp.call import Call, growing_pauses
from ..mcp.client import Emit, McpClient, dialects
from ..mcp.line import Line
from ..mcp.messages import Message
from ..mcp.old_sse import OldSse
from ..mcp.outcome import Dialect
from ..mcp.refusal import is_passing
from ..mcp.streamable import Streamable
from ..threads import SharedAttempt
from .login_line import LoginLine
from .stateless import Bridge

_CLIENTS: dict[Dialect, Callable[[Line, Emit], McpClient]] = {
    "streamable": Streamable,
    "stateless": Bridge,
    "sse": OldSse,
}
_OPENING_PATIENCE = 60
_GOODBYE_PATIENCE = 1
_HEAD_START = 1.0  # Requests wait no longer than this for what has to go before them.
_PAUSES = (1.0, 30.0)
_MOST_TRIES = 5
_TAGGED = re.compile(r"session-(\d{1,9}):(.*)")


class _SessionIds:
    """Keeps apart the ids of the server's own requests, which start over in each session.

    Otherwise a late "accept" of one session's question could answer another question in the next.
    """

    def __init__(self, number: int, emit: Emit) -> None:
        self._number = number  # The ids of session 0, the first, pass unchanged.
        self._emit = emit

    def to_client(self, message: Message) -> None:
        params = messages.section(message, "params")
        if self._number and "id" in message:
            message = {**message, "id": self._tagged(message["id"])}
        elif self._number and message["method"] == messages.CANCELLED:
            tagged = self._tagged(params.get("requestId"))
            message = {**message, "params": {**params, "requestId": tagged}}
        self._emit(message)

    def for_server(self, message: Message) -> Message | None:
        """Give a message with the server's own id, or None for an answer to an earlier session."""
        if "method" in message or not self._number:
            return message
        found = _TAGGED.fullmatch(str(message.get("id")))
        is_ours = found and int(found[1]) == self._number
        return {**message, "id": exact_json.parse(found[2].encode())} if found and is_ours else None

    def _tagged(self, number: object) -> str:
        return f"session-{self._number}:{exact_json.encode(number).decode()}"


@dataclass(eq=False)
class _Opened:
    client: McpClient
    ids: _SessionIds
    greeting: Message  # The answer to `initialize`.
    upkeep: Call  # Cancelled when the session is over.
    is_begun: bool = False
    ready_by: float = 0
    ready: threading.Event = field(default_factory=threading.Event)

    def close(self, patience: float = 0) -> None:
        self.upkeep.cancel()
        self.client.close(patience)


class Session:
    def __init__(self, line: LoginLine, emit: Emit) -> None:
        self._line = line
        self._emit = emit
        self._hello: Message | None = None  # The parameters of the client's `initialize`.
        self._is_initialized = False
        self._level: Message | None = None
        self._subscriptions: dict[str, Message] = {}
        self._current: _Opened | None = None
        self._opened_so_far = 0
        self._opening = SharedAttempt()
        self._beginning = threading.Lock()

    @property
    def is_wanted(self) -> bool:
        """Whether the client has said `initialize`."""
        return self._hello is not None

    @property
    def is_open(self) -> bool:
        return self._current is not None

    def request(self, message: Message, call: Call) -> Message:
        if message["method"] != "initialize":
            answer = self._relay(message, call)
            if "result" in answer:
                self.remember(message)
            return answer
        self._hello, self._is_initialized = messages.section(message, "params"), False
        self._level, self._subscriptions = None, {}
        self.close()
        opened = self._opened(call, stale=None)
        return {**(opened.greeting if isinstance(opened, _Opened) else opened), "id": message["id"]}

    def remember(self, message: Message) -> None:
        """Keep what a later session has to be told again."""
        method, params = message["method"], messages.section(message, "params")
        if method == "logging/setLevel":
            self._level = {"level": params.get("level")}
        elif method == "resources/subscribe":
            self._subscriptions[repr(params.get("uri"))] = {"uri": params.get("uri")}
        elif method == "resources/unsubscribe":
            self._subscriptions.pop(repr(params.get("uri")), None)

    def send(self, message: Message) -> None:
        """Pass on a message that gets no answer. With no session there is no one to tell."""
        if message.get("method") == messages.INITIALIZED["method"]:
            self._is_initialized = True
            if opened := self._current:
                self._begin(opened)
        elif (opened := self._current) and (own := opened.ids.for_server(message)):
            opened.client.send(own)

    def close(self) -> None:
        opened, self._current = self._current, None
        if opened:
            opened.close(_GOODBYE_PATIENCE)

    def _relay(self, message: Message, call: Call, stale: _Opened | None = None) -> Message:
        opened = self._opened(call, stale)
        if not isinstance(opened, _Opened):
            return {**opened, "id": message["id"]}
        self._begin(opened)
        opened.ready.wait(max(opened.ready_by - time.monotonic(), 0))
        try:
            answer, reply = opened.client.request(message, call)
            if stale or call.may_have_run or not self._is_forgotten(opened, reply.status):
                return answer
        except McpOAuthError as error:
            if stale or call.may_have_run or not self._may_be_the_sessions_fault(opened, error):
                raise
        return self._relay(message, call, stale=opened)

    def _may_be_the_sessions_fault(self, opened: _Opened, error: McpOAuthError) -> bool:
        if is_unauthorized(error):  # Some servers tie a session to the token that opened it.
            return opened.client.has_session
        if error.is_verdict or error.is_outage:
            return False
        has_ended = error.code is Reason.SESSION_LOST and error.status is None
        return has_ended or self._is_forgotten(opened, error.status)

    def _is_forgotten(self, opened: _Opened, status: int | None) -> bool:
        """Say whether this status means a lost session, as it does if a ping fares alike."""
        # The specification has 404 for that, and the TypeScript SDK's examples have 400. A server
        # may also answer so for a call that it ran.
        if not opened.client.has_session or status not in (400, 403, 404, 410):
            return False
        try:
            ping = messages.own_request("ping")
            answer, reply = opened.client.request(ping, Call(self._line.timeout))
        except McpOAuthError as error:
            is_lost = error.status == status or error.code is Reason.SESSION_LOST
            return is_lost or opened is not self._current
        return reply.status == status and (status == 404 or not messages.is_unknown_method(answer))

    def _opened(self, call: Call, stale: _Opened | None) -> _Opened | Message:
        """Give the session, or the server's refusal. A stale one stays until it is replaced."""
        if (opened := self._current) and opened is not stale:
            return opened
        with self._opening.take():
            if (opened := self._current) and opened is not stale:
                return opened
            outcome = self._open(min(call.patience, _OPENING_PATIENCE))
            if isinstance(outcome, _Opened):
                self._current = outcome
                self._opened_so_far += 1
                if opened:
                    opened.close()
                if self._is_initialized:
                    self._begin(outcome)
            return outcome

    def _open(self, patience: float) -> _Opened | Message:
        """Open one in the first dialect that the server understands, or give the first refusal."""
        refusals: list[Message | McpOAuthError] = []
        ids = _SessionIds(self._opened_so_far, self._emit)
        for dialect in dialects(self._line.prefers_sse):
            client = None
            try:
                client = _CLIENTS[dialect](self._line.for_one_session(), ids.to_client)
                hello = messages.own_request("initialize", self._hello)
                answer = client.request(hello, Call(patience)).message
                if "error" not in answer:
                    opened, client = _Opened(client, ids, answer, Call(patience)), None
                    return opened
                refusals.append(answer)
            except McpOAuthError as error:
                if not error.code.has(Trait.WRONG_DIALECT):
                    raise
                refusals.append(error)
            finally:
                if client:
                    client.close(0)
        if isinstance(refusals[0], McpOAuthError):
            raise refusals[0]
        return refusals[0]

    def _begin(self, opened: _Opened) -> None:
        with self._beginning:
            if not opened.is_begun:
                opened.ready_by = time.monotonic() + _HEAD_START
                threads.spawn(self._keep, opened)
                opened.is_begun = True

    def _keep(self, opened: _Opened) -> None:
        """End the handshake, restore what the last session had, and listen."""
        client, upkeep = opened.client, opened.upkeep
        wishes = [("logging/setLevel", self._level)] if self._level else []
        wishes += [("resources/subscribe", each) for each in self._subscriptions.copy().values()]
        with suppress(McpOAuthError):  # The session is over.
            _insist(upkeep, partial(client.send, messages.INITIALIZED))
            for method, params in wishes:
                _insist(upkeep, partial(self._restore, client, method, params))
            opened.ready.set()
            # A client that only waits for updates makes no request that would find the loss.
            if client.listen():
                for pause in growing_pauses(*_PAUSES):
                    upkeep.pause(pause)
                    if not self._subscriptions:
                        return
                    with suppress(McpOAuthError):
                        self._opened(upkeep, stale=opened)

    def _restore(self, client: McpClient, method: str, params: Message) -> None:
        client.request(messages.own_request(method, params), Call(self._line.timeout))


def _insist(upkeep: Call, step: Callable[[], None]) -> None:
    """Repeat a harmless step through passing faults. One that fails for good is left out."""
    for pause in islice(growing_pauses(*_PAUSES), _MOST_TRIES):
        try:
            step()
            return
        except McpOAuthError as error:
            if not is_passing(error) or error.code is Reason.TIMEOUT:
                return
        upkeep.pause(pause)
