"""Findings about the stored files: what would keep Hermes from using a good login."""

from collections.abc import Iterator

from .. import clock
from ..agents.hermes.homes import Home
from ..codes import Notice, Severity
from ..errors import Finding
from ..store.login import Flaw
from .evidence import Evidence

_MEND = "Run the diagnosis with --write, which mends it."


def of_files(evidence: Evidence) -> Iterator[Finding]:
    login, home = evidence.after, evidence.home
    mend = home.command("diagnose", evidence.name, "--write")
    log_in = home.command("login", evidence.name)
    if error := evidence.mend_error:
        yield Finding.of(Notice.MEND_FAILED, f"A repair failed: {error.message}", error.remedy)
    if evidence.mid_write:
        message = "A write to this login is under way, or was cut short."
        yield Finding.of(Notice.WRITE_UNFINISHED, message, _MEND, mend)
    if evidence.is_leftover:
        yield leftovers(home, evidence.name)
    if login.tokens is None or evidence.uses_key:
        return
    # Behind the proxy only we read the files, and Hermes' strictness does not matter.
    direct = not login.options.needs_proxy and not (evidence.entry and evidence.entry.is_our_proxy)
    for flaw in login.flaws:
        if finding := _of_flaw(flaw, direct, mend):
            yield finding

    remedy, command = (_MEND, mend) if login.plan else ("Log in again.", log_in)
    configured = evidence.entry and evidence.entry.oauth("client_id")
    if login.client is None and not configured:
        message = "The client file is missing or corrupt, so the token cannot be refreshed."
        yield Finding.of(Notice.CLIENT_MISSING, message, remedy, command)
    elif login.client_is_foreign and not configured:
        message = "The client file holds another client than the one that the token was issued to."
        yield Finding.of(Notice.CLIENT_MISMATCH, message, remedy, command)
    if login.metadata_is_stale:
        message = "The metadata file names another provider or endpoint than this login's."
        remedy = f"{_MEND} Then restart the gateway, which wrote the old one back."
        yield Finding.of(Notice.METADATA_MISMATCH, message, remedy, mend)
    elif login.metadata is None and login.plan:
        message = "The metadata file is missing or corrupt, so Hermes may refresh at a guessed URL."
        yield Finding.of(Notice.METADATA_MISSING, message, _MEND, mend)

    if login.erased_refresh_token:
        message = "Hermes erased the refresh token, so the login will end at its next expiry."
        yield Finding.of(Notice.REFRESH_TOKEN_ERASED, message, _MEND, mend)
    elif not login.tokens.refresh_token and not login.options.is_unattended:
        yield _no_refresh_token(evidence, login.tokens.expires_at)
    if login.dpop_key and login.tokens.token_type != "DPoP":
        message = "The provider ignored --dpop, so the token is not bound to a key."
        yield Finding.of(Notice.DPOP_IGNORED, message, "Log in with --no-dpop, or ask them why.")
    secret_expiry = login.client and login.client.client_secret_expires_at
    if secret_expiry and secret_expiry < evidence.now + 7 * clock.DAY:
        tense = "has expired" if secret_expiry < evidence.now else "expires within a week"
        message = f"The client's secret {tense}, and refreshing ends with it."
        yield Finding.of(Notice.CLIENT_SECRET_EXPIRING, message, "Log in again.", log_in)


def leftovers(home: Home, name: str) -> Finding:
    return Finding.of(
        Notice.LEFTOVERS,
        "The server was removed from Hermes, but its grant was not revoked and may be alive.",
        "Log out, which revokes it with what we still hold and deletes that.",
        home.command("logout", name),
        needs_person=True,
    )


def _of_flaw(flaw: Flaw, direct: bool, mend: str) -> Finding | None:
    if flaw.kind == "foreign_owner":
        message = f"The gateway's user cannot use {flaw.path}, so to Hermes it is absent."
        return Finding.of(Notice.UNREADABLE_BY_GATEWAY, message, f"As root: {_MEND}", mend)
    if flaw.kind == "loose":
        message = f"{flaw.path} has mode {flaw.detail}, so other users can reach it."
        return Finding.of(Notice.LOOSE_MODE, message, _MEND, mend)
    if flaw.kind == "corrupt" and flaw.part is None:
        message = f"{flaw.path} is corrupt, so this login's options are forgotten."
        return Finding.of(Notice.STATE_CORRUPT, message, "Give them again at the next login.")
    if flaw.kind == "hermes_rejects" and direct:
        message = f"Hermes cannot use {flaw.path}: {flaw.detail}."
        return Finding.of(Notice.HERMES_REJECTS_FILE, message, _MEND, mend)
    return None


def _no_refresh_token(evidence: Evidence, expires_at: float | None) -> Finding:
    severity: Severity = "warning"
    if expires_at is None:
        severity, fate = "info", "The token states no expiry, and lasts until the provider ends it."
    elif expires_at > evidence.now:
        fate = f"This login ends for good in {clock.span(expires_at - evidence.now)}."
    else:
        fate = "This login cannot be renewed."
    return Finding.of(
        Notice.NO_REFRESH_TOKEN,
        f"NO REFRESH TOKEN. {fate}",
        "If the provider has a scope for lasting access, log in with --add-scope and that scope. "
        "Otherwise an API key lasts longer: `mcp-oauth use-key`.",
        severity=severity,
    )
