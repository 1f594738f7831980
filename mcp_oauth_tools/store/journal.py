"""A server's history and latest verdict. It holds no secrets."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, WrapValidator, model_validator

from .. import clock
from ..codes import Reason, Verdict
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..models import Habits, Model, digest
from .lineage import Lineage
from .login import Login
from .records import Record

MAX_EVENTS = 200
_GAPS_KEPT = 5
_PATIENCE = 10

EventKind = Literal["login", "refresh", "verdict", "restore", "key", "logout"]


def _or_none(value: object, validate: Callable[[object], object]) -> object:
    with suppress(ValidationError):
        return validate(value)
    return None


# A later version may have a reason that this one lacks, and that must not cost the whole history.
_UNLESS_UNKNOWN = WrapValidator(_or_none)

# Version 0.1.0 stored a provider's habits as these phrases, under `reply_oddities`.
_HABIT_OF_PHRASE = {
    "a form or broken JSON": "is_not_json",
    "a scope that is a list": "lists_scope",
    "a token type other than Bearer": "has_odd_token_type",
    "no refresh token": "omits_refresh_token",
    "scope needed on refresh": "needs_scope",
    "resource refused on refresh": "refuses_resource",
}


class Event(Model):
    at: float
    kind: EventKind
    verdict: Verdict | None = None
    reason: Annotated[Reason | None, _UNLESS_UNKNOWN] = None
    count: int = 1  # Refreshes in a row are one event, or they would crowd out the rest.
    came_back: bool = False  # The very login that had been judged dead works again.


class Check(Model):
    at: float
    verdict: Verdict
    reason: Reason
    summary: str
    fingerprint: str  # Of the login that was checked.
    missing_scope: str | None = None
    is_unsaved_fix: bool = False
    refresh_failed: bool = False
    is_spent: bool = False  # The provider refused the grant, and no token of it worked.


class Setback(Model):
    """What has gone wrong with the refresh token that is still stored."""

    token: str = ""  # Its digest.
    loss: Reason | None = None  # Why the provider may have replaced it with one that we never got.
    refusals: int = 0  # Those that named no cause.


class Trial(Model):
    """The server's answer to a made-up bearer token."""

    credential: str  # The digest of the login or key that it was tried for.
    was_accepted: bool


class Journal(Record):
    events: tuple[Event, ...] = ()
    last: Annotated[Check | None, _UNLESS_UNKNOWN] = None
    last_success_at: float | None = None
    habits: Habits = Field(default_factory=Habits)
    key_variable: str | None = None
    setback: Setback | None = None
    trial: Trial | None = None
    lineage: Lineage = Field(default_factory=Lineage)
    # The verdict that a login is dead, and the pause until the next check of one that fails.
    dead: Annotated[Check | None, _UNLESS_UNKNOWN] = None
    failures: int = 0
    paused_at: float = 0
    retry_at: float = 0
    is_pause_asked_for: bool = False  # By a Retry-After.
    # What keepalive remembers between passes.
    kept_alive_at: float | None = None
    pass_gaps: tuple[float, ...] = ()
    announced: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, document: Any) -> Any:
        phrases = document.get("reply_oddities") if isinstance(document, dict) else None
        if not isinstance(phrases, list):
            return document
        habits: dict[str, object] = {}
        for phrase in map(str, phrases):
            if phrase in _HABIT_OF_PHRASE:
                habits[_HABIT_OF_PHRASE[phrase]] = True
            elif status := re.fullmatch(r"status (\d+)", phrase):
                habits["status"] = status[1]
        return {**document, "habits": habits}

    @property
    def logged_in_at(self) -> float | None:
        return next((e.at for e in reversed(self.events) if e.kind in ("login", "key")), None)

    @property
    def has_refreshed(self) -> bool:
        """Whether we have refreshed since the last login."""
        kinds = [event.kind for event in self.events if event.kind in ("login", "refresh")]
        return kinds[-1:] == ["refresh"]

    @property
    def is_logged_out(self) -> bool:
        """Whether the user ended the login, and none has worked since."""
        return any(e.kind == "logout" and e.at > (self.last_success_at or 0) for e in self.events)

    def noting(self, kind: EventKind, **details: Any) -> "Journal":
        events, count = self.events, 1
        if kind == "refresh" and events and events[-1].kind == "refresh":
            events, count = events[:-1], events[-1].count + 1
        event = Event(at=clock.now(), kind=kind, count=count, **details)
        return self.but(events=(*events, event)[-MAX_EVENTS:])

    def noting_pass(self, now: float) -> "Journal":
        previous = self.kept_alive_at
        gaps = [now - previous] if previous and previous < now else []
        return self.but(kept_alive_at=now, pass_gaps=(*self.pass_gaps, *gaps)[-_GAPS_KEPT:])

    def seeing(self, login: Login, held_at: str | None) -> "Journal":
        """`held_at` is the home's path, unless the login is a copy."""
        lineage = self.lineage.seeing(login)
        return self.but(lineage=lineage.held_at(held_at) if held_at and login.tokens else lineage)

    def setback_of(self, refresh_token: str | None) -> Setback:
        fresh = Setback(token=digest(refresh_token))
        return self.setback if self.setback and self.setback.token == fresh.token else fresh

    def with_loss(self, refresh_token: str | None, loss: Reason) -> "Journal":
        return self.but(setback=self.setback_of(refresh_token).but(loss=loss))

    def starting_over(self, kind: EventKind) -> "Journal":
        """What was known about the previous login no longer holds."""
        # A success that a wrong clock dated later than this would count for the next login.
        success = self.last_success_at and min(self.last_success_at, clock.now() - 1)
        return self.noting(kind).but(
            last_success_at=success,
            last=None,
            dead=None,
            failures=0,
            retry_at=0,
            habits=Habits(),
            setback=None,
        )


class JournalFile:
    def __init__(self, folder: Folder, stem: str) -> None:
        self._folder = folder
        self._name = f"{stem}.history.json"
        self._lock = f"{stem}.lock"

    def load(self) -> Journal:
        return Journal.load_if_whole(self._folder, self._name) or Journal()

    def update(self, change: Callable[[Journal], Journal]) -> Journal:
        with self._folder.lock(self._lock, _PATIENCE):
            journal = change(self.load())
            self._folder.write(self._name, journal.encode())
        return journal

    def note(self, change: Callable[[Journal], Journal]) -> Journal | None:
        """As `update`, where history is not worth failing for."""
        with suppress(McpOAuthError):
            return self.update(change)
        return None
