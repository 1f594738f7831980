"""A server's history and latest verdict. It holds no secrets."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, WrapValidator, model_validator

from .. import clock, urls
from ..codes import Reason, Verdict
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..files.record import Record
from ..models import Habits, Model, digest
from . import migrations
from .account import Account
from .home_dir import HomeDir
from .lineage import Lineage
from .login import Login

MAX_EVENTS = 200
_GAPS_KEPT = 5
_PATIENCE = 10

Audience = Literal["hook", "output"]
EventKind = Literal["login", "refresh", "verdict", "restore", "key", "logout"]


def _or_none(value: object, validate: Callable[[object], object]) -> object:
    with suppress(ValidationError):
        return validate(value)
    return None


# Reasons come and go between versions, and an unknown one must not cost the whole history.
_UNLESS_UNKNOWN = WrapValidator(_or_none)


class Event(Model):
    """One line of a login's history."""

    at: float
    """When, in seconds since the epoch."""
    kind: EventKind
    """What happened."""
    verdict: Verdict | None = None
    """For a change of verdict, the new one."""
    reason: Annotated[Reason | None, _UNLESS_UNKNOWN] = None
    """That verdict's reason."""
    count: int = 1
    """Refreshes in a row are one event, or they would crowd out the rest."""
    came_back: bool = False
    """Whether the very login that had been judged dead works again."""
    account: str | None = None
    """For a login, whose it is, where the provider says."""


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
    drew_500: bool = False


class Ownership(Model):
    """The last account that a provider revealed. It outlives a logout."""

    server: str  # Its origin, since the name may later go to another server.
    account: Account
    taken_from: Account | None = None
    since: float


class News(Model):
    """A verdict that keepalive announces, with whatever makes the same verdict news again."""

    verdict: Verdict = Verdict.TOKEN_OK
    finding: str | None = None
    logged_in_at: float | None = None  # A new login may have died between two passes.
    lacks_link: bool = False  # An outage prevented one, so it is still owed.
    taken_over_at: float | None = None  # When another account's login took the last one's place.


class Journal(Record):
    events: tuple[Event, ...] = ()
    last: Annotated[Check | None, _UNLESS_UNKNOWN] = None
    last_success_at: float | None = None
    habits: Habits = Habits.model_construct()
    key_variable: str | None = None
    setback: Setback | None = None
    trial: Trial | None = None
    ownership: Ownership | None = None
    outlived: str | None = None  # The identity of a login of ours whose files now hold another.
    refused_client: str | None = None  # The digest of one that a login was refused for.
    # The server's origin, where --allow-http was given for a key or a login that is not ours.
    plain_http_at: str | None = None
    lineage: Lineage = Lineage.model_construct()
    # The verdict that a login is dead, and the pause until the next check of one that fails.
    dead: Annotated[Check | None, _UNLESS_UNKNOWN] = None
    failures: int = 0
    paused_at: float = 0
    retry_at: float = 0
    is_pause_asked_for: bool = False  # By a Retry-After.
    # What keepalive remembers between passes.
    kept_alive_at: float | None = None
    pass_gaps: tuple[float, ...] = ()
    told: dict[Audience, News] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, document: Any) -> Any:
        return migrations.of_journal(document)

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

    def death_of(self, login: Login) -> Check | None:
        """The verdict that a login is dead, if it was given on this very one."""
        return self.dead if self.dead and self.dead.fingerprint == login.fingerprint else None

    def allows_http(self, login: Login, url: str | None) -> bool:
        own = login.url if login.options.allow_http else None
        return any(urls.same_origin(each or "", url or "") for each in (own, self.plain_http_at))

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

    def seeing(self, login: Login, held_in: HomeDir | None) -> "Journal":
        """`held_in` is the home, unless the login is a copy."""
        lineage = self.lineage.seeing(login)
        return self.but(lineage=lineage.held_in(held_in) if held_in and login.tokens else lineage)

    def has_outlived(self, login: Login) -> bool:
        """Whether new tokens have come after its grant ended, as from the agent's own login."""
        is_reborn = self.dead and self.dead.is_spent and not self.death_of(login)
        return bool(is_reborn) or self.outlived == login.identity

    def naming_login(self, label: str) -> "Journal":
        """The latest login turns out to be this account's."""
        at = self.logged_in_at
        return self.but(
            events=tuple(e.but(account=label) if e.at == at else e for e in self.events)
        )

    def account_at(self, url: str) -> Account | None:
        known = self.ownership
        return known.account if known and urls.same_origin(known.server, url) else None

    def owned_by(self, account: Account | None, url: str) -> "Journal":
        last = self.account_at(url)
        if account is None:
            return self
        if self.ownership and last and last.is_same(account):
            return self.but(ownership=self.ownership.but(account=account))
        now = clock.now()
        taken = Ownership(server=urls.root(url), account=account, taken_from=last, since=now)
        return self.but(ownership=taken)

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
            refused_client=None,
            outlived=None,
            plain_http_at=None,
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
