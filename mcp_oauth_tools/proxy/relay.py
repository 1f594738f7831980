"""Takes the client's messages, and sees to it that each request gets one answer."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

from .. import inert, threads
from ..codes import Reason
from ..credential import fleet
from ..errors import TRY_LATER, McpOAuthError, explained
from ..login.invite import Inviter
from ..mcp import messages
from ..mcp.call import Call
from ..mcp.messages import Message
from ..threads import Pool
from ..wording import for_model
from .front import Front
from .limits import Limits

# Outside the range that JSON-RPC and MCP reserve.
_LOGIN_NEEDED = -31001
_RELAY_FAILED = -31002
_FEW_THREADS = 8  # So many calls at once need no look at the machine's limits.
_THREADS_FOR_REPLIES = 4
_GOODBYE_PATIENCE = 1.5

_Deliver = Callable[[Message | None], None]  # None is for what gets no answer.


class Unreadable(NamedTuple):
    """What came in place of a message."""

    why: str
    outline: Message  # Its id and its method, as far as they can be made out.


class Channel(Protocol):
    """The way to one client. Standard input and output are one such way."""

    def read(self) -> Iterator[Message | list[object] | Unreadable]:
        """Give what the client sends, until it has gone."""

    def write(self, encoded: bytes) -> None:
        """Send one message or one batch. Any thread may call it."""

    def log(self, text: str) -> None: ...


class Relay:
    """Serves one client. Several in a process share a credential, and nothing else."""

    def __init__(self, limits: Limits, channel: Channel, patience: float) -> None:
        self._credential = limits.credential
        self._patience = patience
        self._channel = channel
        self._inviter = Inviter(limits.credential, limits.asked)
        self._front = Front(limits, self._inviter, self._from_server, channel.log)
        self._requests = Pool(_FEW_THREADS, fleet.affordable, patience)
        self._pings = Pool(1, patience=patience)  # A client may take a queued one for our death.
        self._notifications = Pool(1)
        # The server may be waiting for an answer or a cancellation, so these pass any queue.
        self._replies = Pool(_THREADS_FOR_REPLIES)
        self._calls: dict[Call, Message] = {}
        self._under_way: set[Call] = set()  # Those whose turn has come.
        self._answered = threading.Condition()
        self._handshake: Call | None = None

    def run(self) -> None:
        """Serve until the client closes its end, and what it had asked is answered."""
        try:
            for incoming in self._channel.read():
                if isinstance(incoming, Unreadable):
                    self._refuse(*incoming)
                elif isinstance(incoming, list):
                    batch = _Batch(len(incoming), self._write)
                    for member in incoming:
                        self._accept(member, batch.add)
                else:
                    self._accept(incoming, self._deliver)
            self._cancel(lambda message: message["method"] == messages.LISTEN)
            with self._answered:
                self._answered.wait_for(lambda: not self._calls, self._patience)
        finally:
            with suppress(McpOAuthError):  # On a thread, since it may first wait for a refresh.
                threads.spawn(self._front.close, wait=False).join(_GOODBYE_PATIENCE)

    def _accept(self, message: object, deliver: _Deliver) -> None:
        if not isinstance(message, dict) or not _is_well_formed(message):
            number = message.get("id") if isinstance(message, dict) else None
            why = "That is not a JSON-RPC message."
            deliver(messages.error_answer(number, messages.INVALID_REQUEST, why))
        elif messages.is_request(message):
            self._start(message, deliver)
        else:
            if message.get("method") == messages.CANCELLED:
                number = messages.section(message, "params").get("requestId")
                self._cancel(lambda each: each["id"] == number)
            self._pass_on(message)
            deliver(None)

    def _start(self, message: Message, deliver: _Deliver) -> None:
        call = Call(self._patience)
        job = partial(self._answer, message, call, deliver, self._handshake)
        self._calls[call] = message
        if message["method"] == "initialize":
            self._handshake = call
        try:
            if message["method"] == messages.LISTEN:  # It never ends, so it takes no call's place.
                threads.spawn(job, wait=False)
            else:
                (self._pings if message["method"] == "ping" else self._requests).submit(job)
        except McpOAuthError as error:
            self._finish(call, deliver, self._failure(message, call, error))

    def _answer(self, message: Message, call: Call, deliver: _Deliver, after: Call | None) -> None:
        try:
            if not call.time_left:
                waited = "The request waited too long for its turn, and was not sent."
                raise McpOAuthError(Reason.TOO_MANY_TASKS, waited, TRY_LATER)
            self._under_way.add(call)
            if message["method"] == "tasks/result":  # MCP, "Tasks": it blocks until the task ends.
                call.stop_clock("the task")
            self._wait_for(after)
            call.pause(0)
            answer = self._front.answer(message, call)
        except Exception as error:
            answer = {} if call.is_cancelled else self._failure(message, call, error)
        self._finish(call, deliver, answer)

    def _finish(self, call: Call, deliver: _Deliver, answer: Message) -> None:
        deliver(None if call.is_cancelled else answer)
        with self._answered:
            del self._calls[call]
            self._under_way.discard(call)
            self._answered.notify_all()

    def _from_server(self, message: Message) -> None:
        """Pass on a server's message. A question stops the clock of every call under way."""
        # It may be for a person, and nothing says which call is waiting for them.
        if messages.is_request(message) and message["method"] != "ping":
            for call in self._under_way.copy():
                call.stop_clock(repr(message["id"]))
        elif message["method"] == messages.CANCELLED:
            self._end_question(messages.section(message, "params").get("requestId"))
        self._write(message)

    def _end_question(self, number: object) -> None:
        for call in self._under_way.copy():
            call.restart_clock(repr(number))

    def _wait_for(self, handshake: Call | None) -> None:
        """Wait until `initialize` is answered, since a client may send more before that."""
        with self._answered:
            self._answered.wait_for(lambda: handshake not in self._calls)

    def _failure(self, message: Message, call: Call, exception: Exception) -> Message:
        error = explained(exception, self._credential.server.trace)
        self._channel.log(error.message)
        # MCP 2025-11-25, "Cancellation". A task is cancelled by its own id, which never came.
        is_task = "task" in messages.section(message, "params")
        if error.code is Reason.TIMEOUT and call.may_have_run and not is_task:
            why = "The proxy has stopped waiting."
            self._pass_on(
                messages.notification(messages.CANCELLED, requestId=message["id"], reason=why)
            )
        invitation = self._inviter.invite(error) if error.needs_login else None
        link = (invitation and invitation.link) or error.link
        needs_person = error.needs_person or error.needs_login
        data = {
            "reason": error.code,
            "needs_person": needs_person,
            "authorize_url": link.authorize_url if link else None,
            "may_have_run": call.may_have_run,
        }
        text = inert.text(for_model.failed_request(error, invitation, call.may_have_run))
        code = _LOGIN_NEEDED if needs_person else _RELAY_FAILED
        return messages.error_answer(message["id"], code, text, data)

    def _pass_on(self, message: Message) -> None:
        def send(handshake: Call | None) -> None:
            try:
                self._wait_for(handshake)
                self._front.send(message)
            except Exception as error:
                self._log_undelivered(error)

        if "method" not in message:
            self._end_question(message.get("id"))
        is_awaited = message.get("method", messages.CANCELLED) == messages.CANCELLED
        try:
            pool = self._replies if is_awaited else self._notifications
            pool.submit(partial(send, self._handshake))
        except McpOAuthError as error:
            self._log_undelivered(error)

    def _cancel(self, is_meant: Callable[[Message], bool]) -> None:
        for call, message in self._calls.copy().items():
            if is_meant(message):
                call.cancel()

    def _refuse(self, why: str, outline: Message) -> None:
        refusal = messages.error_answer(outline.get("id"), messages.INVALID_REQUEST, why)
        if "id" in outline and outline.keys() & {"result", "error"}:
            self._pass_on(refusal)  # It is the server that waits for this one.
            self._channel.log(why)
        else:
            self._write(refusal)

    def _write(self, message: Message | list[Message]) -> None:
        self._channel.write(self._credential.echoes.encode(message))

    def _deliver(self, answer: Message | None) -> None:
        if answer:
            self._write(answer)

    def _log_undelivered(self, error: Exception) -> None:
        cause = explained(error, self._credential.server.trace).message
        self._channel.log(f"A message was not delivered. {cause}")


class _Batch:
    """Collects a batch's answers into one array, or nothing if there are none (JSON-RPC 2.0 §6)."""

    def __init__(self, size: int, write: Callable[[list[Message]], None]) -> None:
        self._size = size
        self._write = write
        self._outcomes: list[Message | None] = []
        self._lock = threading.Lock()

    def add(self, answer: Message | None) -> None:
        with self._lock:
            self._outcomes.append(answer)
            is_whole = len(self._outcomes) == self._size
        if is_whole and (answers := list(filter(None, self._outcomes))):
            self._write(answers)


def _is_well_formed(message: Message) -> bool:
    if "method" in message:
        return isinstance(message["method"], str)
    return "result" in message or "error" in message
