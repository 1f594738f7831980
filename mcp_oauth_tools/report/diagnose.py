"""One check of one server, from its files to its report."""

from collections.abc import Sequence

from ..credential.case import Check
from ..credential.disk import read_disk, read_settled
from ..credential.evidence import Evidence
from ..credential.gather import Gatherer
from ..credential.mode import Mode
from ..credential.recording import record
from ..credential.rules import rule
from ..errors import Finding
from ..home.server import Server
from .report import Report, report_on


def diagnose(server: Server, mode: Mode, found: Sequence[Finding] = ()) -> Report:
    """Never raises, so that one broken server cannot cost the report on another.

    `found` is what the caller has found already, to go in the same report.
    """
    disk = read_settled(server) if mode.refresh else read_disk(server)
    evidence = Gatherer(server, mode, disk).gather()
    check = judge(server, mode, evidence)
    return report_on(check, found)


def judge(server: Server, mode: Mode, evidence: Evidence) -> Check:
    """Rule on the evidence, and write that into the login's history."""
    ruling = rule(evidence, mode)
    return Check(server, mode, evidence, ruling, record(server, mode, evidence, ruling))
