"""Shows other processes that the plugin is loaded, by a lock that ends with the gateway."""

import fcntl
import json
import os

from . import seams
from .command import InstalledCommand, spawn

LOCK = ".plugin.lock"  # In our own folder of the home.

_TICK = 1


class Presence:
    def __init__(self, command: InstalledCommand, off: set[str]) -> None:
        self._command = command
        self._off = off

    def keep(self) -> None:
        spawn(self._hold)

    def _hold(self) -> None:
        folder = self._command.home / "mcp-oauth"
        folder.mkdir(0o700, exist_ok=True)
        lock = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        written = b""
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The gateway that this replaces may still have it.
            while not self._command.unloaded.is_set():
                if (state := self._state()) != written:
                    os.pwrite(lock, state, 0)
                    os.ftruncate(lock, len(state))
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
