"""Starts threads where a container or a service caps their number, and lets them share work."""

import _thread
import os
import queue
import resource
import threading
import time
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
