"""Whose account a new login is for, and the refusal of one that is another's."""

from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from .. import urls
from ..codes import Failure, Notice
from ..errors import Finding, McpOAuthError
from ..home.server import Server
from ..machine.revocation import is_revoked, revoke
from ..models import digest
from ..oauth import userinfo
from ..oauth.access import Access
from ..oauth.token import Issued
from ..store.journal import Journal
from ..store.login import Login
from ..store.pending import Pending
from ..store.records import Account, Binding, Plan
from ..store.replaced import Replaced
from ..transport.http import Http


def identify(http: Http, plan: Plan, issued: Issued) -> Account | None:
    """Find whose account it is. It asks for no scope."""
    # A request is made only where the tokens give no name.
    tokens = issued.tokens.but(hermes_issuer=plan.metadata.issuer)
    account = Account.of(tokens, issued.id_claims)
    if (account and account.names) or plan.options.is_unattended or not issued.tokens.access_token:
        return account
    try:
        told = userinfo.claims(http, plan.metadata, Access(issued.tokens, plan.dpop_key))
    except McpOAuthError:
        if account is None:
            raise
        return account
    return Account.of(tokens, issued.id_claims, told)


def require_same_account(
    server: Server, http: Http, old: Login, last: Account, binding: Binding, issued: Issued
) -> Account | None:
    """Give the new login's account, or discard the grant and raise if it may be another's."""
    # Whoever has the link can take `openid` out of it. So to reveal nothing is no way past.
    is_expected_to_say = old.account or (old.binding and old.binding.account) or not old.binding
    try:
        new = identify(http, binding.plan, issued)
    except McpOAuthError as error:
        if not is_expected_to_say:
            return None
        _discard(server, binding, issued)
        message = f"The provider could not say whose account that is. {error.message}"
        raise replace(
            error, message=message, remedy="Nothing was changed.", is_code_spent=True
        ) from None
    is_refused = not last.is_same(new) if new else is_expected_to_say
    if is_refused:
        _refuse(server, last, binding.but(account=new), issued)
    return new


def if_account_unknown(server: Server, old: Login) -> list[Finding]:
    """Warn where the login that has just replaced `old` names no account, and `old` did."""
    if old.account is None or server.store.load().account:
        return []
    message = (
        f'The last login was "{old.account.label(server.redactor)}". This time the provider did '
        "not say whose account it is."
    )
    return [Finding.of(Notice.ACCOUNT_UNKNOWN, message, "Make sure that the right one approved.")]


def last_account(server: Server, old: Login, plan: Plan) -> Account | None:
    is_same_server = urls.same_origin(old.url or plan.url, plan.url)
    held = old.account if is_same_server else None
    return held or server.store.journal.load().account_at(plan.url)


def _refuse(server: Server, last: Account, binding: Binding, issued: Issued) -> NoReturn:
    new, before = binding.account, last.label(server.redactor)
    cause = "The provider does not say whose account that was, so it may not be"
    if new:
        cause = f'That was the account "{new.label(server.redactor)}". It is not'
    fate = _discard(server, binding, issued)
    raise McpOAuthError(
        Failure.ACCOUNT_CHANGED,
        f'{cause} the one that {server.name} last had, "{before}". Nothing was changed. {fate}',
        "Log in as the same account. Only the operator can move to another, on the command line.",
        needs_person=True,
    )


def _discard(server: Server, binding: Binding, issued: Issued) -> str:
    """Revoke a new grant, and give its fate in words. If it cannot go now, keep it for `logout`."""
    plan, store = binding.plan, server.store

    def without_spent_code(waiting: Pending) -> Pending:
        others = (e for e in waiting.links if digest(e.state) != binding.state_digest or e.verifier)
        return waiting.but(links=tuple(others))

    with suppress(McpOAuthError):
        store.pending.update(without_spent_code)
    login = Login(issued.tokens, plan.client, plan.metadata, binding)
    by_hand = "Take back that approval in the account's settings at the provider."
    try:
        left = revoke(server, login, plan.url, keeps_own=True)
    except McpOAuthError:
        store.replaced.add(Replaced.of(login, Journal(), plan.url))
        return by_hand
    if any(each.code is Notice.GRANT_SHARED for each in left):
        # It is not kept: it may be the very token of a login that these people must not have.
        return f"The new grant was not revoked, since another login may share it ({left[0].code})."
    return "The new grant was revoked." if is_revoked(left) else by_hand
