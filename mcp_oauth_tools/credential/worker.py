"""Hands jobs to the worker, which spends codes and refresh tokens out of a kill's reach.

Agents stop a command with SIGKILL, at any moment. A death between the provider's reply and our
save would cost the login. So that work is a job for another process, which starts at the first
job, serves every thread of its caller, and finishes what it has begun before it exits.

Both ends write lines of JSON. The worker's end is `jobs.py`.
"""

import atexit
import itertools
import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import IO, Any, ClassVar, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from .. import interrupts, startup, threads
from ..codes import Reason
from ..errors import McpOAuthError
from ..home.context import Context
from ..home.home import Home
from ..home.server import Server
from ..models import Model
from ..store.store import Store

MOST_JOBS = 8  # A power cut costs at most the logins whose refresh is in flight.

_Result = TypeVar("_Result")
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[1:]
from {startup.__name__} import load
load("{startup.__package__}.jobs").serve()
"""
_START_AND_LEAVE = "import os, sys; os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)"

Locked = Callable[[Store], AbstractContextManager[None]]  # How a job holds a login's lock.


class Job(Model, extra="forbid"):
    """Work for the worker. Its fields are all that travels, and `jobs.py` knows it by its name."""

    name: ClassVar[str]

    def run(self, server: Server, locked: Locked) -> object:
        raise NotImplementedError


def run(job: Job, home: Home, name: str, kind: type[_Result]) -> _Result:
    """Have the worker do a job on the named server, and give its result, which is of this kind."""
    with kept(), _pool.slots:
        # A program's own handler may take a signal for no stop, and the job is then sent again.
        while (answer := _ask(_order(job, home, name), home.context)).get("is_withdrawn"):
            pass
    if "error" in answer:
        raise from_data(McpOAuthError, answer["error"])
    return from_data(kind, answer["result"])


@contextmanager
def kept() -> Iterator[None]:
    """Keep one worker for every job within this block. None starts until there is a job."""
    _pool.enter()
    try:
        yield
    finally:
        _pool.leave()


def as_data(value: object) -> object:
    return _adapter(cast(Hashable, type(value))).dump_python(value)


def from_data(kind: type[_Result], data: object) -> _Result:
    try:
        value: _Result = _adapter(cast(Hashable, kind)).validate_python(data)
    except ValidationError:
        raise restart_needed() from None
    return value


def restart_needed() -> McpOAuthError:
    """Give the error for a caller and a worker that are of different versions."""
    return McpOAuthError(
        Reason.WORKER_FAILED,
        "mcp-oauth was upgraded while this program ran. The login is unharmed.",
        "Restart the program, or the agent that started it.",
    )


class Outbox:
    """Writes whole lines from any thread. It is no fault that nobody is listening any more."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._writing = threading.Lock()

    def send(self, **message: object) -> None:
        line = json.dumps(message).encode() + b"\n"
        with self._writing, suppress(OSError):
            self._stream.write(line)
            self._stream.flush()

    def close(self) -> None:
        with suppress(OSError):
            self._stream.close()


def messages_in(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Read until the other end closes, or is killed in the middle of a line."""
    with suppress(ValueError), stream:
        yield from map(json.loads, stream)


class _WorkerLine:
    """The pipes to one worker, and the callers who wait for its answers."""

    def __init__(self) -> None:
        self.has_ended = False
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[queue.SimpleQueue[Any], Context]] = {}
        process = _start_orphan("-Pc", _PROGRAM, *map(str, sys.path))
        assert process.stdin
        self.orders = Outbox(process.stdin)
        threads.spawn(self._receive, process.stdout)

    def ask(
        self, order: dict[str, object], context: Context, inbox: queue.SimpleQueue[Any]
    ) -> dict[str, Any]:
        """Send an order, and wait for its answer in the inbox. A None there is a stop."""
        number = next(self._numbers)
        self._waiting[number] = inbox, context
        if self.has_ended:
            raise _ended()
        self.orders.send(id=number, **order)
        while (answer := inbox.get()) is None:
            self.orders.send(withdraw=number)
        return dict(answer)

    def _receive(self, answers: IO[bytes]) -> None:
        pid = None
        try:
            for message in messages_in(answers):
                if "pid" in message:
                    pid = message["pid"]
                elif "trace" in message:
                    self._trace(message["context"], message["trace"])
                elif waiting := self._waiting.pop(message["id"], None):
                    waiting[0].put(message)
        finally:
            self.has_ended = True
            for inbox, _ in self._waiting.copy().values():
                inbox.put({"error": as_data(_ended())})
        if pid:
            with suppress(ChildProcessError):  # An orphan is ours again where we are process 1.
                os.waitpid(pid, 0)

    def _trace(self, context_id: str, line: str) -> None:
        traces = {context.id: context.trace for _, context in self._waiting.copy().values()}
        if trace := traces.get(context_id):
            with suppress(OSError):
                trace(line)


class _WorkerPool:
    """This process's one worker, which ends when the last of its users leaves."""

    def __init__(self) -> None:
        self.slots = threading.Semaphore(MOST_JOBS)
        self._lock = threading.Lock()
        self._users = 0
        self._line: _WorkerLine | None = None

    def enter(self) -> None:
        with self._lock:
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if self._line and not self._users:
                self._line.orders.close()
                self._line = None

    def line(self) -> _WorkerLine:
        with self._lock:
            if self._line is None or self._line.has_ended:
                self._line = _WorkerLine()
            return self._line


_pool = _WorkerPool()
# The end of a container's main process is the end of the worker too.
atexit.register(interrupts.drain)


def _ask(order: dict[str, object], context: Context) -> dict[str, Any]:
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with interrupts.held(on_stop=lambda: inbox.put(None)):
        return _pool.line().ask(order, context, inbox)


def _order(job: Job, home: Home, name: str) -> dict[str, object]:
    context = home.context
    return {
        "job": job.name,
        "arguments": as_data(job),
        "server": name,
        "home": {"path": str(home.path), "flags": home.flags, "profile": home.profile},
        "context": {
            "id": context.id,
            "environ": dict(context.environ),
            "timeout": context.timeout,
            "own": context.own,
            "working_folder": context.working_folder and str(context.working_folder),
            "is_traced": context.trace is not None,
        },
    }


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _ended() -> McpOAuthError:
    return McpOAuthError(
        Reason.WORKER_FAILED,
        "The process that talks to the provider was killed, or could not start.",
        "Run it again. If mcp-oauth was upgraded while this program ran, restart the program.",
    )


def _start_orphan(*arguments: str) -> "subprocess.Popen[bytes]":
    """Start Python as no descendant of ours, since later versions of Hermes kill those too."""
    command = [sys.executable, "-ISc", _START_AND_LEAVE, sys.executable, *arguments]
    try:
        parent = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except BlockingIOError:
        raise threads.none_left() from None
    parent.wait()
    return parent
