"""One request's course: its deadline, its cancellation, and whether it may have run."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..codes import Failure, Reason
from ..errors import TRY_LATER, McpOAuthError
from ..transport.reply import MESSAGE_LIMIT


class Call:
    """One request, which another thread may cancel."""

    def __init__(self, patience: float, is_brief: bool = False) -> None:
        self.patience = patience
        # A brief call has one deadline, and a size limit for each whole reply. Any other may last
        # for as long as the server keeps talking.
        self.is_brief = is_brief
        self.may_have_run = False  # Once it is set, it stays.
        self._deadline = time.monotonic() + patience
        self._stopped_for: set[str] = set()
        self._cancelled = threading.Event()
        self._interrupt: Callable[[], None] | None = None
        self._lock = threading.Lock()

    @property
    def limit(self) -> int | None:
        return MESSAGE_LIMIT if self.is_brief else None

    @property
    def time_left(self) -> float:
        return self.patience if self._stopped_for else max(self._deadline - time.monotonic(), 0)

    def stop_clock(self, cause: str) -> None:
        self._stopped_for.add(cause)

    def restart_clock(self, cause: str) -> None:
        if cause in self._stopped_for:
            self.renew()
            self._stopped_for.discard(cause)

    def renew(self) -> None:
        self._deadline = time.monotonic() + self.patience

    def timed_out(self) -> McpOAuthError:
        message = f"No answer came within {self.patience:g} s."
        return McpOAuthError(Reason.TIMEOUT, message, TRY_LATER)

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled.set()
            if self._interrupt:
                self._interrupt()

    def pause(self, seconds: float | None) -> None:
        """Wait, and raise as soon as the call is cancelled. None waits for that."""
        if self._cancelled.wait(seconds):
            raise McpOAuthError(Failure.CANCELLED, "The client cancelled the request.", "")

    @contextmanager
    def interruptible(self, interrupt: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self.pause(0)
            outer, self._interrupt = self._interrupt, interrupt
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = outer


def growing_pauses(first: float, longest: float) -> Iterator[float]:
    while True:
        yield min(first, longest)
        first = min(first * 2, longest)
