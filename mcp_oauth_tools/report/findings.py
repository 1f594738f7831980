"""All the findings of a check, gravest first."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from .. import clock
from ..codes import Notice, Reason, Trait, Verdict
from ..credential.evidence import Evidence
from ..credential.rules import Check
from ..errors import McpOAuthError
from ..home.home import Situation
from ..home.server import Server
from ..machine.uses import is_shared
from ..results import Finding
from ..store.account import Account
from ..store.health import Death
from ..store.journal import Journal
from ..store.login import Login
from .copy_findings import of_copies
from .file_findings import of_files
from .use_findings import of_renaming, of_uses

_TOLERATED_DRIFT = 60
_ACCOUNT_IS_NEWS_FOR = clock.DAY
_ENOUGH_FOR_A_PATTERN = 3
_REGULAR_WITHIN = 0.35
_SEVERITIES = ("error", "warning", "info")


class Occasion(NamedTuple):
    """What the command that wants a report knows beside the check."""

    found: Sequence[Finding] = ()
    has_stored: Literal["login", "key"] | None = None
    has_new_entry: bool = False  # It has added or changed the server's entry.
    ends_a_lapse: bool = False  # It has stored a credential where none worked.
    pass_interval: float | None = None  # Of keepalive, where that is known.


def findings_of(check: Check, occasion: Occasion) -> list[Finding]:
    server, evidence = check.server, check.evidence
    found = [*occasion.found, *of_copies(server, evidence.disk), *of_files(server, evidence)]
    if check.ruling.reason is not Reason.LOGIN_GONE:
        found += [*of_uses(server), *of_renaming(server, evidence.after)]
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
    if failure and ruling.verdict is Verdict.TOKEN_OK:
        message = f"The token works, but could not be refreshed: {failure.message}"
        yield Finding.of(Notice.REFRESH_FAILED, message, failure.remedy)
    elif probe and evidence.disk.is_expired and ruling.reason is Reason.ACCEPTED:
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
