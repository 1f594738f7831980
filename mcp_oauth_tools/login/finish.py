"""The door by which a login is finished: with a person's paste, or their approval of a code."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .. import clock
from ..codes import Failure, Reason, Trait
from ..credential import fleet
from ..errors import McpOAuthError
from ..home.home import Home
from ..home.server import Server
from ..models import digest
from ..oauth import callback, device
from ..oauth.callback import Callback
from ..oauth.refusal import Refusal
from ..redact import Redactor
from ..report.report import Report
from ..store.pending import Link
from ..store.records import Binding, LoginOptions
from ..store.secret_file import PENDING_SUFFIX
from ..store.store import BINDING_SUFFIX
from .links import with_new_link
from .redeem import ALREADY_FINISHED, Approval, activate, redeem, require_needed
from .refusals import unlearn, without_refused_extra

# Without a terminal we poll once, and wait at most this long for the provider to allow it.
_LONGEST_SHORT_WAIT = 10


class PasteTerms(NamedTuple):
    """The terms on which a paste is taken."""

    allowed: LoginOptions | None = None  # Any exceptions that come with it.
    only: str | None = None  # The server that it has to be for.
    keeps_account: bool = False


class FailedLogin(NamedTuple):
    """One login of several, which could not be made."""

    name: str | None  # None where nothing says which.
    error: McpOAuthError


def finish_each(homes: list[Home], paste: str, terms: PasteTerms) -> list[Report | FailedLogin]:
    """Finish each login in a paste, all at once, since a code is good for about a minute."""
    responses = callback.parse_each(paste)
    if len(responses) > 1 and terms.allowed and terms.allowed.exceptions:
        message = "An exception is for one server, and the paste has several addresses."
        raise McpOAuthError(Failure.USAGE, message, "Give that server's address alone.")

    def attempt(response: Callback | McpOAuthError) -> Report | FailedLogin:
        name = None
        try:
            if isinstance(response, McpOAuthError):
                raise response
            home, found = _find(homes, response.state)
            name = found.plan.name
            return _finish_pasted(home, found, response, terms)
        except McpOAuthError as error:
            return FailedLogin(name, error)

    return fleet.each(responses, attempt) if responses[1:] else [attempt(responses[0])]


def finish_with_paste(homes: list[Home], paste: str) -> Report:
    """Finish the one login that a paste has to be for."""
    response = callback.parse(paste)
    return _finish_pasted(*_find(homes, response.state), response, PasteTerms())


def finish_with_device(server: Server, wait: bool, keeps_account: bool = False) -> Report:
    """Finish a device login (RFC 8628 §3.4, §3.5). With `wait`, poll until the person answers."""
    for link in server.store.pending.load().live_links[-1:]:
        require_needed(server, link)
    while True:
        links = [link for link in server.store.pending.load().links if link.device_code]
        if not links:
            binding = server.store.binding()
            if binding and binding.plan.options.device:
                return activate(server, [ALREADY_FINISHED])
            message = f"No device login to {server.name} is pending."
            raise McpOAuthError(
                Failure.NO_PENDING_LOGIN,
                message,
                "Start one with `mcp-oauth authorize NAME URL --device`.",
            )
        try:
            return _poll_all(server, links, wait, keeps_account)
        except McpOAuthError as error:
            if not (wait and error.code.has(Trait.STILL_WAITING | Trait.OUTAGE)):
                raise


def _finish_pasted(
    home: Home, found: Link | Binding, response: Callback, terms: PasteTerms
) -> Report:
    allowed, only, keeps_account = terms
    if only is not None and found.plan.name != only:
        message = f"The address is for another server's login, and not for {only}. It was not used."
        raise McpOAuthError(
            Failure.STATE_UNKNOWN, message, "Paste the one that its own link leads to."
        )
    # The config can be slow to read, so it waits until something needs it.
    server = partial(Server.of, home, found.plan.name)
    if isinstance(found, Binding):
        return activate(server(), [ALREADY_FINISHED])
    link, plan = found, found.plan
    if link.cause:
        require_needed(server(), link)
    # The config's secrets matter only where the paste will be quoted.
    is_quoted = response.refusal or response.iss not in (None, plan.metadata.issuer)
    redactor = server().redactor if is_quoted else Redactor()
    redactor.add(*link.secrets())
    if allowed:  # An iss that this callback does not have is not checked, and so not kept.
        iss = allowed.callback_iss if allowed.callback_iss == response.iss else None
        plan = plan.but(options=allowed.but(callback_iss=iss).over(plan.options))
        link = link.but(plan=plan)

    def ask_for_less(refusal: Refusal) -> None:
        if amended := without_refused_extra(plan, refusal):
            message = (
                f"The provider refuses the link, and says {refusal.words(redactor)}. The new one "
                f"leaves out {amended[1]}, which we had added to get a refresh token."
            )
            less = link.but(plan=amended[0])
            raise with_new_link(server(), less, Failure.REQUEST_REFUSED, message, keeps_client=True)
        unlearn(server(), found, refusal)
        if link.opens_until and refusal.error == "access_denied":
            raise McpOAuthError(
                Failure.ACCESS_DENIED,
                f"The provider or the person refused the login. It says {refusal.words(redactor)}.",
                "That link worked only once. If this was a slip, start the login again.",
                server().command("login"),
                needs_person=True,
            )

    options = plan.options
    code = response.verified_code(
        plan.metadata, bool(options.allow_missing_iss), redactor, options.callback_iss, ask_for_less
    )
    if not link.is_live:
        raise with_new_link(
            server(), link, Failure.LINK_EXPIRED, "That link was over 24 hours old."
        )
    try:
        return redeem(home, plan, Approval(link=link, code=code, keeps_account=keeps_account))
    except McpOAuthError as error:
        if error.code is Reason.GRANT_REFUSED:
            cause = "The reply was lost" if error.unanswered else "The code has expired or was used"
            message = f"{cause}. {error.message}"
            raise with_new_link(server(), link, Failure.CODE_EXPIRED, message) from None
        if error.is_outage:
            hint = "The link still works: repeat this paste, or open the link again."
            raise replace(error, remedy=f"{error.remedy} {hint}") from None
        raise


def _find(homes: list[Home], state: str) -> tuple[Home, Link | Binding]:
    """Find the link that awaits this paste, or the login that the paste has already made."""
    waiting, unreadable = None, None
    for home in homes:
        try:
            for store in home.stores_with(PENDING_SUFFIX):
                for link in store.pending.load().links:
                    if link.state == state and link.verifier:
                        waiting = waiting or (home, link)
            # A cloned profile may still wait for a code that its original has redeemed.
            for store in home.stores_with(BINDING_SUFFIX):
                if (binding := store.binding()) and binding.state_digest == digest(state):
                    return home, binding
        except McpOAuthError as error:
            unreadable = unreadable or error
    if waiting:
        return waiting
    homes[0].state.names()  # If the home itself cannot be read, that is the cause.
    raise unreadable or McpOAuthError(
        Failure.STATE_UNKNOWN,
        "The address matches no pending login. It may have been altered, or be from a link that "
        "expired, that another login replaced, or that was no longer needed.",
        "Paste the address from the latest link, or start again with `mcp-oauth authorize NAME`.",
        command=homes[0].command("status"),
    )


def _poll_all(server: Server, links: list[Link], wait: bool, keeps_account: bool) -> Report:
    """Poll for each live code, since the person may be answering an earlier one than the latest."""
    for link in links[:-1]:
        if link.is_live and link.next_poll_at <= clock.now():
            try:
                return _poll(server, link, keeps_account)
            except McpOAuthError as error:
                if error.code is Failure.ACCOUNT_CHANGED:
                    raise
    link = links[-1]
    delay = min(link.next_poll_at, link.expires_at) - clock.now()
    try:
        if delay > _LONGEST_SHORT_WAIT and not wait:
            message = f"The provider allows the next check in {clock.span(delay)}."
            raise McpOAuthError(Failure.AUTHORIZATION_PENDING, message, "Try again then.")
        clock.sleep(delay)
        if not link.is_live:
            raise McpOAuthError(Failure.CODE_EXPIRED, "The device code has expired.", "")
        return _poll(server, link, keeps_account)
    except McpOAuthError as error:
        if error.code.has(Trait.STILL_WAITING):
            command = server.command("exchange", "--device")
            raise replace(error, code=Failure.AUTHORIZATION_PENDING, command=command) from None
        if error.code in (Failure.CODE_EXPIRED, Reason.GRANT_REFUSED):
            if wait:
                raise McpOAuthError(Failure.CODE_EXPIRED, error.message, "Log in again.") from None
            raise with_new_link(server, link, Failure.CODE_EXPIRED, error.message) from None
        raise


def _poll(server: Server, link: Link, keeps_account: bool) -> Report:
    try:
        return redeem(server.home, link.plan, Approval(link=link, keeps_account=keeps_account))
    except McpOAuthError as error:
        slower = error.code is Failure.SLOW_DOWN or error.is_outage
        interval = link.interval + device.SLOW_DOWN_STEP if slower else link.interval
        later = link.but(
            interval=interval, next_poll_at=clock.now() + max(interval, error.retry_after or 0)
        )
        server.store.pending.update(
            lambda waiting: waiting.but(
                links=tuple(later if e.state == link.state else e for e in waiting.links)
            )
        )
        raise
