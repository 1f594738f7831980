"""Turns SIGINT, SIGTERM and SIGHUP into one exception, so that a command unwinds in order."""

import signal
import sys
from typing import NoReturn

from ..interrupts import SIGNALS

_RETRY_DELAY = 0.01


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def catch() -> None:
    sys.unraisablehook = _stop_later
    for number in SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)


def ignore() -> None:
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _stop(number: int, _: object) -> NoReturn:
    ignore()  # A second Ctrl-C must not cut a save short either.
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
