"""Threads that take jobs in order. They are started as needed, and end when idle."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from .. import threads
from ..errors import McpOAuthError

_IDLE_LIFE = 10


class Pool:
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
                threads.spawn(self._work, wait=False)
                self._threads += 1
            except McpOAuthError:
                if not self._threads:
                    raise
        elif self._patience and not self._is_swept:
            with suppress(McpOAuthError):
                threads.spawn(self._sweep, self._patience, wait=False)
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
