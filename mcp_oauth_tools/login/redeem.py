"""Turns a grant into a stored login, proves it, and puts it in the home's config."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ..codes import Failure, Notice
from ..credential import worker
from ..credential.check import Gatherer, judge
from ..credential.evidence import Mode, Purpose, read_settled
from ..credential.worker import Job, Locked
from ..errors import Finding, McpOAuthError
from ..home.home import Home
from ..home.server import Server
from ..machine.lookup import choose_url
from ..machine.uses import is_proxied
from ..models import Model, SecretStr, digest
from ..oauth import grants, token
from ..oauth.client_auth import Form
from ..provider.connection import connect_for
from ..provider.issuer import caller_for, unattended_grant
from ..report.diagnose import diagnose
from ..report.findings import Occasion, situation
from ..report.report import Report, config_change, report_on
from ..store.login import Login
from ..store.pending import Link
from ..store.records import Binding, Plan
from ..store.replaced import Replaced
from ..transport.http import Http
from .account import identify, if_account_unknown, last_account, require_same_account
from .refusals import signed_in

ALREADY_FINISHED = Finding.of(
    Notice.ALREADY_FINISHED,
    "This login was already finished, so its code was not sent again.",
    "Nothing to do.",
)
_MODE = Mode(Purpose.NEW_LOGIN, write=True)


class Approval(Model):
    """A person's answer to a link: the code that they pasted, or else its device code."""

    link: Link
    code: SecretStr | None = None
    keeps_account: bool  # Whether it has to be for the same account as the last login.

    @property
    def grant(self) -> Form:
        link, plan = self.link, self.link.plan
        if self.code is None:
            return grants.device_code(link.device_code, plan.resource)
        return grants.authorization_code(self.code, link.verifier, plan.redirect_uri, plan.resource)


def redeem(
    home: Home, plan: Plan, approval: Approval | None, found: Sequence[Finding] = ()
) -> Report:
    """Have the worker make the login. With no `approval`, the plan's grant needs no person."""
    job = Redemption(plan=plan, approval=approval, found=list(found))
    return worker.run(job, home, plan.name, Report)


class Redemption(Job):
    """Spends a grant, stores the login, proves it and edits the config, so no kill leaves half."""

    name = "redeem"

    plan: Plan
    approval: Approval | None
    found: list[Finding]

    def run(self, server: Server, locked: Locked) -> Report:
        plan, approval = self.plan, self.approval
        server, findings = server.reloaded(), [*self.found]
        with locked(server.store), connect_for(server, plan) as http:
            old, last = server.store.load(), server.store.journal.load().last
            was_working = old.tokens is not None and (last is None or last.verdict.is_good)
            if approval and old.binding and old.binding.state_digest == digest(approval.link.state):
                findings.append(ALREADY_FINISHED)  # Another process had the same paste.
                was_working = False
            else:
                if approval:
                    _require_awaited(server, approval.link.state)
                choose_url(server, old, plan.url)  # The config may have changed meanwhile.
                signed_in(server, plan, partial(_spend, server, http, old, approval))
                findings += server.home.findings_of_replacing(old, plan)
                findings += if_account_unknown(server, old)
        return activate(server, findings, ends_a_lapse=not was_working)


def activate(server: Server, findings: list[Finding], ends_a_lapse: bool = True) -> Report:
    """Prove a stored login, put it in the home's config, and report on it."""
    # The probe comes first, because it tells which transport the entry needs.
    proving = _as_oauth(server)
    evidence = Gatherer(proving, _MODE, read_settled(proving)).gather()
    plan = evidence.after.plan
    if plan and not plan.options.no_config:
        seen = situation(server, evidence, evidence.disk.journal)
        findings = [*server.home.use_login(plan, seen), *findings]
    current = server.reloaded()
    occasion = Occasion(findings, "login", config_change(server, current), ends_a_lapse)
    if is_proxied(current):
        with suppress(McpOAuthError):
            current.remember_environment()
    if current.uses_key(evidence.after):
        current = _as_oauth(current)
    return report_on(judge(current, _MODE, evidence), occasion)


def require_needed(server: Server, link: Link) -> None:
    """Raise if a link was offered unasked, and its login has recovered. It checks that anew."""
    if link.cause and (server.store.token_stamp or server.uses_key(Login())):
        # With no refresh: sending a dead token again could end the grant that was just approved.
        diagnose(server, Mode(refresh=False, prove=False))
        _require_awaited(server, link.state)


def _spend(server: Server, http: Http, old: Login, approval: Approval | None, plan: Plan) -> None:
    store, caller = server.store, caller_for(server.home, http, plan)
    binding = Binding(plan=plan, state_digest=digest(approval.link.state) if approval else None)
    last = last_account(server, old, plan)

    def grant() -> Form:
        return approval.grant if approval else unattended_grant(server.home, http, plan)

    with store.spending(store.of_new_login(binding, _replaced_by_login(server, old))) as save:
        issued = token.request(caller, grant)
        if approval and approval.keeps_account and last:
            # Only here does a request come before the save. The old login is intact.
            same = require_same_account(server, http, old, last, binding, issued)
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
        if account := binding.account or identify(http, plan, issued):
            store.write_binding(binding.but(account=account))
            label = account.label(server.redactor)
            store.journal.update(lambda past: past.naming_login(label).owned_by(account, plan.url))


def _replaced_by_login(server: Server, old: Login) -> Replaced | None:
    if server.copies().holder:
        return None  # That grant is its holder's to end.
    server.store.update_spare(old)
    return Replaced.of(old, server.store.journal.load(), server.entry_url)


def _require_awaited(server: Server, state: str) -> None:
    if all(link.state != state for link in server.store.pending.load().links):
        message = f"That link for {server.name} is no longer needed, so nothing was changed."
        raise McpOAuthError(
            Failure.LINK_WITHDRAWN, message, "See how it stands now.", server.command("status")
        )


def _as_oauth(server: Server) -> Server:
    """Treat the entry as OAuth's: the new token must be proved even where it still has a key."""
    return server._replace(entry=server.entry and server.entry._replace(uses_oauth=True))
