"""Finishes a login: from a pasted callback, an approved device code, or a grant with no person."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from .. import clock
from ..diagnosis.report import Report
from ..errors import OUTAGES, Finding, McpOAuthError
from ..hermes import pending
from ..hermes.login import differs
from ..hermes.pending import Link
from ..hermes.records import Binding, Plan
from ..hermes.store import BINDING_SUFFIX
from ..models import digest
from ..oauth import callback, device, token
from ..transport.http import Http
from .activation import activate
from .connection import connect
from .gateway import Gateway, Server
from .grants import caller_for, unattended_grant
from .links import begin
from .planning import Request, choose_url

_Grant = Callable[[Http], Mapping[str, str | None]]

# Without a terminal we poll once, and wait at most this long for the provider to allow it.
_LONGEST_SHORT_WAIT = 10
_STILL_WAITING = ("authorization_pending", "slow_down")


def finish(gateways: list[Gateway], paste: str, allow_missing_iss: bool = False) -> Report:
    response = callback.parse(paste)
    server, link = _find(gateways, response.state)
    if link is None:
        return activate(server, [_repeated()])
    plan = link.plan
    if allow_missing_iss:
        plan = plan.but(options=plan.options.but(allow_missing_iss=True))
    code = response.verified_code(plan.metadata, bool(plan.options.allow_missing_iss))
    if not link.is_live:
        raise _with_new_link(server, plan, "link_expired", "That link was over 24 hours old.")
    grant = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": plan.redirect_uri,
        "code_verifier": link.verifier,
        "resource": plan.resource,
    }
    try:
        return _redeem(server, plan, lambda _: grant, link.state)
    except McpOAuthError as error:
        if error.code == "grant_refused":
            message = f"The code has expired or was used. {error.message}"
            raise _with_new_link(server, plan, "code_expired", message) from None
        if error.code in OUTAGES:
            error.remedy += " The link still works: repeat this paste, or open the link again."
        raise


def finish_device(server: Server, wait: bool) -> Report:
    """RFC 8628 §3.4 and §3.5. With `wait` it polls until the person has answered."""
    while True:
        links = [link for link in server.store.pending.load().links if link.device_code]
        if not links:
            binding = server.store.binding()
            if binding and binding.plan.options.device:
                return activate(server, [_repeated()])
            message = f"No device login to {server.name} is pending."
            raise McpOAuthError("no_pending_login", message, "Start one with `authorize --device`.")
        try:
            return _poll_all(server, links, wait)
        except McpOAuthError as error:
            if not wait or error.code not in (*_STILL_WAITING, *OUTAGES):
                raise


def log_in_unattended(server: Server, plan: Plan) -> Report:
    return _redeem(server, plan, lambda http: unattended_grant(server.home, http, plan), None)


def _poll_all(server: Server, links: list[Link], wait: bool) -> Report:
    """The person may be answering an earlier code than the latest."""
    for link in links[:-1]:
        if link.is_live and link.next_poll_at <= clock.now():
            with suppress(McpOAuthError):
                return _poll(server, link)
    link = links[-1]
    delay = min(link.next_poll_at, link.expires_at) - clock.now()
    try:
        if delay > _LONGEST_SHORT_WAIT and not wait:
            message = f"The provider allows the next check in {clock.span(delay)}."
            raise McpOAuthError("authorization_pending", message, "Try again then.")
        clock.sleep(delay)
        if not link.is_live:
            raise McpOAuthError("code_expired", "The device code has expired.", "")
        return _poll(server, link)
    except McpOAuthError as error:
        if error.code in _STILL_WAITING:
            error.code, error.exit_code = "authorization_pending", 4
            error.command = server.command("exchange", "--device")
        elif error.code in ("code_expired", "grant_refused"):
            if wait:
                raise McpOAuthError("code_expired", error.message, "Log in again.") from None
            raise _with_new_link(server, link.plan, "code_expired", error.message) from None
        raise


def _poll(server: Server, link: Link) -> Report:
    grant = {
        "grant_type": token.DEVICE_CODE,
        "device_code": link.device_code,
        "resource": link.plan.resource,
    }
    try:
        return _redeem(server, link.plan, lambda _: grant, link.state)
    except McpOAuthError as error:
        slower = error.code == "slow_down" or error.code in OUTAGES
        interval = link.interval + device.SLOW_DOWN_STEP * slower
        later = link.but(
            interval=interval, next_poll_at=clock.now() + max(interval, error.retry_after or 0)
        )
        server.store.pending.update(
            lambda waiting: waiting.but(
                links=tuple(later if e.state == link.state else e for e in waiting.links)
            )
        )
        raise


def _redeem(server: Server, plan: Plan, grant: _Grant, state: str | None) -> Report:
    store, findings = server.store, []
    with store.locked(), connect(server, plan.url) as http:
        old = store.load()
        if state and old.binding and old.binding.state_digest == digest(state):
            findings.append(_repeated())  # Another process had the same paste.
        else:
            choose_url(
                server, old, plan.url
            )  # config.yaml may have changed since the link was made.
            caller, form = caller_for(server.home, http, plan), grant(http)
            with store.spending(Binding(plan=plan, state_digest=state and digest(state))) as save:
                issued = token.request(caller, form)
                # RFC 6749 §5.1: no scope in the reply means the scope that was asked for.
                scope = issued.tokens.scope or plan.scope
                save(
                    issued.tokens.but(
                        scope=scope, resource=plan.resource, hermes_issuer=plan.metadata.issuer
                    )
                )
                with suppress(McpOAuthError):
                    store.pending.clear()
                    oddities = tuple(issued.oddities)
                    store.journal.update(
                        lambda past: past.starting_over("login").but(reply_oddities=oddities)
                    )
            if (
                old.metadata
                and differs(old.metadata, plan.metadata)
                and not plan.options.needs_proxy
            ):
                message = "The issuer or token endpoint changed, and Hermes remembers the old one."
                findings.append(
                    Finding("restart_needed", "warning", message, "Restart the gateway.")
                )
    return activate(server, findings)


def _find(gateways: list[Gateway], state: str) -> tuple[Server, Link | None]:
    """The link is None where this very paste has already been redeemed."""
    unreadable = None
    for gateway in gateways:
        try:
            for store in gateway.stores_with(pending.SUFFIX):
                for link in store.pending.load().links:
                    if link.state == state and link.verifier:
                        return gateway.server(link.plan.name), link
            for store in gateway.stores_with(BINDING_SUFFIX):
                if (binding := store.binding()) and binding.state_digest == digest(state):
                    return gateway.server(binding.plan.name), None
        except McpOAuthError as error:
            unreadable = unreadable or error
    gateways[0].home.state.names()  # If the home itself cannot be read, that is the cause.
    raise unreadable or McpOAuthError(
        "state_unknown",
        "The address matches no pending login. It may have been altered, or be from a link that "
        "expired or that another login replaced.",
        "Paste the address from the latest link, or start again with `mcp-oauth authorize`.",
        command=gateways[0].home.command("status"),
    )


def _with_new_link(server: Server, plan: Plan, code: str, message: str) -> McpOAuthError:
    try:
        started = begin(server, Request(url=plan.url), again=plan)
    except McpOAuthError:
        return McpOAuthError(code, message, "Start the login again.", server.command("login"))
    action = f"enter {started.user_code}" if started.user_code else "paste the address right away"
    remedy = f"Have the person open this new link, approve, and {action}."
    return McpOAuthError(
        code, message, remedy, started.next_step.command, True, started.authorize_url
    )


def _repeated() -> Finding:
    message = "This login was already finished, so its code was not sent again."
    return Finding("already_finished", "info", message, "Nothing to do.")
