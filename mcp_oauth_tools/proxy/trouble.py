"""Keeps track of what stands between the client and the server, and watches for its end."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from .. import scopes, threads
from ..codes import Reason
from ..credential.credential import Credential
from ..errors import McpOAuthError
from ..mcp import messages
from ..mcp.call import growing_pauses
from ..mcp.messages import Message
from ..oauth.access import Access

_POLL = 0.5
_PAUSES = (1.0, 30.0)
_TELLING = (*messages.OPENINGS, "tools/list")  # An answer to one of these ends an outage.


class Need(NamedTuple):
    """The need for a person to log in, and what has shown it."""

    error: McpOAuthError
    mark: object  # Of the credential that fell short.
    refused: frozenset[tuple[str, str]]  # The methods, each with its tool's or prompt's name.

    @property
    def shuts_out(self) -> bool:
        """Whether even the handshake was refused."""
        return any(method in messages.OPENINGS for method, _ in self.refused)

    def is_disproved_by(self, served: Message) -> bool:
        """Say whether this answer ends it. Some servers answer anyone until a tool is called."""
        if _subject(served) in self.refused:
            return True
        needs_more = self.error.code is Reason.INSUFFICIENT_SCOPE
        return self.shuts_out or (served["method"] == "tools/call" and not needs_more)


class Trouble:
    def __init__(
        self, credential: Credential, look: Callable[[], None], on_change: Callable[[], None]
    ) -> None:
        self._credential = credential
        self._look = look  # It asks the server something, whose outcome is then noted here.
        self._on_change = on_change
        self.need: Need | None = None
        self.is_out = False  # The client was given an answer that the server has yet to confirm.
        self._is_watched = False
        self._is_closed = False
        self._lock = threading.RLock()

    @property
    def is_shut_out(self) -> bool:
        return self.need is not None and self.need.shuts_out and not self._is_outdated

    def recall(self) -> None:
        """Take up a link from an earlier proxy, since an agent may start one for each turn."""
        credential = self._credential
        with suppress(McpOAuthError):
            credential.stored()
            login, store = credential.login, credential.server.store
            for link in store.pending.load().live_links[-1:]:
                wanted = link.plan.options.add_scope
                if dead := store.journal.load().death_of(login):
                    self.note_failure({"method": "tools/call"}, credential.as_error(dead))
                elif wanted and not login.has_asked_for(wanted):
                    self.note_failure({"method": ""}, _lacking(credential, wanted))

    def note_failure(self, asked: Message, error: McpOAuthError) -> None:
        with self._lock:
            need = None if self._is_outdated else self.need
            is_out = self.is_out or need is not self.need
            if error.needs_login:
                is_same = need and need.mark == self._mark(error)
                refused = {_subject(asked), *(need.refused if need and is_same else ())}
                need = Need(error, self._mark(error), frozenset(refused))
                is_out = is_out and asked["method"] not in _TELLING
            self._become(need, is_out)

    def note_answer(self, asked: Message, before: Need | None, has_result: bool) -> None:
        """Note an answer. It speaks only of the need `before` it was asked, and of no later one."""
        if not (self.need or self.is_out) or asked["method"] in ("ping", "logging/setLevel"):
            return
        with self._lock:
            need = self.need
            is_disproved = has_result and need and need is before and need.is_disproved_by(asked)
            is_out = self.is_out and asked["method"] not in _TELLING
            self._become(None if is_disproved or self._is_outdated else need, is_out)
        if is_disproved:
            with suppress(McpOAuthError):
                self._credential.server.store.pending.withdraw(lambda c: not c.shows_in_a_check)

    def note_stand_in(self) -> None:
        with self._lock:
            self._become(self.need, is_out=True)

    def look_if_outdated(self) -> None:
        if self._is_outdated:
            self._look()

    def close(self) -> None:
        """Stop watching, since the client has gone."""
        self._is_closed = True

    def _become(self, need: Need | None, is_out: bool) -> None:
        is_news = bool(need) != bool(self.need) or (self.is_out and not is_out)
        self.need, self.is_out = need, is_out
        if (need or is_out) and not self._is_watched:
            with suppress(McpOAuthError):
                threads.spawn(self._watch, wait=False)
                self._is_watched = True
        if is_news:
            self._on_change()

    def _watch(self) -> None:
        """Watch the disk for a new login, and ask the server only for the end of an outage."""
        pauses = growing_pauses(*_PAUSES)
        due = time.monotonic() + next(pauses)
        while self._goes_on():
            time.sleep(_POLL)
            if self._is_outdated or (self.is_out and time.monotonic() >= due):
                self._look()
                due = time.monotonic() + next(pauses)

    def _goes_on(self) -> bool:
        with self._lock:
            self._is_watched = bool(self.need or self.is_out) and not self._is_closed
            return self._is_watched

    @property
    def _is_outdated(self) -> bool:
        need = self.need
        return need is not None and need.mark != self._mark(need.error)

    def _mark(self, error: McpOAuthError) -> object:
        """Give what changes with whatever may end this error. A refresh does not widen a scope."""
        try:
            signer = self._credential.stored()
        except McpOAuthError as failure:
            return failure.code
        login = self._credential.login
        if error.code is Reason.INSUFFICIENT_SCOPE and isinstance(signer, Access):
            return login.identity, signer.tokens.scope
        return signer


def _subject(message: Message) -> tuple[str, str]:
    return message["method"], str(messages.section(message, "params").get("name"))


def _lacking(credential: Credential, scope: str) -> McpOAuthError:
    shown = scopes.shown(scope, credential.server.redactor)
    message = "A link is out for a login that adds a scope, and has not been answered."
    return credential.as_verdict(
        McpOAuthError(Reason.INSUFFICIENT_SCOPE, message, "", missing_scope=shown)
    )
