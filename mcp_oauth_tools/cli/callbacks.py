"""On a terminal: waits for a paste or for the loopback redirect, whichever comes first."""

import os
import queue
import select
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .. import urls
from ..oauth.callback import PASTE_LIMIT

_PAGE = b"mcp-oauth has the answer. Close this tab and look at the terminal.\n"
_POLL = 0.1


@contextmanager
def listening(redirect_uri: str) -> Iterator[Iterator[str]]:
    """Give each paste or redirect as it comes, until the end of the input."""
    redirects: queue.SimpleQueue[str] = queue.SimpleQueue()
    with _loopback(redirect_uri, redirects), _long_lines():
        yield _arrivals(redirects)


def one_paste() -> str:
    with _long_lines():
        return next(_arrivals(queue.SimpleQueue()), "")


def _arrivals(redirects: "queue.SimpleQueue[str]") -> Iterator[str]:
    typed = b""
    while True:
        if select.select([sys.stdin], [], [], _POLL)[0]:
            data = os.read(sys.stdin.fileno(), PASTE_LIMIT)
            if not data or b"\x04" in data:
                return
            typed += data
        elif not redirects.empty():
            yield redirects.get()
        elif b"\n" in typed:  # After a pause, so that a paste of several lines is one paste.
            paste, typed = typed.decode(errors="replace"), b""
            if paste.strip():
                yield paste


@contextmanager
def _long_lines() -> Iterator[None]:
    """Turn off line editing, which stops at 1,024 bytes on macOS. Entra's codes are longer."""
    saved = termios.tcgetattr(sys.stdin)
    mode = termios.tcgetattr(sys.stdin)
    mode[3] &= ~(termios.ICANON | termios.ECHOCTL)  # Or Enter would show as ^J.
    mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
    termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, saved)


@contextmanager
def _loopback(redirect_uri: str, redirects: "queue.SimpleQueue[str]") -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            is_callback = "state=" in self.path
            self.send_response(200 if is_callback else 404)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            if is_callback:
                self.wfile.write(_PAGE)
                redirects.put(self.path)

        def log_message(self, format: str, *args: object) -> None:
            """Log nothing, since the request line holds the code."""

    scheme, host, port = urls.origin(redirect_uri)
    server = None
    if scheme == "http":
        with suppress(OSError):  # The port is taken, and pasting still works.
            server = ThreadingHTTPServer((host, port), Handler)
            threading.Thread(target=server.serve_forever, args=(_POLL,), daemon=True).start()
    try:
        yield
    finally:
        if server:
            server.shutdown()
            server.server_close()
