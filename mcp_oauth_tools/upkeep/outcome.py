"""What a keepalive pass found at one server, and whether that is worth telling."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass

from ..codes import Notice, Reason, Verdict
from ..credential.rules import Check
from ..errors import McpOAuthError
from ..home.server import Server
from ..report.findings import Occasion
from ..report.report import Report, report_on
from ..results import Finding
from ..store.journal import Journal
from .timing import Timing


def is_gone(server: Server) -> bool:
    """Whether it was removed or renamed after the pass had read the config."""
    store = server.store
    is_a_first_login = server.entry is None and store.has_links
    if store.token_stamp or store.has_records or is_a_first_login or server.home.config_error:
        return False
    return not server.reloaded().entry


@dataclass(frozen=True)
class Upkeep:
    server: Server
    report: Report
    journal: Journal
    is_copy: bool = False
    has_unwatched_copy: bool = False  # In a home that this pass does not visit.

    @classmethod
    def of(cls, check: Check, timing: Timing, visited: Set[tuple[str, str]]) -> "Upkeep":
        """`visited` has the real path and the name of each server of this pass."""
        server, disk = check.server, check.evidence.disk
        copies = {(home.real_path, server.name) for home in disk.copies.others}
        return cls(
            server,
            report_on(check, Occasion(pass_interval=timing.interval(disk.journal))),
            check.journal,
            is_copy=disk.copies.holder is not None and not disk.uses_key,
            has_unwatched_copy=bool(copies - visited) and not disk.copies.holder,
        )

    def is_overtaken(self) -> bool:
        """Whether the login has been ended or renamed since the check, which then says nothing."""
        if self.report.verdict.is_good:
            return False
        with suppress(McpOAuthError):
            is_ended = self.server.store.journal.load().is_logged_out
            return is_gone(self.server) or (is_ended and not self.journal.is_logged_out)
        return False

    @property
    def is_blip(self) -> bool:
        """A single INCONCLUSIVE is not yet news."""
        is_first = self.report.verdict is Verdict.INCONCLUSIVE and self.journal.failures == 1
        return is_first and self.report.reason is not Reason.INTERNAL_ERROR

    @property
    def alarm(self) -> Finding | None:
        """What is news about a good login. That it is a copy is news under any verdict."""
        found = {finding.code: finding for finding in self.report.findings}
        is_good = self.report.verdict.is_good
        if self.is_copy or (is_good and self.has_unwatched_copy):
            return found.get(Notice.LOGIN_COPIED)
        return self.report.blocker or found.get(Notice.TOKEN_SHORT_LIVED) if is_good else None

    @property
    def missing_scope(self) -> str | None:
        return self.journal.last.missing_scope if self.journal.last else None

    @property
    def needs_attention(self) -> bool:
        if self.report.verdict.is_good:
            return self.alarm is not None or self.journal.failures > 1
        return self.alarm is not None or not self.is_blip
