"""Threads, whose number a container or a service may cap, and ways to share work among them."""

import _thread
import os
import queue
import resource
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from .codes import Reason
from .errors import McpOAuthError

_PATIENCE = 10
_POLL = 0.02
# In bytes of address space: ours with no thread, a stack if none is set, and an arena of glibc's.
_OWN_SIZE, _USUAL_STACK, _ARENA = (mebibytes * 2**20 for mebibytes in (160, 8, 64))
_ARENAS_PER_CORE = 8

_Result = TypeVar("_Result")
_IDLE_LIFE = 10


def spawn(work: Callable[..., object], *args: object, wait: bool = True) -> threading.Thread:
    """Start a thread. At the cap, wait for room, which the end of any other request makes."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        with suppress(RuntimeError):
            thread = threading.Thread(target=work, args=args, daemon=True)
            thread.start()
            return thread
        if not wait or time.monotonic() >= deadline:
            raise none_left()
        time.sleep(_POLL)


def in_background(work: Callable[[], _Result]) -> Future[_Result]:
    """Start work that goes on if its caller stops waiting, and that never holds up our exit."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    spawn(run)
    return future


def obtainable(wanted: int) -> int:
    """Count how many more threads could run now, up to `wanted`."""
    wanted = _fitting_in_memory(wanted)
    gate, count = threading.Lock(), 0
    ended: queue.SimpleQueue[None] = queue.SimpleQueue()

    def pass_through() -> None:
        with gate:
            ended.put(None)

    with gate, suppress(RuntimeError):
        while count < wanted:
            _thread.start_new_thread(pass_through, ())  # Thread.start would wait for each.
            count += 1
    for _ in range(count):
        ended.get()
    return count


def none_left() -> McpOAuthError:
    return McpOAuthError(
        Reason.TOO_MANY_TASKS,
        "This machine lets no more threads or processes start.",
        "Try again later, or raise the limit: pids.max, TasksMax, ulimit -u or ulimit -v.",
    )


class SharedAttempt:
    """A lock whose waiters get the error of a turn that failed, and do not each try in a row."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failure: McpOAuthError | None = None

    @contextmanager
    def take(self) -> Iterator[None]:
        before = self._failure
        with self._lock:
            if self._failure and self._failure is not before:
                raise replace(self._failure)
            try:
                yield
            except McpOAuthError as error:
                self._failure = error
                raise


def _fitting_in_memory(wanted: int) -> int:
    """Work out how many fit under `ulimit -v` or -d.

    To try would not do: a thread that starts with no memory left dies without a word.
    """
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    cap = min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)
    if cap is None:
        return wanted
    stack = max(resource.getrlimit(resource.RLIMIT_STACK)[0], _USUAL_STACK)
    arenas = _ARENAS_PER_CORE * (os.cpu_count() or 1)

    def fits(count: int) -> bool:
        return _OWN_SIZE + count * stack + min(count, arenas) * _ARENA <= cap

    return max(filter(fits, range(wanted + 1)), default=0)


class Pool:
    """Threads that take jobs in order. They are started as needed, and end when idle."""

    def __init__(
        self, size: int, larger_size: Callable[[], int] | None = None, patience: float | None = None
    ) -> None:
        """Start with no thread. `larger_size` is asked once, when `size` threads are too few.

        A job that has waited for `patience` is run out of turn, so that it can give up.
        """
        self._size = size
        self._larger_size = larger_size
        self._patience = patience
        self._jobs: deque[tuple[float, Callable[[], None]]] = deque()
        self._changed = threading.Condition()
        self._threads = 0
        self._idle = 0
        self._is_swept = False

    def submit(self, job: Callable[[], None]) -> None:
        """Queue a job. It raises only if not even one thread can be had."""
        with self._changed:
            if len(self._jobs) >= self._idle:
                self._grow()
            self._jobs.append((time.monotonic(), job))
            self._changed.notify()

    def _grow(self) -> None:
        if self._threads >= self._size and self._larger_size:
            self._size, self._larger_size = max(self._size, self._larger_size()), None
        if self._threads < self._size:
            try:
                spawn(self._work, wait=False)
                self._threads += 1
            except McpOAuthError:
                if not self._threads:
                    raise
        elif self._patience and not self._is_swept:
            with suppress(McpOAuthError):
                spawn(self._sweep, self._patience, wait=False)
                self._is_swept = True

    def _sweep(self, patience: float) -> None:
        while True:
            with self._changed:
                if not self._jobs:
                    self._is_swept = False
                    return
                time_left = self._jobs[0][0] + patience - time.monotonic()
                overdue = self._jobs.popleft()[1] if time_left <= 0 else None
            if overdue:
                overdue()
            else:
                time.sleep(time_left)

    def _work(self) -> None:
        while job := self._next_job():
            job()
            del job  # It may hold a large message.

    def _next_job(self) -> Callable[[], None] | None:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._jobs, _IDLE_LIFE)
            self._idle -= 1
            if self._jobs:
                return self._jobs.popleft()[1]
            self._threads -= 1
            return None
