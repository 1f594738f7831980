"""All that a report finds beside the verdict: in the files, entries, answers and history."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from .. import clock, redact, urls
from ..codes import Notice, Reason, Severity, Trait, Verdict
from ..credential.evidence import Evidence, OnDisk, login_gone
from ..credential.rules import Check
from ..errors import MEND, Finding, McpOAuthError
from ..home.home import Situation, Wording
from ..home.server import Server
from ..machine.homes import command_to_share
from ..machine.uses import is_shared, listed, uses_of
from ..store.health import Death
from ..store.home_dir import HomeDir
from ..store.journal import Journal
from ..store.login import Flaw, Login
from ..store.records import Account
from .entries import of_entries

_TOLERATED_DRIFT = 60
_ACCOUNT_IS_NEWS_FOR = clock.DAY
_ENOUGH_FOR_A_PATTERN = 3
_REGULAR_WITHIN = 0.35
_SEVERITIES = ("error", "warning", "info")


class Occasion(NamedTuple):
    """What the command that wants a report knows beside the check."""

    found: Sequence[Finding] = ()
    has_stored: Literal["login", "key"] | None = None
    config_change: str | None = None  # In words, if it has added or changed the server's entry.
    ends_a_lapse: bool = False  # It has stored a credential where none worked.
    pass_interval: float | None = None  # Of keepalive, where that is known.


def findings_of(check: Check, occasion: Occasion) -> list[Finding]:
    server, evidence = check.server, check.evidence
    found = [*occasion.found, *_of_copies(server, evidence.disk), *_of_files(server, evidence)]
    if check.ruling.reason is not Reason.LOGIN_GONE:
        found += of_entries(server, evidence.after, evidence.url)
        found += of_renaming(server, evidence.after)
    seen = situation(server, evidence, check.journal)._replace(
        is_keepalive=check.mode.is_keepalive, pass_interval=occasion.pass_interval
    )
    found += [*server.home.findings(seen), *_of_server(check, occasion), *_of_history(check)]
    if check.ruling.verdict.is_dead:  # How long it would have lasted is of no interest now.
        found = [finding for finding in found if not finding.code.has(Trait.OF_LIFE_LEFT)]
    if any(finding.code is Notice.CONFIG_NOT_EDITED for finding in occasion.found):
        found = [finding for finding in found if not finding.code.has(Trait.MENDED_BY_EDIT)]
    return sorted(found, key=lambda finding: _SEVERITIES.index(finding.severity))


def situation(server: Server, evidence: Evidence, journal: Journal) -> Situation:
    renewal = evidence.renewal
    return Situation(
        name=server.name,
        entry=server.entry,
        login=evidence.after,
        journal=journal,
        redactor=server.redactor,
        now=evidence.disk.now,
        uses_key=evidence.disk.uses_key,
        url=evidence.url,
        dialect=evidence.dialect,
        resource=evidence.after.resource or (renewal.resource if renewal else None),
        is_shared=is_shared(server),
    )


def with_stranded_agents(server: Server, disk: OnDisk) -> OnDisk:
    """Add the error for a name that nothing has but other agents' entries."""
    if disk.error or server.entry or disk.login.tokens or disk.login.binding:
        return disk
    if not (uses := uses_of(server)):
        return disk
    place = Path(uses[0].lost_home or server.home.path)
    return disk._replace(error=login_gone(server, listed(uses), server.name, place))


def of_renaming(server: Server, login: Login) -> Iterator[Finding]:
    """Find the login of an entry with no token, whose name someone may have changed by hand."""
    url = server.entry.url if server.entry and server.entry.uses_oauth else None
    if login.tokens or not url:
        return
    with suppress(McpOAuthError):
        for name in server.home.unlisted():
            theirs = Server.of(server.home, name).store.load()
            is_unused = theirs.tokens and not theirs.options.no_config
            if is_unused and urls.same_endpoint(theirs.url or "", url):
                yield Finding.of(
                    Notice.LOGIN_RENAMED,
                    redact.printable(
                        f"A login for this URL is kept as {name}, which has no entry."
                    ),
                    "If you renamed the entry, move that login here. It needs no new approval.",
                    redact.printable(server.home.command("rename", name, server.name)),
                    needs_person=True,
                )


def account_change(server: Server, before: Account, now: Account) -> Finding:
    old, new = (each.label(server.redactor) for each in (before, now))
    return Finding.of(
        Notice.ACCOUNT_CHANGED,
        f'THE ACCOUNT HAS CHANGED. {server.name} is now logged in as "{new}". The last login was '
        f'another account, "{old}".',
        "If that was not meant, log in again as the right one.",
        server.command("login"),
        needs_person=True,
    )


def of_leftovers(server: Server) -> Finding:
    return Finding.of(
        Notice.LEFTOVERS,
        f"The server was removed from {server.words.name}, but its grant was not revoked and may "
        "be alive.",
        "Log out, which revokes it with what we still hold and deletes that.",
        server.command("logout"),
        needs_person=True,
    )


def _of_copies(server: Server, disk: OnDisk) -> Iterator[Finding]:
    here, agent, copies = server.home, server.words.name, disk.copies
    if copies.holder and not disk.uses_key:
        message = (
            f"This is a copy of the login in {_shown(copies.holder)}. We never refresh a copy, but "
            f"a {agent} that reads it will at expiry, and that can end the login for both."
        )
        yield _ways_out(server, message, copy=here, holder=copies.holder, is_here=True)
    for copy in () if copies.holder else copies.others:
        message = (
            f"There is a copy of this login in {_shown(copy)}. A {agent} that reads it will "
            "refresh at expiry, and that can end the login for both."
        )
        yield _ways_out(server, message, copy=copy, holder=here, is_here=False)


def _ways_out(
    server: Server, message: str, copy: HomeDir, holder: HomeDir, is_here: bool
) -> Finding:
    name = server.name
    take_over = copy.command("diagnose", name, "--write", "--take-over")
    command, share = command_to_share(holder, name, copy), "by the command"
    if "--print-config" in command:
        share = f"with `{copy.command('logout', name)}`, which revokes nothing, and then the entry "
        share += "that the command prints"
    remedy = (
        f"Either share the original, {share}. Or make the copy the holder, which removes the "
        f"original: `{take_over}`. Ask the person which."
    )
    return Finding.of(
        Notice.LOGIN_COPIED,
        message,
        redact.printable(remedy),
        redact.printable(command),
        needs_person=True,
        severity="error" if is_here else "warning",
    )


def _shown(home: HomeDir) -> str:
    return redact.printable(str(home.path))


def _of_files(server: Server, evidence: Evidence) -> Iterator[Finding]:
    login = evidence.after
    mend, log_in = server.command("diagnose", "--write"), server.command("login")
    if error := evidence.repair_error:
        yield Finding.of(Notice.MEND_FAILED, f"A repair failed: {error.message}", error.remedy)
    if evidence.disk.is_mid_write:
        message = "A write to this login is under way, or was cut short."
        yield Finding.of(Notice.WRITE_UNFINISHED, message, MEND, mend)
    if evidence.disk.is_leftover:
        yield of_leftovers(server)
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


def _of_server(check: Check, occasion: Occasion) -> Iterator[Finding]:
    server, evidence, ruling, words = check.server, check.evidence, check.ruling, check.server.words
    probe, renewal = evidence.latest, evidence.renewal
    if evidence.is_unproven:
        yield Finding.of(
            Notice.TOKEN_UNPROVEN,
            "The server lists its tools with no token or with any, so the credential is unproven.",
            "Only a real tool call can prove it. If one is refused, log in or use another key.",
            severity="warning" if occasion.has_stored == "key" else "info",
        )
    if evidence.foreign_audience:
        yield Finding.of(
            Notice.FOREIGN_AUDIENCE,
            f"The rejected token names {server.redactor.quote(evidence.foreign_audience)} as its "
            "audience.",
            "If the provider ignores the resource parameter, log in with --param audience=VALUE.",
        )
    failure = renewal.error if renewal and evidence.refresh_failed else None
    is_ours_to_refresh = evidence.disk.is_expired and not evidence.disk.copies.holder
    if failure and ruling.verdict is Verdict.TOKEN_OK:
        message = f"The token works, but could not be refreshed: {failure.message}"
        yield Finding.of(Notice.REFRESH_FAILED, message, failure.remedy)
    elif probe and is_ours_to_refresh and ruling.reason is Reason.ACCEPTED:
        message = (
            f"The token is past its stored expiry, so {words.name} will refresh it before using it."
        )
        command = server.command("diagnose", "--write")
        yield Finding.of(Notice.PAST_EXPIRY, message, "Refresh it now.", command)
    if probe and probe.moved_to and probe.dialect:
        message = f"The server redirects to {server.redactor.url(probe.moved_to)}."
        yield Finding.of(Notice.URL_REDIRECTS, message, f"Use that address in {words.config}.")
    if probe and abs(probe.clock_skew or 0) > _TOLERATED_DRIFT:
        skew = probe.clock_skew or 0
        side = "ahead of" if skew > 0 else "behind"
        message = f"This machine's clock is {clock.span(skew)} {side} the server's."
        yield Finding.of(Notice.CLOCK_DRIFT, message, "Set the clock, since expiry depends on it.")


def _of_history(check: Check) -> Iterator[Finding]:
    server, evidence, ruling, journal = check.server, check.evidence, check.ruling, check.journal
    dead = journal.death_of(evidence.after)
    if dead and ruling.verdict.is_good:
        message = f"The token works for now, but cannot be renewed: {dead.summary}"
        yield Finding.of(Notice.GRANT_DEAD, message, "Log in again.", server.command("login"))
    if ruling.verdict.needs_login:
        yield from _of_overwriting(server, evidence.after)
    known, account = journal.ownership, evidence.account
    is_recent = known and evidence.disk.now - known.since < _ACCOUNT_IS_NEWS_FOR
    if known and known.taken_from and is_recent and account and account.is_same(known.account):
        yield account_change(server, known.taken_from, account)
    if not evidence.disk.uses_key and (rhythm := _rhythm(journal.deaths)):
        yield Finding.of(
            Notice.KEEPS_REVOKING,
            f"The provider keeps revoking this login: {rhythm}.",
            "A restricted API key, if the provider has them, would end this.",
            server.command("use-key"),
            needs_person=True,
        )


def _of_overwriting(server: Server, login: Login) -> Iterator[Finding]:
    with suppress(McpOAuthError):
        for grant in server.store.replaced.load():
            if login.tokens and login.tokens.edition == grant.tokens.edition:
                name = server.words.name
                yield Finding.of(
                    Notice.LOGIN_OVERWRITTEN,
                    f"A new login replaced this one at {clock.stamp(grant.at)}, and something has "
                    f"put the old files back. A later {name} does so when its own login fails.",
                    f"Wait until any login that {name} itself began is over. Then log in again.",
                    server.command("login"),
                )


def _rhythm(found: list[Death]) -> str | None:
    """Say how often they came, as in "3 times, about every 7 days"."""
    if len(found) < _ENOUGH_FOR_A_PATTERN:
        return None
    from statistics import median  # Slow to import, and seldom needed.

    lives = [death.lasted for death in found if death.lasted]
    usual = median(lives) if lives else 0
    if len(lives) > 1 and all(abs(life / usual - 1) <= _REGULAR_WITHIN for life in lives):
        return f"{len(found)} times, about every {clock.span(usual)}"
    return f"{len(found)} times in {clock.span(found[-1].at - found[0].at)}"
