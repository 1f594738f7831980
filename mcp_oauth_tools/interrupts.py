"""Holds off Ctrl-C, SIGTERM and our own exit while a token is being spent.

The worker outlives its caller, but not a container whose main process the caller is.
"""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .codes import Reason
from .errors import McpOAuthError

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_changed = threading.Condition()
_holders = 0
_draining = False
_is_hurried = False


@contextmanager
def held() -> Iterator[None]:
    """On the main thread signals wait for the block; on any other, `drain` waits for it."""
    global _holders
    with _signals_deferred():
        with _changed:
            if _draining:
                raise McpOAuthError(Reason.INTERRUPTED, "The program is stopping.", "Run it again.")
            _holders += 1
        try:
            yield
        finally:
            with _changed:
                _holders -= 1
                _changed.notify_all()


def drain() -> None:
    """Before the process exits: let every held block finish, and start no other."""
    global _draining
    with _changed:
        _draining = True
        _changed.wait_for(lambda: _holders == 0 or _is_hurried)


def hurry() -> None:
    """For a command that has a deadline: `drain` waits only if its exit would end the worker."""
    global _is_hurried
    _is_hurried = os.getpid() != 1


@contextmanager
def _signals_deferred() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: list[int] = []
    handlers = {
        number: signal.signal(number, lambda caught, _: arrived.append(caught))
        for number in SIGNALS
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])
