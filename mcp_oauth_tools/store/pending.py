"""Logins that have been started and wait for a person."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import model_validator

from .. import clock
from ..files.record import Record
from ..models import Model, SecretStr
from ..redact import Redactor
from .home_dir import HomeDir
from .records import Plan
from .secret_file import PENDING_SUFFIX, SecretFile

LIFE = 24 * clock.HOUR


class Cause(Model):
    """The need for which a link was offered. Such a link replaces no login that works."""

    login: str | None = None  # The identity of the one that fell short.
    shows_in_a_check: bool  # Some refusals show only when a tool is called.


class Link(Model):
    plan: Plan
    state: str
    url: str
    created_at: float
    expires_at: float
    cause: Cause | None = None  # None where the operator asked for a new login.
    verifier: SecretStr | None = None
    opens_until: float | None = None  # Of a pushed request, whose paste may still come later.
    # The device flow has these in place of a verifier.
    device_code: SecretStr | None = None
    user_code: str | None = None
    interval: int = 0
    next_poll_at: float = 0

    @property
    def last_moment_to_open(self) -> float:
        return self.opens_until or self.expires_at

    @property
    def is_live(self) -> bool:
        return clock.now() < self.expires_at


class Pending(Record):
    links: tuple[Link, ...] = ()
    registered: Plan | None = None  # Left by `register` for the next `authorize`.

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, document: Any) -> Any:
        """Mark the links of format 1 as offered unasked, so that none may replace what works."""
        links = document.get("links") if isinstance(document, dict) else None
        if not (isinstance(links, list) and document.get("format") == 1):
            return document
        cause = {"cause": {"shows_in_a_check": True}}
        return {**document, "links": [{**cause, **e} for e in links if isinstance(e, dict)]}

    @property
    def live_links(self) -> tuple[Link, ...]:
        return tuple(link for link in self.links if link.is_live)


class PendingFile:
    def __init__(self, home: HomeDir, stem: str, redactor: Redactor) -> None:
        self._file = SecretFile(home, stem + PENDING_SUFFIX, Pending, _merged)
        self._lock = partial(home.records.lock, f"{stem}.lock")
        self._redactor = redactor

    def load(self) -> Pending:
        pending = self._file.load() or Pending()
        self._redactor.add(*pending.secrets())
        return pending

    def update(self, change: Callable[[Pending], Pending]) -> None:
        with self._lock():
            pending = change(self.load())
            if pending.links or pending.registered:
                self._file.write(pending)
            else:
                self._file.remove()

    def move(self) -> None:
        with self._lock():
            self._file.move()

    def put(self, link: Link) -> None:
        def change(pending: Pending) -> Pending:
            others = (each for each in pending.live_links if each.state != link.state)
            return Pending(links=(*others, link))

        self.update(change)

    def withdraw(self, is_over: Callable[[Cause], bool]) -> None:
        """Drop the links that were offered for such a cause."""

        def change(pending: Pending) -> Pending:
            kept = (each for each in pending.links if not (each.cause and is_over(each.cause)))
            return pending.but(links=tuple(kept))

        if change(before := self.load()) != before:
            self.update(change)

    def clear(self) -> None:
        self.update(lambda _: Pending())


def _merged(moved: Pending, unmoved: Pending) -> Pending:
    links = {link.state: link for link in (*moved.links, *unmoved.links)}
    return Pending(links=tuple(links.values()), registered=unmoved.registered or moved.registered)
