"""From evidence to a reason, and so to a verdict. These are pure functions."""

from typing import NamedTuple

from .. import clock
from ..codes import Failure, Reason, Trait, Verdict
from ..errors import McpOAuthError
from ..home.server import Server
from ..mcp.outcome import Probe
from ..store.journal import Journal
from .evidence import Evidence, Mode, OnDisk, Renewal


class Ruling(NamedTuple):
    reason: Reason
    summary: str
    remedy: str = ""

    @property
    def verdict(self) -> Verdict:
        return self.reason.verdict


class Check(NamedTuple):
    """One look at one login, once it is judged. A report is made from it."""

    server: Server
    mode: Mode
    evidence: Evidence
    ruling: Ruling
    journal: Journal  # With this check in it, if it was recorded.

    @property
    def summary(self) -> str:
        """The ruling in words, with how long a dead login lasted."""
        death = next(reversed(self.journal.deaths), None)
        is_its_own = death and death.at >= (self.journal.logged_in_at or 0)
        if not (self.ruling.verdict.is_dead and death and death.lasted and is_its_own):
            return self.ruling.summary
        return f"{self.ruling.summary} The login lasted {clock.span(death.lasted)}."


def rule(evidence: Evidence, mode: Mode) -> Ruling:
    if evidence.obstacle:
        return _from_error(evidence.obstacle)
    if evidence.disk.uses_key and evidence.stored:
        return _on_key(evidence, evidence.stored)
    if evidence.before.tokens is None:
        return _without_token(evidence)
    if issuer := evidence.published_issuer:
        return Ruling(Reason.ISSUER_CHANGED, f"The server has moved to another issuer, {issuer}.")
    if evidence.renewal:
        return _after_renewal(evidence, evidence.renewal)
    assert evidence.stored is not None
    if evidence.stored.rejected and mode.is_new_login:
        return _rejected_when_new(evidence)
    return _on_stored_token(evidence, evidence.stored)


def known_reason(server: Server, disk: OnDisk) -> tuple[Reason | None, float | None]:
    """Give the reason that the files alone show, and when a check gave it."""
    login, entry, last = disk.login, server.entry, disk.journal.last
    if disk.error:
        return _reason_of(disk.error), None
    if login.corrupt_token_file and not disk.uses_key:
        return Reason.FILE_CORRUPT, None
    if disk.lacks_login:
        return (
            Reason.CONFIG_INVALID if server.home.config_error and not entry else Reason.NO_TOKEN,
            None,
        )
    if last is None:
        return None, None
    # Hermes' own refreshes change the files of a good login. A bad one that changed is unknown.
    was_bad = (
        last.is_unsaved_fix or last.verdict.needs_login or last.verdict is Verdict.SETUP_BROKEN
    )
    is_stale = was_bad and last.fingerprint != login.fingerprint
    return (None, None) if is_stale else (last.reason, last.at)


def _on_key(evidence: Evidence, probe: Probe) -> Ruling:
    if probe.has(Trait.TURNED_AWAY):
        return Ruling(Reason.KEY_REJECTED, f"The server rejects the API key: {probe.detail}")
    if probe.error:
        return _from_probe(evidence, probe.error)
    if evidence.is_unproven:
        return Ruling(
            Reason.UNPROVEN, "The server does not check the API key here, so it may be wrong."
        )
    return Ruling(Reason.KEY_ACCEPTED, "The server accepts the API key.")


def _without_token(evidence: Evidence) -> Ruling:
    probe = evidence.stored
    if probe and probe.accepted:
        return Ruling(Reason.NO_LOGIN_NEEDED, "The server answers without a login.")
    if probe and probe.error and not probe.has(Trait.TURNED_AWAY):
        return _from_probe(evidence, probe.error)
    return Ruling(Reason.NO_TOKEN, "No token is stored.")


def _on_stored_token(evidence: Evidence, probe: Probe) -> Ruling:
    if probe.error and not probe.rejected:
        return _from_probe(evidence, probe.error)
    if probe.rejected or (evidence.disk.is_expired and not _is_proven(evidence)):
        state = "is rejected" if probe.rejected else "has expired"
        return Ruling(
            Reason.REFRESH_SKIPPED, f"The stored token {state}, and no refresh was tried."
        )
    return _accepted(evidence)


def _after_renewal(evidence: Evidence, renewal: Renewal) -> Ruling:
    stored, renewed = evidence.stored, evidence.renewed
    if renewal.error:
        failure = _from_error(renewal.error)
        works = (
            stored and stored.accepted and (not evidence.disk.is_expired or _is_proven(evidence))
        )
        is_over = not works and (evidence.disk.is_expired or (stored and stored.rejected))
        if failure.reason is Reason.REFUSAL_REPEATS and not is_over:
            failure = Ruling(Reason.PROVIDER_REFUSED, failure.summary)
        if works and (
            failure.verdict is Verdict.INCONCLUSIVE or failure.reason is Reason.LOGIN_COPIED
        ):
            return _accepted(evidence)
        if (
            stored
            and stored.error
            and stored.code in (Reason.WRONG_URL, Failure.NOT_MCP)
            and not failure.verdict.is_dead
        ):
            return _from_probe(evidence, stored.error)  # The refresh named that URL too.
        if failure.reason is Reason.NO_REFRESH_TOKEN and stored and stored.rejected:
            return _rejected_when_new(evidence) if _was_never_good(evidence) else failure
        return failure
    assert renewed is not None
    if renewed.rejected:
        if _was_never_good(evidence):
            return _rejected_when_new(evidence)
        return Ruling(
            Reason.NEW_TOKEN_REJECTED, "Refreshing works, but the server rejects the new token."
        )
    if renewed.error:
        return _from_probe(evidence, renewed.error)
    if renewal.adopted:
        return Ruling(
            Reason.REFRESHED_ELSEWHERE, "Another process has just refreshed the token. It works."
        )
    if evidence.disk.is_expired:
        return Ruling(Reason.TOKEN_EXPIRED, "The stored token had expired. A refreshed one works.")
    if stored and stored.rejected:
        return Ruling(
            Reason.TOKEN_REJECTED, "The stored token was rejected. A refreshed one works."
        )
    return Ruling(
        Reason.TOKEN_EXPIRING, "The stored token was about to expire. A refreshed one works."
    )


def _accepted(evidence: Evidence) -> Ruling:
    if evidence.is_unproven:
        return Ruling(
            Reason.UNPROVEN, "The token has not expired, but the server does not check it here."
        )
    return Ruling(Reason.ACCEPTED, "The server accepts the stored token.")


def _is_proven(evidence: Evidence) -> bool:
    is_closed = evidence.anonymous is not None and evidence.anonymous.rejected
    return is_closed and not evidence.is_unproven


def _was_never_good(evidence: Evidence) -> bool:
    """Say whether this login was turned away from the start, so that another would be too."""
    if evidence.disk.has_worked:
        return False
    since = evidence.disk.journal.logged_in_at or evidence.disk.now
    reasons = {event.reason for event in evidence.disk.journal.events if event.at >= since}
    return bool(evidence.foreign_audience) or Reason.REJECTED_AFTER_LOGIN in reasons


def _rejected_when_new(evidence: Evidence) -> Ruling:
    if evidence.foreign_audience:
        return Ruling(
            Reason.FOREIGN_AUDIENCE,
            "The server rejects the token, which was issued for another audience.",
            "The provider ignores the resource parameter. Repeat the login with --param "
            "audience=API_ID added, for the server's API identifier, as Auth0 needs.",
        )
    return Ruling(
        Reason.REJECTED_AFTER_LOGIN,
        "The server rejects a token that its provider has only just issued.",
        "The same login again would not help. Check the server's URL, the --scope, and any "
        "--param that the provider's documentation asks for.",
    )


def _from_probe(evidence: Evidence, error: McpOAuthError) -> Ruling:
    if error.code is Failure.NOT_MCP:
        # At an address that has worked, a web page is more likely maintenance than a typo.
        plan = evidence.before.plan
        if plan and plan.url == evidence.url:
            return Ruling(Reason.UNEXPECTED_REPLY, error.message)
        return Ruling(Reason.WRONG_URL, error.message, error.remedy)
    return _from_error(error)


def _from_error(error: McpOAuthError) -> Ruling:
    reason = _reason_of(error)
    return Ruling(reason, error.message, "" if reason.verdict.is_dead else error.remedy)


def _reason_of(error: McpOAuthError) -> Reason:
    if isinstance(error.code, Reason):
        return error.code
    # A check meets no other failure, unless by a fault of ours.
    return Reason.PROVIDER_REFUSED if error.code.has(Trait.OAUTH_REFUSAL) else Reason.INTERNAL_ERROR
