"""One unattended pass: refresh early, and ask seldom about what is failing."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from .. import clock
from ..check import pauses
from ..check.disk import settled_evidence
from ..check.evidence import Evidence
from ..check.gather import gather, refresh_early, report_on
from ..check.mode import Policy, Timing
from ..check.report import conclude
from ..check.rules import Ruling
from ..codes import Verdict
from ..errors import McpOAuthError
from ..servers import fleet, worker
from ..servers.server import Server
from ..store.journal import Check, Journal
from .outcome import Upkeep


def keep_alive(
    servers: Sequence[Server], timing: Timing, on_each: Callable[[Upkeep], None]
) -> list[Upkeep]:
    """Due refreshes come before any probe, which could use up what a host allows."""

    visited = {(server.home.real_path, server.name) for server in servers}

    def policy_for(journal: Journal) -> Policy:
        return Policy(
            write=True,
            ahead=timing.within,
            outlast=timing.to_next_pass(journal),
            prove=False,
            is_one_of_many=len(servers) > 1,
        )

    def begin(server: Server) -> "_Visit":
        evidence = settled_evidence(server)
        evidence.is_keepalive = True
        evidence.pass_interval = timing.interval(evidence.journal)
        return _Visit(server, evidence, policy_for(evidence.journal)).begun()

    def is_due(server: Server) -> bool:
        with suppress(McpOAuthError):  # Its own check will say what is wrong.
            tokens = server.store.tokens()
            return bool(tokens and policy_for(server.store.journal.load()).finds_due(tokens))
        return False

    def finish(server: Server) -> Upkeep:
        visit = begun.pop(id(server), None)
        visit = visit if visit and not visit.is_outdated else begin(server)
        copies = {(home.real_path, server.name) for home in visit.evidence.copies.others}
        is_copy = visit.evidence.copies.holder is not None and not visit.evidence.uses_key
        upkeep = replace(
            visit.finish(),
            is_copy=is_copy,
            has_unwatched_copy=bool(copies - visited) and not visit.evidence.copies.holder,
        )
        on_each(upkeep)
        return upkeep

    with worker.kept():
        due = list(filter(is_due, servers))
        begun = {id(visit.server): visit for visit in fleet.each(due, begin)}
        return fleet.each(servers, finish)


@dataclass(frozen=True)
class _Visit:
    server: Server
    evidence: Evidence
    policy: Policy
    standing: Check | None = None

    def begun(self) -> "_Visit":
        server, evidence = self.server, self.evidence
        if evidence.obstacle:
            return self
        journal, login = evidence.journal, evidence.before
        if standing := pauses.standing_verdict(server.store, journal, login, self.policy.outlast):
            return replace(self, standing=standing)
        refresh_early(server, self.policy, evidence)
        return self

    @property
    def is_outdated(self) -> bool:
        """While others were refreshed, its token may have been replaced, or a new one expired."""
        renewed = self.evidence.renewal and self.evidence.renewal.tokens
        known = renewed or self.evidence.before.tokens
        with suppress(McpOAuthError):
            stored = self.server.store.tokens()
            if not (known and stored and stored.edition == known.edition):
                return True
        return bool(renewed and renewed.is_due(clock.now()))

    def finish(self) -> Upkeep:
        if self.standing and not self._has_come_back(self.standing):
            self.server.store.journal.note(lambda past: past.noting_pass(self.evidence.now))
            return self._as_it_stands(self.standing, self.evidence)
        evidence = gather(self.server, self.policy, self.evidence)
        report, dead = report_on(self.server, evidence), evidence.journal.dead
        if dead and not report.verdict.is_dead and dead.fingerprint == evidence.after.fingerprint:
            return self._as_it_stands(dead, evidence)  # The check has settled nothing.
        return Upkeep(self.server, report, evidence.journal)

    def _as_it_stands(self, check: Check, evidence: Evidence) -> Upkeep:
        with suppress(McpOAuthError):
            evidence.url = self.server.destination(evidence.before)
        report = conclude(evidence, Ruling(check.reason, check.summary))
        return Upkeep(self.server, report, evidence.journal)

    def _has_come_back(self, standing: Check) -> bool:
        """A server that rejects every token for a while looks like a revoked session."""
        if standing.verdict != Verdict.SESSION_REVOKED or self.evidence.is_expired:
            return False
        if self.evidence.journal.is_pause_asked_for:
            return False
        policy = Policy(refresh=False, prove=False, is_one_of_many=self.policy.is_one_of_many)
        probe = gather(self.server, policy, replace(self.evidence)).stored
        return probe is not None and probe.accepted
