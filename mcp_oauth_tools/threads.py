"""Starts threads where a container or a service caps their number."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .errors import McpOAuthError

_PATIENCE = 10
_POLL = 0.02


def spawn(work: Callable[..., object], *args: object) -> threading.Thread:
    """At the cap it waits for room, which the end of any other request makes."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(RuntimeError):
            return _start(work, *args)
        time.sleep(_POLL)
    raise none_left()


def obtainable(wanted: int) -> int:
    """How many more threads could run now, up to `wanted`."""
    gate = threading.Event()
    started: list[threading.Thread] = []
    try:
        with suppress(RuntimeError):
            while len(started) < wanted:
                started.append(_start(gate.wait))
    finally:
        gate.set()
    for thread in started:
        thread.join()
    return len(started)


def none_left() -> McpOAuthError:
    return McpOAuthError(
        "too_many_tasks",
        "This machine lets no more threads or processes start.",
        "Try again later, or raise the limit: pids.max, TasksMax or ulimit -u.",
    )


def _start(work: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread
