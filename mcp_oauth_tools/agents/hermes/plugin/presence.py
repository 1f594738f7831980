"""Shows other processes that the plugin is loaded, by a lock that ends with the gateway."""

import fcntl
import json
import os
import time

from . import seams
from .command import Command, spawn

LOCK = ".plugin.lock"  # In our own folder of the home.

_TICK = 1


class Presence:
    def __init__(self, command: Command, off: set[str]) -> None:
        self._command = command
        self._off = off if seams.can_connect() else {*off, "connecting"}

    def keep(self) -> None:
        spawn(self._hold)

    def _hold(self) -> None:
        (folder := self._command.home / "mcp-oauth").mkdir(0o700, exist_ok=True)
        lock, written = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o600), b""
        fcntl.flock(lock, fcntl.LOCK_EX)  # The gateway that this one replaces may still have it.
        while True:
            off = sorted(self._off | seams.gateway_features_off())
            state = json.dumps({"edition": self._command.edition, "off": off}).encode()
            if state != written:
                os.ftruncate(lock, os.pwrite(lock, state, 0))
                written = state
            time.sleep(_TICK)
