"""Ctrl-C, SIGTERM and our own exit: each ends a command in order, but not while a token is spent.

The worker outlives its caller, but not a container whose main process the caller is.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from .codes import Reason
from .errors import McpOAuthError

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

OnStop = Callable[[], None]

_changed = threading.Condition()
_blocks: list[OnStop] = []  # One for each that is held.
_draining = False
_is_hurried = False
_RETRY_DELAY = 0.01


@contextmanager
def held(on_stop: OnStop) -> Iterator[None]:
    """Make a stop wait for this block: a signal on the main thread, and `drain` on any other.

    `on_stop` hears of it meanwhile. It may be called from a signal handler.
    """
    with _signals_deferred(on_stop):
        with _changed:
            if _draining:
                raise stopping()
            _blocks.append(on_stop)
        try:
            yield
        finally:
            with _changed:
                _blocks.remove(on_stop)
                _changed.notify_all()


def drain() -> None:
    """Let every held block finish before the process exits, and start no other."""
    global _draining
    with _changed:
        _draining = True
        if not _is_hurried:
            for on_stop in _blocks:
                on_stop()
            _changed.wait_for(lambda: not _blocks)


def hurry() -> None:
    """Have `drain` wait only if our exit would end the worker, for a command with a deadline."""
    global _is_hurried
    _is_hurried = os.getpid() != 1


def stopping() -> McpOAuthError:
    return McpOAuthError(Reason.INTERRUPTED, "The program is stopping.", "Run it again.")


@contextmanager
def _signals_deferred(on_stop: OnStop) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: list[int] = []

    def defer(number: int, _: object) -> None:
        arrived.append(number)
        on_stop()

    # One that is ignored, as under nohup, is no stop.
    caught = (number for number in SIGNALS if signal.getsignal(number) is not signal.SIG_IGN)
    handlers = {number: signal.signal(number, defer) for number in caught}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def catch_signals() -> None:
    sys.unraisablehook = _stop_later
    for number in SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)


def ignore_signals() -> None:
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _stop(number: int, _: object) -> NoReturn:
    ignore_signals()  # A second Ctrl-C must not cut a save short either.
    raise Stopped(number)


def _stop_later(unraisable: "sys.UnraisableHookArgs") -> None:
    """Have the signal recur, since Python drops an exception that is raised within a finalizer."""
    stop = unraisable.exc_value
    if not isinstance(stop, Stopped):
        sys.__unraisablehook__(unraisable)
        return
    signal.signal(stop.number, _stop)
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(stop.number))
    signal.setitimer(signal.ITIMER_REAL, _RETRY_DELAY)
