"""The door by which a login begins, for someone who asks for one."""

from contextlib import suppress
from dataclasses import replace

from .. import clock, urls
from ..codes import Notice, Reason
from ..credential.evidence import Mode
from ..credential.refresh import Refresh
from ..credential.rules import new_secret_step
from ..errors import Finding, McpOAuthError, Started
from ..home.server import Server
from ..models import Client
from ..redact import Secret
from ..report.diagnose import diagnose
from ..report.findings import Occasion
from ..report.report import Report
from ..store.login import Login
from ..store.records import Plan
from .links import start_planned
from .plan import Options, Request, make_plan
from .redeem import redeem
from .refusals import refuses_client

__all__ = ["Options", "Request", "begin", "log_in", "register_client"]
_REPLACED = Finding.of(
    Notice.SECRET_REPLACED,
    "The provider takes the new secret for the stored grant, so nobody has to approve again.",
    "The old secret is gone from our files.",
)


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


def try_stored_grant(server: Server, request: Request) -> Report | None:
    """Try a new secret on the stored grant. With none, or no use for it, give None: then log in."""
    login = server.store.load()
    client, stored = _with_new_secret(server, login, request), login.own_client
    if not (client and stored and login.tokens and login.refresh_token):
        return None
    try:
        url = server.destination(login)
    except McpOAuthError:
        return None
    if request.url and not urls.same_endpoint(urls.as_typed(request.url), url):
        return None
    server.require_own_files(login)
    if (entry := server.entry) and (entry.is_direct or entry.client_secret):
        server.home.require_client(entry, client.client_id, client.client_secret)
    was_dead = server.store.journal.load().death_of(login) is not None
    refresh = Refresh(
        seen=login.tokens, seen_at=clock.now(), url=url, is_server_public=False, new_client=client
    )
    if error := refresh.submit(server).error:
        _require_settled(server, error)
    with suppress(McpOAuthError):
        server.store.connections.replace_secret(stored.client_secret, client.client_secret)
    if error:
        return None
    server.store.pending.clear()  # Each link has the old secret beside it.
    server.store.journal.note(lambda past: past.but(refused_client=None))
    report = diagnose(server, Mode(write=True), Occasion([_REPLACED], ends_a_lapse=was_dead))
    return None if report.verdict.needs_login else replace(report, written=True)


def _with_new_secret(server: Server, login: Login, request: Request) -> Client | None:
    entry, client = server.entry, login.own_client
    secret = request.client_secret or (entry.client_secret if entry else None)
    server.redactor.add(secret)
    is_alone = not request.options.dump() and not server.uses_key(login)
    if not (is_alone and client and client.client_secret) or secret in (None, client.client_secret):
        return None
    if server.home.hides(secret) or (entry and entry.client_id not in (None, client.client_id)):
        return None
    server.home.require_set(secret)
    return client.but(client_secret=Secret(secret), client_secret_expires_at=None)


def _require_settled(server: Server, error: McpOAuthError) -> None:
    """Raise where a new login would be no better, or is not shown to be needed."""
    if refuses_client(error):
        raise McpOAuthError(
            Reason.CLIENT_REFUSED,
            f"{error.message} Nothing was changed.",
            "Check that the secret is whole, and this app's present one. For another app, give "
            "its --client-id too.",
            new_secret_step(server).command,
            needs_person=True,
        )
    if error.is_outage or error.code in (Reason.LOCK_TIMEOUT, Reason.WORKER_FAILED):
        raise error
