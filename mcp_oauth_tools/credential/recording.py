"""Writes a check into the server's history."""

from contextlib import suppress
from typing import TYPE_CHECKING

from .. import clock
from ..codes import Reason, Trait, Verdict
from ..errors import McpOAuthError
from ..home.server import Server
from ..store.home_dir import HomeDir
from ..store.journal import Check, Journal
from . import pauses
from .evidence import Evidence
from .mode import Mode
from .rules import Ruling

if TYPE_CHECKING:
    from ..store.pending import Cause


def record(server: Server, mode: Mode, evidence: Evidence, ruling: Ruling) -> Journal:
    """Returns the history as it then stands."""
    is_of_an_earlier_login = evidence.before.identity != evidence.after.identity
    if ruling.reason is Reason.REFRESH_SKIPPED:
        _withdraw_links(server, evidence, works=False)
    if ruling.reason.has(Trait.UNRECORDED) or is_of_an_earlier_login:
        return evidence.disk.journal

    def change(journal: Journal) -> Journal:
        journal = _with_actions(journal, server.home, evidence)
        if mode.is_keepalive:
            journal = journal.noting_pass(evidence.disk.now)
        if mode.mcp_url or mode.token_endpoint:
            return journal
        journal = _with_account(journal, server, evidence)
        journal = journal.but(trial=evidence.trial or journal.trial)
        return _with_pause(
            _with_verdict(journal, mode, evidence, ruling), journal, mode, evidence, ruling
        )

    journal = server.store.journal.note(change) or evidence.disk.journal
    if not (mode.mcp_url or mode.token_endpoint):
        _withdraw_links(server, evidence, ruling.verdict.is_good and not journal.dead)
    return journal


def _withdraw_links(server: Server, evidence: Evidence, works: bool) -> None:
    """An alert stays in its chat, where its link could be opened long after the need."""
    login = evidence.after

    def is_over(cause: "Cause") -> bool:
        # Hermes may register a client over a refused one, which is no new login.
        is_replaced = cause.login not in (None, login.identity) and not login.client_is_foreign
        has_recovered = works and cause.shows_in_a_check
        return evidence.disk.uses_key or bool(login.tokens and (is_replaced or has_recovered))

    with suppress(McpOAuthError):
        if server.store.has_links:
            server.store.pending.withdraw(is_over)


def _with_actions(journal: Journal, home: HomeDir, evidence: Evidence) -> Journal:
    held_in = None if evidence.disk.copies.holder else home
    journal = journal.seeing(evidence.before, held_in).seeing(evidence.after, held_in)
    is_restored = any(each.restores_refresh_token for each in evidence.repairs)
    return journal.noting("restore") if is_restored else journal


def _with_account(journal: Journal, server: Server, evidence: Evidence) -> Journal:
    """A JWT also tells of a login that the agent has made by itself."""
    account, url = evidence.account, evidence.url
    if evidence.before.tokens and evidence.disk.journal.has_outlived(evidence.before):
        journal = journal.but(outlived=evidence.before.identity)
    if account is None or url is None:
        return journal
    if (last := journal.account_at(url)) and not last.is_same(account):
        journal = journal.noting("login", account=account.label(server.redactor))
    return journal.owned_by(account, url)


def _with_verdict(journal: Journal, mode: Mode, evidence: Evidence, ruling: Ruling) -> Journal:
    check = Check(
        at=clock.now(),
        verdict=ruling.verdict,
        reason=ruling.reason,
        summary=ruling.summary,
        fingerprint=evidence.after.fingerprint,
        missing_scope=evidence.missing_scope,
        is_unsaved_fix=ruling.verdict is Verdict.REFRESH_FIXED
        and not (evidence.has_written or mode.has_just_stored),
        refresh_failed=evidence.refresh_failed,
        is_spent=ruling.reason is Reason.GRANT_REFUSED
        and not (evidence.latest and evidence.latest.accepted),
    )
    dead = _still_dead(journal, evidence)
    if ruling.verdict.is_good:
        journal = journal.but(last_success_at=check.at)
        if dead and dead.reason.has(Trait.REFUSED_REFRESH):
            return journal
        dead = None
    # A key or an unattended grant is asked about in every pass, since that spends nothing.
    elif ruling.verdict.is_dead and not (
        evidence.disk.uses_key or evidence.after.options.is_unattended
    ):
        dead = check
    verdict = Verdict.TOKEN_OK if ruling.verdict.is_good else check.verdict
    standing = next(
        (e for e in reversed(journal.events) if e.kind not in ("refresh", "restore")), None
    )
    is_blip = verdict == Verdict.INCONCLUSIVE and not (
        journal.last and journal.last.verdict == verdict
    )
    if not is_blip and (standing is None or standing.verdict != verdict):
        came_back = ruling.verdict.is_good and journal.death_of(evidence.before) is not None
        journal = journal.noting(
            "verdict", verdict=verdict, reason=ruling.reason, came_back=came_back
        )
    return journal.but(last=check, dead=dead)


def _still_dead(journal: Journal, evidence: Evidence) -> Check | None:
    """The earlier verdict, if what this check did leaves it standing."""
    if not evidence.renewed:
        return journal.death_of(evidence.after)
    dead = journal.death_of(evidence.before)
    if dead and dead.verdict == Verdict.SESSION_REVOKED:  # A revoked session refreshes too.
        return dead.but(fingerprint=evidence.after.fingerprint)
    return None


def _with_pause(
    journal: Journal, before: Journal, mode: Mode, evidence: Evidence, ruling: Ruling
) -> Journal:
    """A check that someone asked for can begin or end a pause, and does not lengthen one."""
    failed = (evidence.renewal, evidence.latest)
    asked = max((part.error.retry_after or 0 for part in failed if part and part.error), default=0)
    if journal.dead and not before.death_of(evidence.before):
        return pauses.after_failure(pauses.lifted(journal), asked)
    if journal.dead:
        return pauses.after_failure(journal, asked) if mode.is_scheduled else journal
    is_failing = ruling.verdict is Verdict.INCONCLUSIVE or evidence.refresh_failed
    if before.dead or not is_failing:
        journal = pauses.lifted(journal)
    return pauses.after_failure(journal, asked) if is_failing and mode.is_keepalive else journal
