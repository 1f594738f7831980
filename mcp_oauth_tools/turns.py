"""A lock for slow work that many threads want done at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from .errors import McpOAuthError


class SharedAttempt:
    """Threads that waited for a turn that failed get its error, and do not each try in a row."""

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
