"""A total deadline for an exchange. httpx times each read, so a dripping reply outlives it."""

import socket
import threading
from contextlib import suppress


class Watchdog:
    """Cuts the sockets of one client, which wakes the thread that is blocked on them."""

    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []
        self._timer: threading.Timer | None = None
        self.seconds: float | None = None
        self.fired = False

    def watch(self, connection: socket.socket) -> None:
        self._sockets = [each for each in self._sockets if each.fileno() != -1] + [connection]
        if self.fired:
            self.fire()

    def arm(self, seconds: float | None) -> None:
        """Start the countdown anew. None means no deadline."""
        self.disarm()
        self.seconds = seconds
        if seconds is not None:
            self._timer = threading.Timer(seconds, self.fire)
            self._timer.daemon = True
            self._timer.start()

    def disarm(self) -> None:
        if self._timer:
            self._timer.cancel()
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
