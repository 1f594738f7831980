"""Shows other processes that the plugin is loaded, by a lock that ends with the gateway."""

import fcntl
import json
import os

from . import seams
from .command import Command, spawn

LOCK = ".plugin.lock"  # In our own folder of the home.

_TICK = 1


class Presence:
    def __init__(self, command: Command, off: set[str]) -> None:
        self._command = command
        self._off = off

    def keep(self) -> None:
        spawn(self._hold)

    def _hold(self) -> None:
        (folder := self._command.home / "mcp-oauth").mkdir(0o700, exist_ok=True)
        lock, written = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o600), b""
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The gateway that this replaces may still have it.
            while not self._command.unloaded.is_set():
                if (state := self._state()) != written:
                    os.ftruncate(lock, os.pwrite(lock, state, 0))
                    written = state
                self._command.unloaded.wait(_TICK)
        finally:
            os.close(lock)

    def _state(self) -> bytes:
        state = {
            "edition": self._command.edition,
            "off": sorted(self._off | seams.gateway_features_off()),
            "takes_lock": seams.takes_refresh_lock(),
        }
        return json.dumps(state).encode()
