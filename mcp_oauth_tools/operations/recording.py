"""Writes a check into the server's history."""

from .. import clock
from ..diagnosis.advice import missing_scope
from ..diagnosis.evidence import Evidence
from ..diagnosis.rules import Ruling
from ..diagnosis.verdicts import DEAD, GOOD, Verdict
from ..hermes.journal import Check, Journal
from .gateway import Server
from .mend import RESTORED

_FIRST_BACKOFF = clock.MINUTE
_LONGEST_BACKOFF = 30 * clock.MINUTE
_LONGEST_RETRY_AFTER = clock.DAY

# These would put one server's verdict in another's history, or a verdict that is none.
_UNRECORDED = ("name_collision", "config_invalid", "refresh_skipped", "interrupted")


def record(server: Server, evidence: Evidence, ruling: Ruling) -> None:
    if ruling.reason in _UNRECORDED:
        return

    def change(journal: Journal) -> Journal:
        journal = _with_actions(journal, evidence)
        if evidence.url_was_named or evidence.named_token_endpoint:
            return journal
        return _with_backoff(_with_verdict(journal, evidence, ruling), evidence, ruling)

    evidence.journal = server.store.journal.note(change) or evidence.journal


def _with_actions(journal: Journal, evidence: Evidence) -> Journal:
    if RESTORED in evidence.mended:
        journal = journal.noting("restore")
    return journal.but(kept_alive_at=evidence.now) if evidence.is_keepalive else journal


def _with_verdict(journal: Journal, evidence: Evidence, ruling: Ruling) -> Journal:
    check = Check(
        at=clock.now(),
        verdict=ruling.verdict.value,
        reason=ruling.reason,
        summary=ruling.summary,
        fingerprint=evidence.after.fingerprint,
        missing_scope=missing_scope(evidence),
        is_unsaved_fix=ruling.verdict is Verdict.REFRESH_FIXED and not evidence.has_written,
    )
    dead = journal.dead if journal.dead and journal.dead.fingerprint == check.fingerprint else None
    if ruling.verdict in GOOD:
        journal = journal.but(last_success_at=check.at)
        # An access token outlives its grant for a while, and that is no recovery.
        if dead and dead.verdict == Verdict.REFRESH_DEAD and not evidence.renewed:
            return journal
        dead = None
    # A key or an unattended grant can recover with no change to the login's files.
    elif ruling.verdict in DEAD and not (evidence.uses_key or evidence.after.options.is_unattended):
        dead = check
    verdict = Verdict.TOKEN_OK.value if ruling.verdict in GOOD else check.verdict
    standing = next(
        (e for e in reversed(journal.events) if e.kind not in ("refresh", "restore")), None
    )
    is_blip = verdict == Verdict.INCONCLUSIVE and not (
        journal.last and journal.last.verdict == verdict
    )
    if not is_blip and (standing is None or standing.verdict != verdict):
        was_dead = bool(journal.dead and journal.dead.fingerprint == evidence.before.fingerprint)
        came_back = was_dead and ruling.verdict in GOOD
        journal = journal.noting(
            "verdict", verdict=verdict, reason=ruling.reason, came_back=came_back
        )
    return journal.but(last=check, dead=dead)


def _with_backoff(journal: Journal, evidence: Evidence, ruling: Ruling) -> Journal:
    failed = (evidence.renewal, evidence.latest)
    errors = [part.error for part in failed if part and part.error]
    refresh_failed = evidence.renewal is not None and evidence.renewal.error is not None
    if ruling.verdict is not Verdict.INCONCLUSIVE and not refresh_failed:
        return journal.but(failures=0, retry_at=0)
    if not evidence.is_keepalive:
        return journal
    backoff = min(_FIRST_BACKOFF * 2 ** min(journal.failures, 10), _LONGEST_BACKOFF)
    asked = min(max((error.retry_after or 0 for error in errors), default=0), _LONGEST_RETRY_AFTER)
    return journal.but(failures=journal.failures + 1, retry_at=clock.now() + max(backoff, asked))
