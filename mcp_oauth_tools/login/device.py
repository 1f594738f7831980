"""Finishes a device login, by asking the provider whether the person has approved."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .. import clock
from ..codes import Failure, Reason, Trait
from ..errors import McpOAuthError
from ..home.server import Server
from ..oauth import device, grants
from ..report.report import Report
from ..store.pending import Link
from .activation import activate
from .redeem import ALREADY_FINISHED, Approval, redeem, require_needed, with_new_link

# Without a terminal we poll once, and wait at most this long for the provider to allow it.
_LONGEST_SHORT_WAIT = 10


def finish_with_device(server: Server, wait: bool, keeps_account: bool = False) -> Report:
    """RFC 8628 §3.4 and §3.5. With `wait` it polls until the person has answered."""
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
            return _poll_all(server, links, wait, partial(_poll, server, keeps_account))
        except McpOAuthError as error:
            if not (wait and error.code.has(Trait.STILL_WAITING | Trait.OUTAGE)):
                raise


def _poll_all(
    server: Server, links: list[Link], wait: bool, poll: Callable[[Link], Report]
) -> Report:
    """The person may be answering an earlier code than the latest."""
    for link in links[:-1]:
        if link.is_live and link.next_poll_at <= clock.now():
            try:
                return poll(link)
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
        return poll(link)
    except McpOAuthError as error:
        if error.code.has(Trait.STILL_WAITING):
            command = server.command("exchange", "--device")
            raise replace(error, code=Failure.AUTHORIZATION_PENDING, command=command) from None
        if error.code in (Failure.CODE_EXPIRED, Reason.GRANT_REFUSED):
            if wait:
                raise McpOAuthError(Failure.CODE_EXPIRED, error.message, "Log in again.") from None
            raise with_new_link(server, link, Failure.CODE_EXPIRED, error.message) from None
        raise


def _poll(server: Server, keeps_account: bool, link: Link) -> Report:
    grant = grants.device_code(link.device_code, link.plan.resource)
    try:
        return redeem(server.home.reloaded(), link.plan, Approval(grant, link.state, keeps_account))
    except McpOAuthError as error:
        slower = error.code is Failure.SLOW_DOWN or error.is_outage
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
