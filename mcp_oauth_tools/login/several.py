"""Links for every login that needs a person."""

from dataclasses import dataclass

from ..codes import Notice, Trait
from ..credential import fleet
from ..credential.evidence import Mode
from ..errors import McpOAuthError
from ..home.server import Server
from ..report.diagnose import diagnose
from ..report.report import Report
from .start import Started, link_for_person


@dataclass(frozen=True)
class Assessment:
    """What one login needs."""

    report: Report
    cause: str | None = None  # Why it needs a new login, if it does.
    link: Started | None = None
    error: McpOAuthError | None = None  # Why it has no link all the same.


def needs_of(servers: list[Server]) -> list[Assessment]:
    return fleet.each(servers, lambda server: need_of(server, is_one_of_many=len(servers) > 1))


def need_of(server: Server, is_one_of_many: bool = False) -> Assessment:
    """What a refresh or a repair can mend is mended, and gets no link."""
    report = diagnose(server, Mode(write=True, prove=False, is_one_of_many=is_one_of_many))
    cause = next((each.message for each in report.findings if each.code is Notice.GRANT_DEAD), None)
    if cause is None and not report.reason.has(Trait.NEEDS_LOGIN | Trait.MENDED_BY_LOGIN):
        return Assessment(report)
    cause, last = cause or report.summary, server.store.journal.load().last
    try:
        return Assessment(
            report, cause, link_for_person(server, last.missing_scope if last else None)
        )
    except McpOAuthError as error:
        return Assessment(report, cause, error=error)
