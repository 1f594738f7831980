"""Decides who answers a request: the server, our stand-in for it, or the login tool."""

import time
from collections.abc import Callable
from functools import partial

from .. import clock, inert, threads
from ..codes import Failure, Reason, Trait
from ..errors import TRY_LATER, McpOAuthError, explained
from ..home.launch import LIVE
from ..login.invite import Inviter
from ..mcp import messages
from ..mcp.call import Call, growing_pauses
from ..mcp.client import Emit
from ..mcp.messages import Message
from ..mcp.refusal import is_passing, says_login_is_gone
from ..wording import for_model
from ..wording.for_model import LOGIN_TOOL
from . import login_tool
from .limits import Limits
from .login_line import LoginLine
from .notices import Notices
from .session import Session
from .stand_in import LISTS, StandIn
from .stateless import Stateless
from .trouble import Trouble

_UNCACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_START_PATIENCE = 5.0  # Agents give a server ten seconds or more to start and list its tools.
_LEAST_PATIENCE = 1.0
_FIRST_LISTINGS = 10.0  # For this long after the handshake, it is the agent that asks for lists.
_RELISTING_POLLS = (0.05,) * 40
_LISTEN_PAUSES = (1.0, 10.0)


class Front:
    def __init__(
        self, limits: Limits, inviter: Inviter, emit: Emit, log: Callable[[str], None]
    ) -> None:
        self._limits = limits
        self._tools = limits.asked.tools
        self._credential = credential = limits.credential
        self._inviter = inviter
        self._log = log
        self._notices = Notices(emit)
        line = self._line = LoginLine(limits)
        self._session = Session(line, self._notices.from_server)
        self._stateless = Stateless(line, self._notices.from_server)
        self._stand_in = StandIn(credential)
        self._trouble = Trouble(credential, self._look, self._announce)
        self._started_at: float | None = None
        self._is_starting_until = 0.0
        self._has_listed_tools = False
        self._has_listed_ours = False
        self._missed: set[str] = set()  # The other kinds of list, where trouble withheld them.

    def answer(self, message: Message, call: Call) -> Message:
        method, params = message["method"], messages.section(message, "params")
        if self._started_at is None:
            self._started_at = time.monotonic()
            self._trouble.recall()
        self._has_listed_tools |= method == "tools/list"
        if method == "tools/call" and params.get("name") == LOGIN_TOOL:
            return self._log_in(message, params.get("arguments"))
        if refusal := self._limits.refusal(message):
            # Gemini CLI drops a server whose list fails.
            return _own_answer(message, {LISTS[method]: []}) if method in LISTS else refusal
        if method == messages.LISTEN:
            return self._listen(message, call)
        if LIVE in messages.section(params, "_meta"):
            return self._relayed(message, call)
        try:
            answer = self._from_server(message, call, self._started_at)
        except McpOAuthError as error:
            if (own := self._in_its_place(message, error)) is None:
                raise
            self._log(error.message)
            answer = own
        if method in messages.OPENINGS:
            self._is_starting_until = time.monotonic() + _FIRST_LISTINGS
        return self._with_login_tool(message, answer)

    def send(self, message: Message) -> None:
        """Pass on a notification, or the client's answer to a request of the server's."""
        method = message.get("method")
        if method is not None and not method.startswith("notifications/"):
            # A server might run it all the same, past the tool filter.
            why = "It is a request with no id, so nobody could be told its outcome."
            raise McpOAuthError(Failure.USAGE, why, "")
        self._session.send(message)

    def close(self) -> None:
        self._trouble.close()
        self._session.close()
        self._line.close()

    def _from_server(self, message: Message, call: Call, started_at: float) -> Message:
        method, now = message["method"], time.monotonic()
        if self._is_pointless_to_ask and (own := self._stood_in(message)):
            return own
        is_first_listing = (
            method in LISTS and not _cursor(message) and now < self._is_starting_until
        )
        if method in messages.OPENINGS or is_first_listing:
            is_known = self._stand_in.knows_tools
            patience = _START_PATIENCE if is_known else self._credential.server.timeout
            answer = self._in_time(message, call, started_at + patience - now)
        else:
            answer = self._relayed(message, call)
        is_offered = method == "tools/list" or (method in LISTS and self._stand_in.has_guessed)
        if is_offered and messages.is_unknown_method(answer):
            return _own_answer(message, {LISTS[method]: []})
        return answer

    @property
    def _is_pointless_to_ask(self) -> bool:
        """Whether the stand-in should answer what it can. The trouble's end will be announced."""
        is_unopened = self._session.is_wanted and not self._session.is_open
        is_down = self._trouble.is_out and (is_unopened or self._stand_in.knows_tools)
        return is_down or self._trouble.is_shut_out

    def _in_time(self, message: Message, call: Call, patience: float) -> Message:
        """Give the server's answer, unless the client would give up first. The attempt goes on."""
        attempt = threads.in_background(partial(self._relayed, message, call))
        try:
            return attempt.result(max(patience, _LEAST_PATIENCE))
        except TimeoutError:
            raise McpOAuthError(Reason.TIMEOUT, "The server is slow to start.", TRY_LATER) from None

    def _relayed(self, message: Message, call: Call) -> Message:
        before, method = self._trouble.need, message["method"]
        try:
            answer = self._ask(message, call)
            if says_login_is_gone(messages.section(answer, "error")):
                self._confirm_login()
                if method in (*messages.OPENINGS, *LISTS):  # Any other may have run.
                    answer = self._ask(message, call)
        except McpOAuthError as error:
            self._trouble.note_failure(message, error)
            if (
                error.needs_login
                and not before
                and method == "tools/call"
                and not error.missing_scope
            ):
                self._look()  # If the list is refused too, its return will show that this is over.
            raise
        if "result" in answer and method == "tools/call":
            self._credential.note_acceptance()  # Some servers answer all else for anyone.
        self._stand_in.learn(message, answer)
        self._trouble.note_answer(message, before, "result" in answer)
        return answer

    def _ask(self, message: Message, call: Call) -> Message:
        in_session = self._session.is_wanted and not messages.stateless_version(message)
        if in_session or message["method"] == "initialize":
            return self._session.request(message, call)
        return self._stateless.request(message, call).message

    def _confirm_login(self) -> None:
        try:
            self._credential.recheck(self._limits.own)
        except McpOAuthError as error:
            if error.needs_login:
                raise

    def _in_its_place(self, message: Message, error: McpOAuthError) -> Message | None:
        """Give the answer that keeps the client connected through this error, if there is one."""
        method, stand_in = message["method"], self._stand_in
        # With no tool whose call could tell the cause, a lasting fault had better fail the start.
        if not (error.needs_login or is_passing(error) or stand_in.knows_tools):
            return None
        own = self._stood_in(message)
        if not error.needs_login and (method in messages.OPENINGS or (own and method in LISTS)):
            self._trouble.note_stand_in()
        if method not in messages.OPENINGS:
            return own
        if method == "initialize":
            return _own_answer(message, stand_in.hello(messages.section(message, "params"), error))
        if (found := stand_in.discovery()) and not error.code.has(Trait.WRONG_DIALECT):
            return _own_answer(message, found)
        # `initialize` can be carried to a server of any revision. Only an error sends every client
        # there (MCP 2026-07-28, stdio, "Backward Compatibility"): Codex gives up at a result.
        return messages.error_answer(message["id"], messages.METHOD_NOT_FOUND, "Use initialize.")

    def _stood_in(self, message: Message) -> Message | None:
        """Answer what an agent asks by itself, between its handshake and its first call."""
        method, trouble = message["method"], self._trouble
        if method == "logging/setLevel" and not self._session.is_open:
            self._session.remember(message)
        elif method in LISTS and not _cursor(message):
            # Gemini CLI drops a server for an error here. Later on, an empty list would mislead.
            is_given = method == "tools/list" or time.monotonic() < self._is_starting_until
            if method != "tools/list" and (is_given or trouble.is_shut_out):
                self._missed.add(method.partition("/")[0])
            return _own_answer(message, self._stand_in.listing(method)) if is_given else None
        elif method != "ping":
            return None
        return _own_answer(message, {})

    def _with_login_tool(self, message: Message, answer: Message) -> Message:
        """Add our tool where it is needed. As it may come and go, every list is said to change."""
        method, result = message["method"], messages.section(answer, "result")
        if method in messages.OPENINGS and result:
            capable = messages.section(result, "capabilities").items()
            offered = {kind: each for kind, each in capable if kind not in self._tools.withheld}
            tools = {**messages.section(offered, "tools"), "listChanged": True}
            return {**answer, "result": {**result, "capabilities": {**offered, "tools": tools}}}
        if method != "tools/list" or not isinstance(result.get("tools"), list):
            return answer
        answer = messages.with_tools_where(answer, self._is_offered)
        need = self._trouble.need
        need = None if need and self._inviter.as_borrower else need
        self._has_listed_ours = need is not None
        if need and not _cursor(message):
            ours = login_tool.definition(self._credential.server.name, need.error)
            return _own_answer(message, {**result, "tools": [ours, *answer["result"]["tools"]]})
        return answer

    def _is_offered(self, tool: object) -> bool:
        if not isinstance(tool, dict):
            return True
        return tool.get("name") != LOGIN_TOOL and self._tools.allows(tool.get("name"))

    def _log_in(self, message: Message, arguments: object) -> Message:
        self._look()
        cause = need.error if (need := self._trouble.need) else None
        try:
            text, is_error = login_tool.run(
                self._credential.server.reloaded(self._limits.own), self._inviter, cause, arguments
            )
        except McpOAuthError as error:
            text, is_error = for_model.failure(error), True
        self._trouble.look_if_outdated()
        # OpenCode asks its model again at once, with whatever tools it has fetched by then.
        for pause in _RELISTING_POLLS:
            is_settled = self._trouble.need or not self._has_listed_ours
            clock.sleep(pause)
            if is_settled:
                break
        result = {"content": [{"type": "text", "text": inert.text(text)}], "isError": is_error}
        return _own_answer(message, result)

    def _listen(self, message: Message, call: Call) -> Message:
        """Hold a subscription open for our tool's sake, as long as the server cannot take it."""
        with self._notices.subscription(message) as subscription:
            if not subscription.wants_tools:
                return self._relayed(message, call)
            pauses = growing_pauses(*_LISTEN_PAUSES)
            while True:
                try:
                    answer = self._relayed(message, call)
                    if not messages.is_unknown_method(answer):
                        return answer
                    self._notices.acknowledge(subscription, {})
                    call.pause(None)
                except McpOAuthError as error:
                    is_held = error.needs_login or is_passing(error)
                    if subscription.has_reached_server or not is_held:
                        raise
                self._notices.acknowledge(subscription, {"notifications": subscription.wanted})
                call.pause(next(pauses))

    def _look(self) -> None:
        """Ask the server for its tools, to learn how things stand."""
        listing = messages.own_request("tools/list")
        try:
            self._relayed(
                listing if self._session.is_wanted else messages.stateless(listing),
                Call(self._credential.server.timeout),
            )
        except McpOAuthError:
            pass  # It has been noted.
        except Exception as error:
            self._log(explained(error, self._credential.server.trace).message)

    def _announce(self) -> None:
        kinds = ["tools"] if self._has_listed_tools else []
        while self._missed and not (self._trouble.need or self._trouble.is_out):
            kinds.append(self._missed.pop())
        for kind in kinds:
            self._notices.announce(kind, self._session.is_wanted)


def _cursor(listing: Message) -> object:
    return messages.section(listing, "params").get("cursor")


def _own_answer(asked: Message, result: Message) -> Message:
    if asked["method"] == "server/discover" or messages.stateless_version(asked):
        is_cacheable = asked["method"] in (*LISTS, "server/discover")
        result = {**result, **(_UNCACHED if is_cacheable else {"resultType": "complete"})}
    return messages.result_answer(asked, result)
