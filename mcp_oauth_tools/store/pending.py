"""Logins that have been started and wait for a person."""

from collections.abc import Callable

from .. import clock
from ..files.folder import Folder
from ..files.record import Record
from ..models import Model, SecretStr
from ..redact import Redactor
from .records import Plan

LIFE = 24 * clock.HOUR
SUFFIX = ".pending.json"
_PATIENCE = 10


class Link(Model):
    plan: Plan
    state: str
    url: str
    created_at: float
    expires_at: float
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

    @property
    def live_links(self) -> tuple[Link, ...]:
        return tuple(link for link in self.links if link.is_live)


class PendingFile:
    def __init__(self, folder: Folder, stem: str, redactor: Redactor) -> None:
        self._folder = folder
        self._redactor = redactor
        self._stem = stem

    def load(self) -> Pending:
        pending = Pending.load_if_whole(self._folder, self._stem + SUFFIX) or Pending()
        self._redactor.add(*pending.secrets())
        return pending

    def update(self, change: Callable[[Pending], Pending]) -> None:
        with self._folder.lock(f"{self._stem}.lock", _PATIENCE):
            pending = change(self.load())
            if pending.links or pending.registered:
                self._folder.write(self._stem + SUFFIX, pending.encode())
            else:
                self._folder.remove(self._stem + SUFFIX)

    def put(self, link: Link) -> None:
        def change(pending: Pending) -> Pending:
            others = (each for each in pending.live_links if each.state != link.state)
            return Pending(links=(*others, link))

        self.update(change)

    def clear(self) -> None:
        self.update(lambda _: Pending())
