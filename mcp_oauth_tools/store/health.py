"""A login's health: its history, its deaths, the setbacks of its refreshes, and its pauses.

Only this module changes these fields. They are on the disk, so all processes keep one schedule.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import ValidationError, WrapValidator

from .. import clock
from ..codes import Reason, Trait, Verdict
from ..errors import McpOAuthError
from ..files.record import Record, RecordFile
from ..models import Model, digest
from .login import Login

_FIRST_PAUSE = clock.MINUTE
_LONGEST_AFTER_AN_OUTAGE = 30 * clock.MINUTE
_LONGEST_PAUSE = clock.DAY
_REFUSALS_THAT_MEAN_IT = 3
_LOSSES = {
    Reason.REFRESH_CUT_SHORT: "Our refresh was cut short before its result was saved",
    Reason.REPLY_LOST: "The reply to our refresh was lost on its way",
}
_MAX_EVENTS = 200

_Health = TypeVar("_Health", bound="Health")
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


class PastCheck(Model):
    """What a check concluded."""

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


class Death(NamedTuple):
    """The end of a login that its provider revoked."""

    at: float
    lasted: float | None  # None where the login was already dead when first seen.


class Checkup(NamedTuple):
    """A check, with all about it that bears on the login's health."""

    outcome: PastCheck
    before: Login
    after: Login
    was_renewed: bool
    can_die: bool  # A key or an unattended grant is asked about in every pass, which costs nothing.
    retry_after: float
    is_unasked: bool  # A check that someone asked for can begin or end a pause, and no more.
    is_of_a_pass: bool


class Health(Record):
    """How a login has fared. Each method that tells of a change gives the health after it."""

    events: tuple[Event, ...] = ()
    last: Annotated[PastCheck | None, _UNLESS_UNKNOWN] = None
    last_success_at: float | None = None
    setback: Setback | None = None
    dead: Annotated[PastCheck | None, _UNLESS_UNKNOWN] = None
    # The pause until the next check of a login that fails.
    failures: int = 0
    paused_at: float = 0
    retry_at: float = 0
    is_pause_asked_for: bool = False  # By a Retry-After.

    # Its history.

    @property
    def logged_in_at(self) -> float | None:
        return next((e.at for e in reversed(self.events) if e.kind in ("login", "key")), None)

    @property
    def missing_scope(self) -> str | None:
        """The scope that the server asked for at the last check."""
        return self.last.missing_scope if self.last else None

    @property
    def has_refreshed(self) -> bool:
        """Whether we have refreshed since the last login."""
        kinds = [event.kind for event in self.events if event.kind in ("login", "refresh")]
        return kinds[-1:] == ["refresh"]

    @property
    def is_logged_out(self) -> bool:
        """Whether the user ended the login, and none has worked since."""
        return any(e.kind == "logout" and e.at > (self.last_success_at or 0) for e in self.events)

    def death_of(self, login: Login) -> PastCheck | None:
        """Give the verdict that a login is dead, if it was given on this very one."""
        return self.dead if self.dead and self.dead.fingerprint == login.fingerprint else None

    def noting(self, kind: EventKind, **details: Any) -> Self:
        events, count = self.events, 1
        if kind == "refresh" and events and events[-1].kind == "refresh":
            events, count = events[:-1], events[-1].count + 1
        event = Event(at=clock.now(), kind=kind, count=count, **details)
        return self.but(events=(*events, event)[-_MAX_EVENTS:])

    def naming_login(self, label: str) -> Self:
        """Note that the latest login turns out to be this account's."""
        at = self.logged_in_at
        return self.but(
            events=tuple(e.but(account=label) if e.at == at else e for e in self.events)
        )

    def starting_over(self, kind: EventKind) -> Self:
        """Note a new login, key or logout, after which nothing known of the last one holds."""
        # A success that a wrong clock dated later than this would count for the next login.
        success = self.last_success_at and min(self.last_success_at, clock.now() - 1)
        return self.noting(kind).but(
            last_success_at=success, last=None, dead=None, failures=0, retry_at=0, setback=None
        )

    # Its deaths.

    @property
    def deaths(self) -> list[Death]:
        """One for each login that the provider ended."""
        found: list[Death] = []
        born: float | None = None
        is_dead = False
        for event in self.events:
            is_good = event.verdict and event.verdict.is_good
            if event.came_back and is_dead:
                found.pop()
                is_dead = False
            elif event.kind in ("login", "key", "logout") or (is_good and is_dead):
                born, is_dead = event.at, False
            elif event.reason and event.reason.has(Trait.REVOCATION) and not is_dead:
                found.append(Death(event.at, None if born is None else event.at - born))
                is_dead = True
        return found

    def after_check(self, checkup: Checkup) -> Self:
        health = self._with_verdict(checkup)
        if health.dead and not self.death_of(checkup.before):
            return health._unpaused()._after_failure(checkup.retry_after)
        if health.dead:
            return health._after_failure(checkup.retry_after) if checkup.is_unasked else health
        outcome = checkup.outcome
        is_failing = outcome.verdict is Verdict.INCONCLUSIVE or outcome.refresh_failed
        if self.dead or not is_failing:
            health = health._unpaused()
        if is_failing and checkup.is_of_a_pass:
            return health._after_failure(checkup.retry_after)
        return health

    def revived(self) -> Self:
        """Forget its death, since other files have taken the place of the dead ones."""
        return self._unpaused().but(dead=None)

    def _with_verdict(self, checkup: Checkup) -> Self:
        health, outcome, dead = self, checkup.outcome, self._still_dead(checkup)
        is_good = outcome.verdict.is_good
        if is_good:
            health = health.but(last_success_at=outcome.at)
            if dead and dead.reason.has(Trait.REFUSED_REFRESH):
                return health
            dead = None
        elif outcome.verdict.is_dead and checkup.can_die:
            dead = outcome
        verdict = Verdict.TOKEN_OK if is_good else outcome.verdict
        told = (each for each in reversed(self.events) if each.kind not in ("refresh", "restore"))
        standing = next(told, None)
        is_repeated = self.last is not None and self.last.verdict is verdict
        is_blip = verdict is Verdict.INCONCLUSIVE and not is_repeated
        if not is_blip and (standing is None or standing.verdict != verdict):
            came_back = is_good and self.death_of(checkup.before) is not None
            health = health.noting(
                "verdict", verdict=verdict, reason=outcome.reason, came_back=came_back
            )
        return health.but(last=outcome, dead=dead)

    def _still_dead(self, checkup: Checkup) -> PastCheck | None:
        """Give the earlier verdict, if what this check did leaves it standing."""
        if not checkup.was_renewed:
            return self.death_of(checkup.after)
        dead = self.death_of(checkup.before)
        if dead and dead.verdict is Verdict.SESSION_REVOKED:  # A revoked session refreshes too.
            return dead.but(fingerprint=checkup.after.fingerprint)
        return None

    # The setbacks of its refresh token, which give a later refusal its true cause.

    def after_refresh(self) -> Self:
        return self.noting("refresh").but(setback=None)

    def after_cut_short(self, sent: str | None) -> Self:
        return self.but(setback=self._setback_of(sent).but(loss=Reason.REFRESH_CUT_SHORT))

    def after_failed_refresh(self, sent: str | None, error: McpOAuthError) -> Self:
        setback = self._setback_of(sent)
        if error.unanswered:
            setback = setback.but(loss=setback.loss or Reason.REPLY_LOST)
        if _is_vague(error):
            setback = setback.but(refusals=setback.refusals + 1)
        return self.but(setback=setback)

    def true_cause(self, sent: str | None, error: McpOAuthError) -> McpOAuthError:
        """Give the error of a refresh, as the earlier setbacks of its token explain it."""
        setback = self._setback_of(sent)
        keeps_repeating = _is_vague(error) and setback.refusals >= _REFUSALS_THAT_MEAN_IT
        if setback.loss and (keeps_repeating or error.code is Reason.GRANT_REFUSED):
            message = f"{_LOSSES[setback.loss]}, so we still have the old token. {error.message}"
            return replace(error, code=setback.loss, message=message)
        if keeps_repeating:
            message = f"{error.message} It has refused this refresh token {setback.refusals} times."
            return replace(error, code=Reason.REFUSAL_REPEATS, message=message)
        return error

    def _setback_of(self, refresh_token: str | None) -> Setback:
        fresh = Setback(token=digest(refresh_token))
        return self.setback if self.setback and self.setback.token == fresh.token else fresh

    # Its pauses.

    def _after_failure(self, retry_after: float) -> Self:
        return self._paused(retry_after).but(failures=self.failures + 1)

    def _paused(self, retry_after: float = 0) -> Self:
        longest = _LONGEST_PAUSE if self.dead else _LONGEST_AFTER_AN_OUTAGE
        doubled = _FIRST_PAUSE * 2 ** min(self.failures, 20)
        pause, now = max(min(doubled, longest), min(retry_after, _LONGEST_PAUSE)), clock.now()
        return self.but(paused_at=now, retry_at=now + pause, is_pause_asked_for=retry_after > 0)

    def _unpaused(self) -> Self:
        return self.but(failures=0, retry_at=0, paused_at=0, is_pause_asked_for=False)

    def _standing(self, login: Login, lead: float) -> PastCheck | None:
        check, now = self.dead or self.last, clock.now()
        if not check or check.fingerprint != login.fingerprint:
            return None
        # A pause that begins in the future was made under a wrong clock.
        since = self.paused_at or check.at
        if not since <= now < self.retry_at:
            return None
        # Cloudflare refuses an early refresh and takes a late one. A revoked session's token is new
        # at every check and has never worked, so its expiry is no occasion.
        expiry = login.tokens.expires_at if login.tokens else None
        has_had_it = expiry and (self.dead or check.refresh_failed) and since >= expiry - lead
        is_last_chance = expiry and expiry - lead <= now and not has_had_it
        may_ask = not self.is_pause_asked_for and check.verdict != Verdict.SESSION_REVOKED
        return None if is_last_chance and may_ask else check


def standing_verdict(
    file: RecordFile[_Health], health: _Health, login: Login, lead: float
) -> PastCheck | None:
    """Give the verdict that holds during a pause. None means that it is the caller's turn to check.

    `lead` is how long it may be until the caller's next chance to refresh.
    """
    check = health._standing(login, lead)
    if check or not health.death_of(login):
        return check

    def take_turn(current: _Health) -> _Health:
        nonlocal check
        check = current._standing(login, lead)
        return current if check else current._paused()

    file.note(take_turn)
    return check


def note_acceptance(file: RecordFile[_Health], login: Login) -> None:
    """End the pause of a revoked session whose server has accepted one of its tokens after all."""
    health = file.load()
    if health.retry_at and health.dead and health.dead.verdict is Verdict.SESSION_REVOKED:
        file.note(lambda past: past._unpaused() if past.death_of(login) else past)


def is_setback(error: McpOAuthError) -> bool:
    return error.unanswered or _is_vague(error)


def _is_vague(error: McpOAuthError) -> bool:
    """Say whether it is a refusal that names no cause, as Metabase's of a dead grant is."""
    if error.code is Reason.PROVIDER_REFUSED and error.status == 200:
        return True
    is_unexplained = error.code in (Reason.PROVIDER_REFUSED, Reason.UNEXPECTED_REPLY)
    return is_unexplained and error.status in (400, 401)
