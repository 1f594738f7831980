"""From evidence to a reason, a verdict and its remedy. These are pure functions."""

from typing import NamedTuple

from .. import clock
from ..codes import Failure, Reason, Trait, Verdict
from ..errors import TRY_LATER, McpOAuthError, NextStep
from ..home.server import Server
from ..mcp.outcome import Probe
from ..store.journal import Journal
from .evidence import Evidence, Mode, OnDisk, Renewal

_NEW_SECRET = (
    "Check the client's id and --auth-method at the provider, and log in with its present secret "
    "on standard input."
)
_KEEP_THE_LOGIN = "Do not log in again: nothing shows that the login is at fault."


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
        is_hidden = server.home.config_error and not entry
        return Reason.CONFIG_INVALID if is_hidden else Reason.NO_TOKEN, None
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


def remedy_for(check: Check) -> NextStep:
    ruling = check.ruling
    if ruling.reason is Reason.REFRESH_SKIPPED:
        return NextStep("Diagnose with a refresh allowed.", diagnose_again(check, "--write"))
    if ruling.verdict is Verdict.INCONCLUSIVE:
        return NextStep(f"{ruling.remedy or TRY_LATER} {_KEEP_THE_LOGIN}", diagnose_again(check))
    if ruling.verdict is Verdict.SETUP_BROKEN:
        command = _log_in(check) if ruling.reason.has(Trait.MENDED_BY_LOGIN) else None
        return NextStep(ruling.remedy, command, ruling.reason.has(Trait.NEEDS_JUDGEMENT))
    if ruling.reason is Reason.KEY_REJECTED:
        message = "Make a new key at the provider, and give it to this command on standard input."
        return NextStep(message, check.server.command("use-key"), needs_person=True)
    return _new_login(check)


def new_secret_step(server: Server) -> NextStep:
    """Give the step for a client that was made by hand, and that the provider now refuses."""
    if server.entry and server.entry.client_secret:
        message = (
            "Check the client's id at the provider, put its present secret where "
            f"{server.words.config} has the old one, and log in."
        )
        return NextStep(message, server.command("login"), needs_person=True)
    return NextStep(
        _NEW_SECRET, server.command("login", "--client-secret-stdin"), needs_person=True
    )


def diagnose_again(check: Check, *more: str) -> str | None:
    given = {"--mcp-url": check.mode.mcp_url, "--token-endpoint": check.mode.token_endpoint}
    flags = [word for flag, url in given.items() if url for word in (flag, url)]
    return _if_showable(check.server, "diagnose", flags, more)


def _new_login(check: Check) -> NextStep:
    evidence, ruling = check.evidence, check.ruling
    if ruling.verdict is Verdict.SCOPE_MISSING:
        wanted = evidence.missing_scope
        if wanted and evidence.before.has_asked_for(wanted):
            message = (
                "This login already asked for that scope. Log in again only once the person knows "
                "that their account may have it, and will approve it."
            )
            return NextStep(message, _log_in(check), needs_person=True)
        if wanted:
            message = "Log in again with the missing scope added to the present ones."
            return NextStep(message, _log_in(check, "--add-scope", wanted))
        message = "The server does not name the scope. Look it up, and log in with --add-scope."
        return NextStep(message, needs_person=True)
    plan, entry = evidence.before.plan, check.server.entry
    is_given = (plan and plan.has_given_secret) or (entry and entry.client_secret)
    if ruling.reason is Reason.CLIENT_REFUSED and is_given:
        return new_secret_step(check.server)
    if evidence.before.options.is_unattended:
        message = "Check this client's secret, key or assertion at the provider, then log in again."
        return NextStep(message, _log_in(check), needs_person=True)
    messages = {
        Verdict.NOT_LOGGED_IN: "Log in.",
        Verdict.SESSION_REVOKED: "Log in again. Refreshing cannot help.",
        Verdict.REFRESH_DEAD: "Log in again, or move to an API key with `mcp-oauth use-key`.",
    }
    return NextStep(messages[ruling.verdict], _log_in(check))


def _log_in(check: Check, *more: str) -> str | None:
    server, evidence = check.server, check.evidence
    is_known = evidence.before.plan or server.entry_url
    url = [evidence.url] if evidence.url and not is_known else []
    return _if_showable(server, "login", url, more)


def _if_showable(server: Server, verb: str, urls: list[str], more: tuple[str, ...]) -> str | None:
    is_showable = all(map(server.redactor.is_showable, urls))
    return server.command(verb, *urls, *more) if is_showable else None
