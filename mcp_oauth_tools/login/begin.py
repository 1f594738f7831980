"""The door by which a login begins, for someone who asks for one."""

from ..home.server import Server
from ..report.report import Report
from ..results import Finding, Started
from ..store.records import Plan
from .links import start_planned
from .new_secret import try_stored_grant
from .options import Options
from .plan import Request, make_plan
from .redeem import redeem

__all__ = ["Options", "Request", "begin", "log_in", "register_client"]


def begin(server: Server, request: Request) -> Started:
    """Settle a login with its provider, and give the link for a person to open."""
    return start_planned(server, *make_plan(server, request))


def log_in(server: Server, request: Request) -> Report | Started:
    """Log in as far as it goes with no person: to the end, or else to the link."""
    # A client's new secret may be all that the stored login lacks.
    if report := try_stored_grant(server, request):
        return report
    plan, findings = make_plan(server, request)
    if plan.options.is_unattended:
        return redeem(server.home, plan, approval=None, found=findings)
    return start_planned(server, plan, findings)


def register_client(server: Server, request: Request) -> tuple[Plan, list[Finding]]:
    """Get a client ahead of time, for the next login to use."""
    plan, findings = make_plan(server, request)
    server.store.pending.update(lambda waiting: waiting.but(registered=plan))
    return plan, findings
