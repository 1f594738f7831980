"""keepalive's check of one server, in two halves: a refresh that is due, and then the rest."""

from contextlib import suppress
from typing import Self

from .. import clock
from ..codes import Verdict
from ..credential.check import Gatherer, judge
from ..credential.evidence import Evidence, Mode, Purpose, read_settled
from ..credential.rules import Check, Ruling
from ..errors import McpOAuthError
from ..home.server import Server
from ..report.use_findings import with_stranded_agents
from ..store.health import PastCheck, standing_verdict
from ..store.journal import Journal
from .timing import Timing


def is_due(server: Server, timing: Timing) -> bool:
    with suppress(McpOAuthError):  # Its own check will say what is wrong.
        tokens = server.store.tokens()
        return bool(tokens and _mode(timing, server.store.journal.load()).finds_due(tokens))
    return False


def _mode(timing: Timing, journal: Journal, is_one_of_many: bool = False) -> Mode:
    return Mode(
        Purpose.KEEPALIVE,
        write=True,
        ahead=timing.within,
        outlast=timing.to_next_pass(journal),
        prove=False,
        is_one_of_many=is_one_of_many,
    )


class Visit:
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
        """While others were refreshed, its token may have been replaced, or a new one expired."""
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
        """A server that rejects every token for a while looks like a revoked session."""
        disk = self._disk
        if standing.verdict is not Verdict.SESSION_REVOKED or disk.is_expired:
            return False
        if disk.journal.is_pause_asked_for:
            return False
        mode = Mode(refresh=False, prove=False, is_one_of_many=self._mode.is_one_of_many)
        outcome = Gatherer(self._server, mode, disk).gather().stored
        return outcome is not None and outcome.accepted
