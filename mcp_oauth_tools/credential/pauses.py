"""When a login that failed is checked again. Its history holds one schedule for all processes."""

from .. import clock
from ..codes import Verdict
from ..store.journal import Check, Journal
from ..store.login import Login
from ..store.store import Store

_FIRST = clock.MINUTE
_LONGEST_AFTER_AN_OUTAGE = 30 * clock.MINUTE
_LONGEST = clock.DAY


def standing_verdict(store: Store, journal: Journal, login: Login, lead: float) -> Check | None:
    """The verdict that holds for now. None means that it is the caller's turn to check.

    `lead` is how long it may be until the caller's next chance to refresh.
    """
    check = _standing(journal, login, lead)
    if check or not journal.death_of(login):
        return check

    def take_turn(current: Journal) -> Journal:
        nonlocal check
        check = _standing(current, login, lead)
        return current if check else _paused(current, current.failures + 1)

    store.journal.note(take_turn)
    return check


def after_failure(journal: Journal, retry_after: float = 0) -> Journal:
    failures = journal.failures + 1
    return _paused(journal, failures, retry_after).but(failures=failures)


def lifted(journal: Journal) -> Journal:
    return journal.but(failures=0, retry_at=0, paused_at=0, is_pause_asked_for=False)


def lift_for_a_session_that_is_back(store: Store, login: Login) -> None:
    """The server has accepted a token of this login, so a revoked session was its own fault."""
    journal = store.journal.load()
    if journal.retry_at and journal.dead and journal.dead.verdict == Verdict.SESSION_REVOKED:
        store.journal.note(lambda past: lifted(past) if past.death_of(login) else past)


def _paused(journal: Journal, failures: int, retry_after: float = 0) -> Journal:
    longest = _LONGEST if journal.dead else _LONGEST_AFTER_AN_OUTAGE
    pause = max(min(_FIRST * 2 ** min(failures - 1, 20), longest), min(retry_after, _LONGEST))
    now = clock.now()
    return journal.but(paused_at=now, retry_at=now + pause, is_pause_asked_for=retry_after > 0)


def _standing(journal: Journal, login: Login, lead: float) -> Check | None:
    check, now = journal.dead or journal.last, clock.now()
    if not check or check.fingerprint != login.fingerprint:
        return None
    # A pause that begins in the future was made under a wrong clock.
    since = journal.paused_at or check.at
    if not since <= now < journal.retry_at:
        return None
    # Cloudflare refuses an early refresh and takes a late one. A revoked session's token is new
    # at every check and has never worked, so its expiry is no occasion.
    expiry = login.tokens.expires_at if login.tokens else None
    has_had_it = expiry and (journal.dead or check.refresh_failed) and since >= expiry - lead
    is_last_chance = expiry and expiry - lead <= now and not has_had_it
    may_ask = not journal.is_pause_asked_for and check.verdict != Verdict.SESSION_REVOKED
    return None if is_last_chance and may_ask else check
