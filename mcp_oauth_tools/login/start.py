"""Starts a login: the link for a person to open, and the pending record that awaits them."""

from contextlib import suppress
from dataclasses import dataclass, replace

from .. import clock, scopes
from ..codes import Failure, Notice, Reason, Trait
from ..credential.remedies import new_secret_step
from ..errors import Finding, McpOAuthError, NextStep
from ..home.server import Server
from ..report.use_findings import of_renaming
from ..store.journal import Journal
from ..store.login import Login
from ..store.options import LoginOptions
from ..store.pending import Cause, Link
from ..store.records import Plan
from . import new_link
from .invitation import ask_in_private, invitation
from .plan import Request, make_plan

# An unattended caller hands out one link for this long, and so registers one client.
_REUSE_FOR = 12 * clock.HOUR
_LEAST_LIFE_LEFT = 2 * clock.MINUTE


@dataclass(frozen=True)
class Started:
    """A login that awaits a person."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    authorize_url: str
    """The link for the person to open."""
    redirect_uri: str | None
    """How the address to paste begins. None in a device login."""
    user_code: str | None
    """The code for the person to enter, in a device login."""
    scope: str | None
    """The scope that is asked for. None is the provider's default."""
    link_expires_at: float
    """When the link stops working, in seconds since the epoch."""
    message: str
    """Ready to send to the person, with the link in it."""
    findings: list[Finding]
    """Whatever else there is to know."""
    next_step: NextStep
    """How to finish the login."""


def register_client(server: Server, request: Request) -> tuple[Plan, list[Finding]]:
    plan, findings = make_plan(server, request)
    server.store.pending.update(lambda waiting: waiting.but(registered=plan))
    return plan, findings


def begin(
    server: Server, request: Request, again: Plan | None = None, cause: Cause | None = None
) -> Started:
    return begin_planned(server, *make_plan(server, request, again), cause)


def begin_planned(
    server: Server, plan: Plan, findings: list[Finding], cause: Cause | None = None
) -> Started:
    if plan.options.is_unattended:
        message = f"{server.name} logs in with no person, so there is no link to open."
        raise McpOAuthError(Failure.USAGE, message, "Use login.", server.command("login"))
    link = new_link.make(server, plan).but(cause=cause)
    server.store.pending.put(link)
    if error := server.home.config_error:
        remedy = f"{error.remedy} The login goes ahead, and will print the lines to add."
        findings = [
            Finding.of(Notice.CONFIG_INVALID, error.message, remedy, severity="warning"),
            *findings,
        ]
    if plan.metadata.device_authorization_endpoint and not plan.options.device:
        message = "This provider offers the device flow, which needs no paste."
        findings = [*findings, Finding.of(Notice.DEVICE_FLOW_OFFERED, message, "Add --device.")]
    return _describe(server, link, findings)


def link_for_person(server: Server, add_scope: str | None = None) -> Started | None:
    """A link to put in an alert or an error. None where a link would not help."""
    login, now = server.store.load(), clock.now()
    if server.uses_key(login) or login.options.is_unattended:
        return None
    if add_scope and login.has_asked_for(add_scope):
        return None  # MCP, "Step-Up Authorization Flow": do not repeat a failed upgrade.
    if renamed := next(of_renaming(server, login), None):  # As after a `rename` that was stopped.
        raise McpOAuthError(Reason.NO_TOKEN, renamed.message, renamed.remedy, renamed.command, True)
    refused, cause = _refused_clients(login, server.store.journal.load()), present_cause(server)
    for link in reversed(server.store.pending.load().links):
        is_recent = 0 <= now - link.created_at < _REUSE_FOR
        is_fresh = is_recent and link.expires_at - now > _LEAST_LIFE_LEFT
        is_wide = scopes.includes(link.plan.scope, add_scope)
        if is_fresh and is_wide and link.plan.client.digest not in refused:
            with suppress(McpOAuthError):  # Its client may have been purged since.
                if link.cause is None and login.tokens:  # The operator's own has to outlive this.
                    link = new_link.make(server, link.plan)
                elif link.opens_until:  # It may have been used, or have run out.
                    link = new_link.push(server, link)
                if link.opens_until or link.cause != cause:
                    server.store.pending.put(link.but(cause=cause))
                return _describe(server, link, [])
            break
    plan, findings = make_plan(server, Request(options=LoginOptions(add_scope=add_scope)))
    if plan.client.digest in refused:
        step = new_secret_step(server)
        message = (
            "It would use the client that the provider refuses. Only the operator can mend that."
        )
        raise McpOAuthError(Reason.CLIENT_REFUSED, message, step.message, step.command, True)
    return begin_planned(server, plan, findings, cause)


def in_public(server: Server, link: Started) -> str | None:
    """What a chat that others may read gets in place of this link, if it cannot have it."""
    plugin = server.home.plugin
    is_guarded = link.user_code and plugin and plugin.state.installed
    return ask_in_private(server.name) if is_guarded else None


def present_cause(server: Server) -> Cause:
    login, journal = server.store.load(), server.store.journal.load()
    last = journal.last if journal.last and journal.last.fingerprint == login.fingerprint else None
    has_failed = last and last.reason.has(Trait.NEEDS_LOGIN | Trait.MENDED_BY_LOGIN)
    shows = bool(login.tokens is None or journal.death_of(login) or has_failed)
    return Cause(login=login.identity, shows_in_a_check=shows)


def _refused_clients(login: Login, journal: Journal) -> set[str | None]:
    """The digests of those whose secret or key is refused. A public one may lack only refreshes."""
    dead, client = journal.death_of(login), login.client
    if client and client.method != "none" and dead and dead.reason is Reason.CLIENT_REFUSED:
        return {journal.refused_client, client.digest}
    return {journal.refused_client}


def _describe(server: Server, link: Link, findings: list[Finding]) -> Started:
    if link.user_code:
        step = NextStep(
            "Once the person has approved, finish the login.",
            server.command("exchange", "--device"),
        )
    else:
        step = NextStep(
            "Send the message to the person and end the turn. Then run the command with their "
            "paste on standard input, or in single quotes in place of the dash. If the "
            "provider shows an error about the redirect, start again with another --redirect-uri.",
            server.home.command("exchange", None, "-"),
            needs_person=True,
        )
    started = Started(
        name=server.name,
        profile=server.home.profile,
        authorize_url=link.url,
        redirect_uri=None if link.user_code else link.plan.redirect_uri,
        user_code=link.user_code,
        scope=scopes.shown(link.plan.scope, server.redactor),
        link_expires_at=link.last_moment_to_open,
        message="",
        findings=findings,
        next_step=step,
    )
    return replace(started, message=invitation([started]))
