"""Turns a grant into a stored login, whichever flow produced it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ..codes import Code, Failure, Notice
from ..credential import worker
from ..credential.evidence import Mode
from ..credential.worker import Commit, Job
from ..errors import Finding, McpOAuthError
from ..home.home import Home
from ..home.server import Server
from ..machine.server_url import choose_url
from ..models import digest
from ..oauth import token
from ..oauth.client_auth import Form
from ..provider.caller import caller_for, unattended_grant
from ..provider.connection import connect_for
from ..report.diagnose import diagnose
from ..report.report import Report
from ..store.login import Login
from ..store.pending import Link
from ..store.records import Binding, Plan
from ..store.replaced import Replaced
from ..transport.http import Http
from . import identity
from .activation import activate
from .plan import Request
from .retries import signed_in
from .start import begin, begin_planned

ALREADY_FINISHED = Finding.of(
    Notice.ALREADY_FINISHED,
    "This login was already finished, so its code was not sent again.",
    "Nothing to do.",
)


class Approval(NamedTuple):
    """A person's answer to a link."""

    grant: Form
    state: str
    keeps_account: bool  # Whether it has to be for the same account as the last login.


def redeem(
    home: Home, plan: Plan, approval: Approval | None, found: Sequence[Finding] = ()
) -> Report:
    """Without an `approval`, the plan's own grant is used, which needs no person."""
    job = Redemption(plan=plan, approval=approval, found=list(found))
    return worker.run(job, home, plan.name, Report)


class Redemption(Job):
    """Spends a grant, stores the login, proves it and edits the config, so no kill leaves half."""

    name = "redeem"

    plan: Plan
    approval: Approval | None
    found: list[Finding]

    def run(self, server: Server, commit: Commit) -> Report:
        plan, approval = self.plan, self.approval
        server, findings = server.reloaded(), [*self.found]
        with server.store.locked(), connect_for(server, plan) as http:
            commit()
            old, last = server.store.load(), server.store.journal.load().last
            was_working = old.tokens is not None and (last is None or last.verdict.is_good)
            if approval and old.binding and old.binding.state_digest == digest(approval.state):
                findings.append(ALREADY_FINISHED)  # Another process had the same paste.
                was_working = False
            else:
                if approval:
                    _require_awaited(server, approval.state)
                choose_url(server, old, plan.url)  # The config may have changed meanwhile.
                signed_in(server, plan, partial(_spend, server, http, old, approval))
                findings += server.home.findings_of_replacing(old, plan)
                findings += identity.if_unknown(server, old)
        return activate(server, findings, ends_a_lapse=not was_working)


def require_needed(server: Server, link: Link) -> None:
    """For a link that was offered unasked. The login may have recovered with no check since."""
    if link.cause and (server.store.token_stamp or server.uses_key(Login())):
        # With no refresh: sending a dead token again could end the grant that was just approved.
        diagnose(server, Mode(refresh=False, prove=False))
        _require_awaited(server, link.state)


def _require_awaited(server: Server, state: str) -> None:
    if all(link.state != state for link in server.store.pending.load().links):
        message = f"That link for {server.name} is no longer needed, so nothing was changed."
        raise McpOAuthError(
            Failure.LINK_WITHDRAWN, message, "See how it stands now.", server.command("status")
        )


def with_new_link(
    server: Server, link: Link, code: Code, message: str, keeps_client: bool = False
) -> McpOAuthError:
    plan = link.plan
    try:
        if keeps_client:
            started = begin_planned(server, plan, [], link.cause)
        else:
            started = begin(server, Request(url=plan.url), plan, link.cause)
    except McpOAuthError:
        return McpOAuthError(code, message, "Start the login again.", server.command("login"))
    action = f"enter {started.user_code}" if started.user_code else "paste the address right away"
    remedy = f"Have the person open this new link, approve, and {action}."
    cause = "The provider refused that link" if keeps_client else "That link or code has expired"
    return McpOAuthError(
        code,
        message,
        remedy,
        started.next_step.command,
        needs_person=True,
        authorize_url=started.authorize_url,
        to_send=f"{cause}, so here is a new one. {started.message}",
    )


def _replaced_by_login(server: Server, old: Login) -> Replaced | None:
    if server.copies().holder:
        return None  # That grant is its holder's to end.
    server.store.update_spare(old)
    return Replaced.of(old, server.store.journal.load(), server.entry.url if server.entry else None)


def _spend(server: Server, http: Http, old: Login, approval: Approval | None, plan: Plan) -> None:
    store, caller = server.store, caller_for(server.home, http, plan)
    binding = Binding(plan=plan, state_digest=digest(approval.state) if approval else None)
    last = identity.last_account(server, old, plan)

    def grant() -> Form:
        return approval.grant if approval else unattended_grant(server.home, http, plan)

    with store.spending(store.of_new_login(binding, _replaced_by_login(server, old))) as save:
        issued = token.request(caller, grant)
        if approval and approval.keeps_account and last:
            # Only here does a request come before the save. The old login is intact.
            same = identity.require_same(server, http, old, last, binding, issued)
            binding = binding.but(account=same)
        # RFC 6749 §5.1: no scope in the reply means the scope that was asked for.
        scope, issuer = issued.tokens.scope or plan.scope, plan.metadata.issuer
        save(issued.tokens.but(scope=scope, resource=plan.resource, hermes_issuer=issuer))
    with suppress(McpOAuthError):
        store.pending.clear()
        store.journal.update(
            lambda past: (
                past.owned_by(last, plan.url).starting_over("login").but(habits=issued.habits)
            )
        )
        if account := binding.account or identity.identify(http, plan, issued):
            store.write_binding(binding.but(account=account))
            label = account.label(server.redactor)
            store.journal.update(lambda past: past.naming_login(label).owned_by(account, plan.url))
