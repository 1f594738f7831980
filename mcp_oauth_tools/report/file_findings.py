"""Findings about the stored files and the client, whichever agent reads them."""

from collections.abc import Iterator

from .. import clock
from ..codes import Notice, Severity
from ..credential.evidence import Evidence
from ..home.home import Wording
from ..home.server import Server
from ..results import MEND, Finding
from ..store.login import Flaw


def of_files(server: Server, evidence: Evidence) -> Iterator[Finding]:
    login, mend, log_in = (
        evidence.after,
        server.command("diagnose", "--write"),
        server.command("login"),
    )
    if error := evidence.repair_error:
        yield Finding.of(Notice.MEND_FAILED, f"A repair failed: {error.message}", error.remedy)
    if evidence.disk.is_mid_write:
        message = "A write to this login is under way, or was cut short."
        yield Finding.of(Notice.WRITE_UNFINISHED, message, MEND, mend)
    if evidence.disk.is_leftover:
        yield leftovers(server)
    if login.tokens is None or evidence.disk.uses_key:
        return
    for flaw in login.flaws:
        if finding := _of_flaw(flaw, server.words, mend):
            yield finding

    remedy, command = (MEND, mend) if login.plan else ("Log in again.", log_in)
    configured = server.entry and server.entry.client_id
    if login.client is None and not configured:
        message = "The client file is missing or corrupt, so the token cannot be refreshed."
        yield Finding.of(Notice.CLIENT_MISSING, message, remedy, command)
    elif login.client_is_foreign and not configured:
        message = "The client file holds another client than the one that the token was issued to."
        yield Finding.of(Notice.CLIENT_MISMATCH, message, remedy, command)
    if not login.refresh_token and not login.options.is_unattended:
        yield _no_refresh_token(evidence, login.tokens.expires_at)
    if login.dpop_key and login.tokens.token_type != "DPoP":
        message = "The provider ignored DPoP, so the token is not bound to a key."
        remedy = "Ask the provider why. If the server does not require DPoP, log in with --no-dpop."
        yield Finding.of(Notice.DPOP_IGNORED, message, remedy)
    secret_expiry = login.client and login.client.client_secret_expires_at
    if secret_expiry and secret_expiry < evidence.disk.now + 7 * clock.DAY:
        tense = "has expired" if secret_expiry < evidence.disk.now else "expires within a week"
        message = f"The client's secret {tense}, and refreshing ends with it."
        yield Finding.of(Notice.CLIENT_SECRET_EXPIRING, message, "Log in again.", log_in)


def leftovers(server: Server) -> Finding:
    return Finding.of(
        Notice.LEFTOVERS,
        f"The server was removed from {server.words.name}, but its grant was not revoked and may "
        "be alive.",
        "Log out, which revokes it with what we still hold and deletes that.",
        server.command("logout"),
        needs_person=True,
    )


def _of_flaw(flaw: Flaw, words: Wording, mend: str) -> Finding | None:
    if flaw.kind == "foreign_owner":
        message = (
            f"The {words.process}'s user cannot use {flaw.path}, so to {words.name} it is absent."
        )
        return Finding.of(Notice.UNREADABLE_BY_GATEWAY, message, f"As root: {MEND}", mend)
    if flaw.kind == "loose":
        message = f"{flaw.path} has mode {flaw.detail}, so other users can reach it."
        return Finding.of(Notice.LOOSE_MODE, message, MEND, mend)
    if flaw.kind == "corrupt" and flaw.part is None:
        message = f"{flaw.path} is corrupt, so this login's options are forgotten."
        return Finding.of(Notice.STATE_CORRUPT, message, "Give them again at the next login.")
    return None


def _no_refresh_token(evidence: Evidence, expires_at: float | None) -> Finding:
    severity: Severity = "warning"
    if expires_at is None:
        severity, fate = "info", "The token states no expiry, and lasts until the provider ends it."
    elif expires_at > evidence.disk.now:
        fate = f"This login ends for good in {clock.span(expires_at - evidence.disk.now)}."
    else:
        fate = "This login cannot be renewed."
    return Finding.of(
        Notice.NO_REFRESH_TOKEN,
        f"NO REFRESH TOKEN. {fate}",
        "If the provider has a scope or a parameter for lasting access, log in with --add-scope "
        "SCOPE or --param KEY=VALUE. Otherwise an API key lasts longer: `mcp-oauth use-key NAME`.",
        severity=severity,
    )
