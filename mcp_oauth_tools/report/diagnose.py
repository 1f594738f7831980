"""One check of one server, from its files to its report."""

from ..credential.check import run_check
from ..credential.evidence import Mode, read_disk, read_settled
from ..home.server import Server
from .findings import Occasion, with_stranded_agents
from .report import Report, report_on


def diagnose(server: Server, mode: Mode, occasion: Occasion | None = None) -> Report:
    """Check a login, and report on it. It never raises, so one server costs no other its report."""
    disk = read_settled(server) if mode.refresh else read_disk(server)
    check = run_check(server, mode, with_stranded_agents(server, disk))
    return report_on(check, occasion or Occasion())
