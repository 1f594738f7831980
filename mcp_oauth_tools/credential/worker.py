"""The process that spends codes and refresh tokens, where its caller's kill does not reach.

Agents stop a command with SIGKILL, at any moment. A death between the provider's reply and our
save would cost the login, so that work is a job for this process. It starts at the first job,
serves every thread of its caller, and finishes whatever it was given before it exits.
"""

import atexit
import functools
import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

from .. import interrupts, startup, threads
from ..codes import Reason
from ..errors import McpOAuthError, internal_error
from ..home.server import Server
from ..machine.roster import Roster

MOST_JOBS = 8  # A power cut costs at most the logins whose refresh is in flight.

_Result = TypeVar("_Result")
# Later versions of Hermes kill a command's descendants too, so the worker makes itself an orphan.
_PROGRAM = f"""
import os, sys
if os.fork():
    os._exit(0)
sys.path[:] = sys.argv[1:]
from {startup.__name__} import load
load({__name__!r}).serve()
"""

_slots = threading.Semaphore(MOST_JOBS)
_lock = threading.Lock()
_users = 0
_current: "_Connection | None" = None

# The end of a container's main process is the end of the worker too.
atexit.register(interrupts.drain)


def run(job: Callable[[Server], _Result], roster: Roster, name: str) -> _Result:
    """Calls `job` on the named server, in the worker. The job and its outcome are pickled."""
    global _current
    with kept(), _slots, interrupts.held():
        with _lock:
            if _current is None or _current.has_ended:
                _current = _Connection()
            connection = _current
        outcome: _Result | McpOAuthError = connection.call(job, roster, name)
    if isinstance(outcome, McpOAuthError):
        raise outcome
    return outcome


@contextmanager
def kept() -> Iterator[None]:
    """Within this block one worker serves job after job. None starts until there is a job."""
    global _current, _users
    with _lock:
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _current and not _users:
                _current.close()
                _current = None


class _Outbox:
    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self._writing = threading.Lock()

    def send(self, *message: object) -> None:
        """Nobody may be listening any more, and that must not stop the sender."""
        data = pickle.dumps(message)
        with self._writing, suppress(OSError):
            self.stream.write(data)
            self.stream.flush()


def _messages(stream: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError), stream:
        while True:
            yield pickle.load(stream)


class _Connection:
    """The caller's end."""

    def __init__(self) -> None:
        self.has_ended = False
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[Any]] = {}
        self._trace: Callable[[str], None] | None = None
        jobs, results = _launch()
        self._jobs = _Outbox(jobs)
        threads.spawn(self._receive, results)

    def call(self, job: object, roster: Roster, name: str) -> Any:
        number = next(self._numbers)
        answer = self._waiting[number] = queue.SimpleQueue()
        self._trace = roster.trace or self._trace
        if self.has_ended:
            return _ended()
        self._jobs.send(number, job, pickle.dumps(roster.agent.reloaded()), roster.timeout, name)
        return answer.get()

    def close(self) -> None:
        with suppress(OSError):
            self._jobs.stream.close()

    def _receive(self, results: IO[bytes]) -> None:
        pid = None
        try:
            for subject, content in _messages(results):
                if subject == "pid":
                    pid = content
                elif subject != "trace":
                    self._waiting.pop(subject).put(content)
                elif self._trace:
                    with suppress(OSError):
                        self._trace(content)
        finally:
            self.has_ended = True
            for answer in self._waiting.copy().values():
                answer.put(_ended())
        if pid:
            with suppress(ChildProcessError):  # An orphan is ours again where we are process 1.
                os.waitpid(pid, 0)


def _launch() -> tuple[IO[bytes], IO[bytes]]:
    try:
        process = subprocess.Popen(
            [sys.executable, "-Pc", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except BlockingIOError:
        raise threads.none_left() from None
    process.wait()
    assert process.stdin
    assert process.stdout
    return process.stdin, process.stdout


def _ended() -> McpOAuthError:
    return McpOAuthError(
        Reason.WORKER_FAILED,
        "The process that talks to the provider was killed, or could not start.",
        "Run it again. If mcp-oauth was upgraded while this program ran, restart the program.",
    )


def serve() -> None:
    """The worker's end."""
    for number in interrupts.SIGNALS:  # systemd signals every process of a service.
        signal.signal(number, signal.SIG_IGN)
    results = _Outbox(sys.stdout.buffer)
    trace = functools.partial(results.send, "trace")
    results.send("pid", os.getpid())

    agent_from = functools.cache(pickle.loads)  # So that jobs in one home read its config once.

    def do(number: int, job: Any, agent: bytes, timeout: float, name: str) -> None:
        try:
            results.send(number, job(Roster(agent_from(agent), timeout, trace).server(name)))
        except McpOAuthError as error:
            results.send(number, error)
        except Exception as error:
            results.send(number, internal_error(error, trace))

    running: list[threading.Thread] = []
    try:
        for message in _messages(sys.stdin.buffer):
            try:
                running = [*filter(threading.Thread.is_alive, running), threads.spawn(do, *message)]
            except McpOAuthError as error:
                results.send(message[0], error)
    finally:
        for thread in running:
            thread.join()
        os._exit(0)
