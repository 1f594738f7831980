"""Writes a check into the server's history."""

from contextlib import suppress

from .. import clock
from ..codes import Reason, Trait, Verdict
from ..errors import McpOAuthError
from ..home.server import Server
from ..store.health import Checkup, PastCheck
from ..store.home_dir import HomeDir
from ..store.journal import Journal
from ..store.pending import Cause
from .evidence import Evidence
from .mode import Mode
from .rules import Ruling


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
        return journal.after_check(_checkup(mode, evidence, ruling))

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


def _checkup(mode: Mode, evidence: Evidence, ruling: Ruling) -> Checkup:
    is_saved = evidence.has_written or mode.is_new_login
    is_accepted = evidence.latest is not None and evidence.latest.accepted
    errors = (part.error for part in (evidence.renewal, evidence.latest) if part and part.error)
    outcome = PastCheck(
        at=clock.now(),
        verdict=ruling.verdict,
        reason=ruling.reason,
        summary=ruling.summary,
        fingerprint=evidence.after.fingerprint,
        missing_scope=evidence.missing_scope,
        is_unsaved_fix=ruling.verdict is Verdict.REFRESH_FIXED and not is_saved,
        refresh_failed=evidence.refresh_failed,
        is_spent=ruling.reason is Reason.GRANT_REFUSED and not is_accepted,
    )
    return Checkup(
        outcome,
        before=evidence.before,
        after=evidence.after,
        was_renewed=evidence.renewed is not None,
        can_die=not (evidence.disk.uses_key or evidence.after.options.is_unattended),
        retry_after=max((error.retry_after or 0 for error in errors), default=0),
        is_unasked=mode.is_scheduled,
        is_of_a_pass=mode.is_keepalive,
    )
