"""Keeps the command's survey of the home current, and does what that says is due."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from . import seams
from .command import UNANSWERED_REPLY, Answer, InstalledCommand, Unanswered, log, spawn

Tell = Callable[[str], None]

_WATCHED = ("mcp-tokens", "mcp-tokens/mcp-oauth", "mcp-oauth", "config.yaml", ".env")
_TICK = 0.5
_SURVEY_LIFE = 300  # A change can fall within one tick of the file system's clock.
_FIRST_PAUSE, _LONGEST_PAUSE = 4, 1800
_MOST_REFRESHES = 4


class _LastAttempt(NamedTuple):
    job: threading.Thread
    cause: object
    started_at: float
    pause: int  # Before the next attempt for the same cause.


class Watcher:
    def __init__(self, command: InstalledCommand) -> None:
        self._command = command
        self.servers: dict[str, Answer] = {}
        self.calls: dict[object, str] = {}  # Each that is under way, with its server's name.
        self.connecting: set[str] = set()
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._making_lock = threading.Lock()
        self._context: str | None = None
        self._stamp: object = None
        self._surveying = threading.Lock()
        self._refreshing = threading.Semaphore(_MOST_REFRESHES)
        self._unstarted = threading.Lock()
        self._has_surveyed = False
        self._editions: dict[str, str | None] = {}  # Of the logins that Hermes has.
        self._attempts: dict[tuple[str, str], _LastAttempt] = {}  # By kind and server.
        self._waiting: dict[str, Tell] = {}  # The chats that were given a device code.

    def start(self) -> None:
        if self._unstarted.acquire(blocking=False):
            spawn(self._watch)

    def lock_of(self, name: str) -> "threading.RLock":
        """Get the lock to hold around whatever refreshes, checks or connects a server."""
        with self._making_lock:
            return self._locks.setdefault(name, threading.RLock())

    def calls_to(self, name: str) -> list[object]:
        return [call for call, server in self.calls.copy().items() if server == name]

    def look(self) -> None:
        """Survey the home again, if its files have changed or the last survey is old."""
        with self._surveying:
            if (stamp := self._current_stamp()) == self._stamp:
                return
            self._stamp, self._context = stamp, None
            survey = self._command.ask("survey")
            self.servers, self._context = survey["servers"], survey["context"]
            for name, server in self.servers.items():
                if not (self._has_surveyed and server["edition"]):
                    self._editions[name] = server["edition"]
            self._has_surveyed = True

    def context_for_model(self, **_: object) -> Answer | None:
        self.start()
        with suppress(Unanswered):
            self.look()
        return {"context": self._context} if self._context else None

    def start_before_hermes_connects(self) -> None:
        """Renew the tokens that fell due while the gateway was down, and start watching."""
        with suppress(Unanswered):
            self.look()
        due = [name for name, server in self.servers.items() if _is_due(server)]
        for thread in [spawn(partial(self._renew, name, is_starting=True)) for name in due]:
            thread.join()
        self.start()

    def reply(self, answer: Answer, tell: Tell | None) -> str:
        """Connect the servers that the command's reply names, and return it as one text."""
        self.start()
        with suppress(Unanswered):
            self.look()
        texts = []
        for part in answer["parts"]:
            if tell and part["awaits"]:
                self._waiting[part["awaits"]] = tell
            is_true = not part["connects"] or self.connect(part["connects"])
            texts.append(part["text"] if is_true else part["otherwise"])
        return "\n\n".join(texts)

    def connect(self, name: str) -> bool:
        """Give Hermes any login that it lacks, and return whether the server's tools are there."""
        with self.lock_of(name):
            self.connecting.add(name)
            try:
                return self._connect(name)
            except Exception:  # The reply is still owed, and then asks for a reload.
                log.exception("Connecting %s failed", name)
                return False
            finally:
                self.connecting.discard(name)

    def wait_until_connected(self, name: str) -> None:
        with self.lock_of(name):
            pass

    def note_broken(self, name: str) -> None:
        """Have the server connected anew, though its login is the same.

        After a 401 on the old transport, Hermes keeps a session that can send nothing.
        """
        self._editions[name] = None

    def _connect(self, name: str) -> bool:
        edition = self.servers.get(name, {}).get("edition")
        # A call that is under way has a connection that works, and would be lost with it.
        if (self._editions.get(name) == edition or self.calls_to(name)) and seams.has_tools(name):
            return True
        if is_connected := seams.connect(name):
            self._editions[name] = edition
        return is_connected

    def _watch(self) -> None:
        while not self._command.unloaded.is_set():
            spawn(self._tick).join()
            self._command.unloaded.wait(_TICK)

    def _tick(self) -> None:
        self.look()
        self._forget_removed_servers()
        for name, server in self.servers.items():
            if _is_due(server):
                self._attempt("renew", name, server["renew_at"], self._renew)
            edition, token = server["edition"], server["renew_at"]
            if edition and server["token_file"] and seams.is_given_up(name):
                self._attempt("connect", name, (edition, token), self._mend_and_connect)
            elif edition != self._editions.get(name) and not self.calls_to(name):
                self._attempt("connect", name, (edition, token), self.connect)
            if link := server["device_link"]:
                self._attempt("device", name, link, self._finish_device_login, may_repeat=False)

    def _forget_removed_servers(self) -> None:
        with self._surveying:
            busy = {name for (_, name), last in self._attempts.items() if last.job.is_alive()}
            kept = busy | self.servers.keys()
            self._attempts = {
                (kind, name): last for (kind, name), last in self._attempts.items() if name in kept
            }
            for name in set(self._editions) - kept:
                del self._editions[name]
            for name in set(self._waiting) - kept:
                del self._waiting[name]

    def _attempt(
        self,
        kind: str,
        name: str,
        cause: object,
        work: Callable[[str], object],
        may_repeat: bool = True,
    ) -> None:
        """Start a job unless it is running. While its cause stays the same, the pauses grow."""
        last = self._attempts.get((kind, name))
        if last and last.job.is_alive():
            return
        pause = _FIRST_PAUSE
        if last and last.cause == cause:
            if not may_repeat or time.monotonic() < last.started_at + last.pause:
                return
            pause = min(2 * last.pause, _LONGEST_PAUSE)
        started_at = time.monotonic()
        self._attempts[kind, name] = _LastAttempt(
            spawn(partial(work, name)), cause, started_at, pause
        )

    def _renew(self, name: str, is_starting: bool = False) -> None:
        with self._refreshing, self.lock_of(name):
            # Without a session, Hermes is trying to connect, and refreshes for that.
            is_idle = is_starting or (seams.has_session(name) and not self.calls_to(name))
            self._command.ask("renew", name, holds_calls=is_idle)

    def _mend_and_connect(self, name: str) -> None:
        with self._refreshing, self.lock_of(name):
            if not self._command.ask("call", name)["stop"]:
                self.connect(name)

    def _finish_device_login(self, name: str) -> None:
        text = UNANSWERED_REPLY
        with suppress(Unanswered):
            text = self.reply(self._command.ask("device", name, patience=None), None)
        if tell := self._waiting.pop(name, None):
            tell(text)

    def _current_stamp(self) -> object:
        stamps: list[object] = [time.time() // _SURVEY_LIFE]
        for name in _WATCHED:
            with suppress(OSError):
                stamps.append(os.stat(self._command.home / name).st_mtime_ns)
        return stamps


def _is_due(server: Answer) -> bool:
    return server["renew_at"] is not None and time.time() >= server["renew_at"]
