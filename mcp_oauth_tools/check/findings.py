"""All the findings of a check, gravest first."""

from collections.abc import Iterator, Sequence

from .. import clock
from ..agents.hermes.findings import of_gateway
from ..codes import Notice, Reason, Trait, Verdict
from ..errors import Finding
from . import deaths as history
from .copy_findings import of_copies
from .evidence import Evidence
from .file_findings import of_files
from .rules import Ruling

_TOLERATED_DRIFT = 60
_SEVERITIES = ("error", "warning", "info")


def collect(evidence: Evidence, ruling: Ruling, more: Sequence[Finding] = ()) -> list[Finding]:
    """`more` is what the operation itself found."""
    found = [*more, *of_copies(evidence), *of_files(evidence), *of_gateway(evidence)]
    found += [*_of_server(evidence, ruling), *_of_history(evidence, ruling)]
    if any(finding.code is Notice.CONFIG_NOT_EDITED for finding in more):
        found = [finding for finding in found if not finding.code.has(Trait.MENDED_BY_EDIT)]
    return sorted(found, key=lambda finding: _SEVERITIES.index(finding.severity))


def _of_server(evidence: Evidence, ruling: Ruling) -> Iterator[Finding]:
    probe, renewal = evidence.latest, evidence.renewal
    if evidence.is_unproven:
        yield Finding.of(
            Notice.TOKEN_UNPROVEN,
            "The server lists its tools with no token or with any, so the credential is unproven.",
            "Only a real tool call can prove it. If one is refused, log in or use another key.",
            severity="warning" if evidence.is_new_key else "info",
        )
    if evidence.foreign_audience:
        yield Finding.of(
            Notice.FOREIGN_AUDIENCE,
            f"The rejected token names {evidence.redactor.quote(evidence.foreign_audience)} as its "
            "audience.",
            "If the provider ignores the resource parameter, log in with --param audience=VALUE.",
        )
    failure = renewal.error if renewal and evidence.refresh_failed else None
    if failure and ruling.verdict is Verdict.TOKEN_OK:
        message = f"The token works, but could not be refreshed: {failure.message}"
        yield Finding.of(Notice.REFRESH_FAILED, message, failure.remedy)
    elif probe and evidence.is_expired and ruling.reason is Reason.ACCEPTED:
        message = "The token is past its stored expiry, so Hermes will refresh it before using it."
        command = evidence.home.command("diagnose", evidence.name, "--write")
        yield Finding.of(Notice.PAST_EXPIRY, message, "Refresh it now.", command)
    if probe and probe.moved_to and probe.dialect:
        message = f"The server redirects to {evidence.redactor.url(probe.moved_to)}."
        yield Finding.of(Notice.URL_REDIRECTS, message, "Use that address in config.yaml.")
    if probe and abs(probe.clock_skew or 0) > _TOLERATED_DRIFT:
        skew = probe.clock_skew or 0
        side = "ahead of" if skew > 0 else "behind"
        message = f"This machine's clock is {clock.span(skew)} {side} the server's."
        yield Finding.of(Notice.CLOCK_DRIFT, message, "Set the clock, since expiry depends on it.")


def _of_history(evidence: Evidence, ruling: Ruling) -> Iterator[Finding]:
    journal, home, name = evidence.journal, evidence.home, evidence.name
    dead = journal.dead
    if dead and ruling.verdict.is_good and dead.fingerprint == evidence.after.fingerprint:
        message = f"The token works for now, but cannot be renewed: {dead.summary}"
        yield Finding.of(Notice.GRANT_DEAD, message, "Log in again.", home.command("login", name))
    if not evidence.uses_key and (pattern := history.pattern(history.deaths(journal.events))):
        yield Finding.of(
            Notice.KEEPS_REVOKING,
            f"The provider keeps revoking this login: {pattern}.",
            "A restricted API key, if the provider has them, would end this.",
            home.command("use-key", name),
            needs_person=True,
        )
