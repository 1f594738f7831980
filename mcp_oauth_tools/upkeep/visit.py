"""keepalive's visit to one server: a refresh that is due, the rest of its check, and the result."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from .. import clock
from ..codes import Notice, Reason, Verdict
from ..credential.check import Gatherer, judge
from ..credential.evidence import Evidence, Mode, Purpose, read_settled
from ..credential.rules import Check, Ruling
from ..errors import Finding, McpOAuthError
from ..home.server import Server
from ..report.findings import Occasion, with_stranded_agents
from ..report.report import Report, report_on
from ..store.health import PastCheck, standing_verdict
from ..store.journal import Journal

_USUAL_INTERVAL = 5 * clock.MINUTE  # That of the schedules in the manual.
_LATENESS = clock.MINUTE  # Of a pass, at most.


@dataclass(frozen=True)
class Timing:
    within: float  # Refresh what expires this soon.
    every: float | None = None  # The time between two passes, where we make them ourselves.

    def interval(self, journal: Journal) -> float | None:
        """Give the time between two passes, if it was given or has been seen."""
        gaps = sorted(journal.pass_gaps)
        return self.every or (gaps[(len(gaps) - 1) // 2] if len(gaps) > 1 else None)

    def to_next_pass(self, journal: Journal) -> float:
        interval = self.interval(journal) or 0
        latest = interval + min(interval / 2, _LATENESS)
        # A pass made by hand shortens the gaps that are seen, and not the schedule.
        return latest if self.every else max(latest, min(self.within, _USUAL_INTERVAL + _LATENESS))


@dataclass(frozen=True)
class VisitResult:
    """What a visit found, as the alerts and the metrics need it."""

    server: Server
    report: Report
    journal: Journal
    is_copy: bool = False
    has_unwatched_copy: bool = False  # In a home that this pass does not visit.

    @classmethod
    def of(cls, check: Check, timing: Timing, visited: Set[tuple[str, str]]) -> "VisitResult":
        """Sum up a check. `visited` has the real path and the name of each server of this pass."""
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
        """Say whether the login was ended or renamed since the check, which then says nothing."""
        if self.report.verdict.is_good:
            return False
        with suppress(McpOAuthError):
            is_ended = self.server.store.journal.load().is_logged_out
            return is_gone(self.server) or (is_ended and not self.journal.is_logged_out)
        return False

    @property
    def is_blip(self) -> bool:
        """Whether this is a single INCONCLUSIVE, which is not yet news."""
        is_first = self.report.verdict is Verdict.INCONCLUSIVE and self.journal.failures == 1
        return is_first and self.report.reason is not Reason.INTERNAL_ERROR

    @property
    def alarm(self) -> Finding | None:
        """The finding that is news about a good login. Being a copy is news under any verdict."""
        found = {finding.code: finding for finding in self.report.findings}
        is_good = self.report.verdict.is_good
        if self.is_copy or (is_good and self.has_unwatched_copy):
            return found.get(Notice.LOGIN_COPIED)
        return self.report.blocker or found.get(Notice.TOKEN_SHORT_LIVED) if is_good else None

    @property
    def needs_attention(self) -> bool:
        if self.report.verdict.is_good:
            return self.alarm is not None or self.journal.failures > 1
        return self.alarm is not None or not self.is_blip


class Visit:
    """One check in two parts, so that a pass can make every due refresh before any probe."""

    def __init__(self, server: Server, timing: Timing, is_one_of_many: bool) -> None:
        self._server = server
        self._disk = with_stranded_agents(server, read_settled(server))
        self._mode = _mode(timing, self._disk.journal, is_one_of_many)
        self._gatherer = Gatherer(server, self._mode, self._disk)
        self._standing: PastCheck | None = None  # The verdict that holds while a pause lasts.

    def begin(self) -> Self:
        disk, store = self._disk, self._server.store
        if disk.error is None:
            self._standing = standing_verdict(
                store.journal, disk.journal, disk.login, self._mode.outlast
            )
            if self._standing is None:
                self._gatherer.refresh_early()
        return self

    @property
    def is_outdated(self) -> bool:
        """Whether its token was replaced, or its new one expired, while others were refreshed."""
        seen = self._gatherer.seen
        renewed = seen.renewal and seen.renewal.tokens
        known = renewed or seen.before.tokens
        with suppress(McpOAuthError):
            stored = self._server.store.tokens()
            if not (known and stored and stored.edition == known.edition):
                return True
        return bool(renewed and renewed.is_due(clock.now()))

    def finish(self) -> Check:
        server, standing = self._server, self._standing
        if standing and not self._has_come_back(standing):
            server.store.journal.note(lambda past: past.noting_pass(self._disk.now))
            return self._as_it_stands(standing, self._gatherer.seen, self._disk.journal)
        check = judge(server, self._mode, self._gatherer.gather())
        dead = check.journal.death_of(check.evidence.after)
        if dead and not check.ruling.verdict.is_dead:  # It has settled nothing.
            return self._as_it_stands(dead, check.evidence, check.journal)
        return check

    def _as_it_stands(self, check: PastCheck, evidence: Evidence, journal: Journal) -> Check:
        with suppress(McpOAuthError):
            evidence = evidence._replace(url=self._server.destination(evidence.before))
        return Check(
            self._server, self._mode, evidence, Ruling(check.reason, check.summary), journal
        )

    def _has_come_back(self, standing: PastCheck) -> bool:
        """Say whether it works again. Rejecting every token for a while looks like revoking."""
        disk = self._disk
        if standing.verdict is not Verdict.SESSION_REVOKED or disk.is_expired:
            return False
        if disk.journal.is_pause_asked_for:
            return False
        mode = Mode(refresh=False, prove=False, is_one_of_many=self._mode.is_one_of_many)
        outcome = Gatherer(self._server, mode, disk).gather().stored
        return outcome is not None and outcome.accepted


def is_due(server: Server, timing: Timing) -> bool:
    with suppress(McpOAuthError):  # Its own check will say what is wrong.
        tokens = server.store.tokens()
        return bool(tokens and _mode(timing, server.store.journal.load()).finds_due(tokens))
    return False


def is_gone(server: Server) -> bool:
    """Say whether it was removed or renamed after the pass had read the config."""
    store = server.store
    is_a_first_login = server.entry is None and store.has_links
    if store.token_stamp or store.has_records or is_a_first_login or server.home.config_error:
        return False
    return not server.reloaded().entry


def _mode(timing: Timing, journal: Journal, is_one_of_many: bool = False) -> Mode:
    return Mode(
        Purpose.KEEPALIVE,
        write=True,
        ahead=timing.within,
        outlast=timing.to_next_pass(journal),
        prove=False,
        is_one_of_many=is_one_of_many,
    )
