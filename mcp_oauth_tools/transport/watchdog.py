"""A total deadline for an exchange. httpx times each read, so a dripping reply outlives it."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from .. import threads


class Watchdog:
    """Cuts the sockets of one client, which wakes the thread that is blocked on them."""

    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []
        self._timer: threading.Thread | None = None
        self._disarmed = threading.Event()
        self.seconds: float | None = None
        self.fired = False
        self.more_time: Callable[[], float] | None = None  # Asked whenever the time has run out.

    def watch(self, connection: socket.socket) -> None:
        self._sockets = [each for each in self._sockets if each.fileno() != -1] + [connection]
        if self.fired:
            self.fire()

    def arm(self, seconds: float | None) -> None:
        """Start the countdown anew. None means no deadline."""
        self.disarm()
        self.seconds = seconds
        if seconds is not None:
            self._disarmed.clear()
            self._timer = threads.spawn(self._count_down, seconds)

    def disarm(self) -> None:
        if self._timer:
            self._disarmed.set()
            self._timer.join()  # So that it cannot go off during the next exchange.
            self._timer = None

    def reset(self) -> None:
        self.disarm()
        self.fired = False

    def fire(self) -> None:
        self.fired = True
        for connection in self._sockets:
            with suppress(OSError):
                # Not SSLSocket's own shutdown, which drops TLS state that a reader is using.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _count_down(self, seconds: float) -> None:
        while not self._disarmed.wait(seconds):
            if not ((ask := self.more_time) and (seconds := ask())):
                self.fire()
                return
