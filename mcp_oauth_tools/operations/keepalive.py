"""One unattended pass over a server: refresh early, and leave alone what cannot be helped."""

from contextlib import suppress
from dataclasses import dataclass, replace

from ..diagnosis.evidence import Evidence
from ..diagnosis.report import Report, conclude
from ..diagnosis.rules import Ruling
from ..diagnosis.verdicts import GOOD, VERDICT_OF, Verdict
from ..errors import McpOAuthError
from ..hermes.journal import Check, Journal
from .diagnose import Policy, gather, report_on
from .gateway import Server
from .stored import offline_evidence


@dataclass(frozen=True)
class Upkeep:
    server: Server
    report: Report
    journal: Journal

    @property
    def is_blip(self) -> bool:
        """A single INCONCLUSIVE is not yet news."""
        return self.report.verdict is Verdict.INCONCLUSIVE and self.journal.failures == 1

    @property
    def missing_scope(self) -> str | None:
        return self.journal.last.missing_scope if self.journal.last else None

    @property
    def needs_attention(self) -> bool:
        if self.report.verdict in GOOD:
            return self.report.blocker is not None or self.journal.failures > 1
        return not self.is_blip


def keep_alive(server: Server, within: float) -> Upkeep:
    evidence = offline_evidence(server)
    standing = None if evidence.obstacle or evidence.mid_write else _standing_verdict(evidence)
    if standing and not _has_come_back(server, standing, evidence):
        with suppress(McpOAuthError):
            evidence.url = server.destination(evidence.before)
        report = conclude(evidence, Ruling(standing.reason, standing.summary))
    else:
        evidence = gather(server, Policy(write=True, ahead=within, prove=False), evidence)
        evidence.is_keepalive = True
        report = report_on(server, evidence)
    return Upkeep(server, report, evidence.journal)


def _standing_verdict(evidence: Evidence) -> Check | None:
    """A dead grant is not retried until the login changes, nor an outage until its backoff ends."""
    journal = evidence.journal
    check = journal.dead or (journal.last if evidence.now < journal.retry_at else None)
    unchanged = check and check.fingerprint == evidence.before.fingerprint
    return check if check and unchanged and check.reason in VERDICT_OF else None


def _has_come_back(server: Server, standing: Check, evidence: Evidence) -> bool:
    """A server that rejects every token for a while looks like a revoked session."""
    if standing.verdict != Verdict.SESSION_REVOKED or evidence.is_expired:
        return False
    probe = gather(server, Policy(refresh=False, prove=False), replace(evidence)).stored
    return probe is not None and probe.accepted
