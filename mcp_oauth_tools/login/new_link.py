"""Makes the link of a plan: a plain request, a pushed one, or a device code."""

from collections.abc import Callable

from .. import clock
from ..errors import McpOAuthError
from ..home.server import Server
from ..oauth import authorize, device, grants, pushed
from ..oauth.client_auth import Caller, Form
from ..oauth.refusal import OnRefusal, Refusal
from ..provider.caller import caller_for
from ..provider.connection import connect_for
from ..redact import Secret
from ..store import pending
from ..store.pending import Link
from ..store.records import Plan
from .retries import extra_params, signed_in, without_refused_extra


def make(server: Server, plan: Plan) -> Link:
    now = clock.now()
    link = Link(
        plan=plan,
        state=authorize.new_state(),
        url="",
        created_at=now,
        expires_at=now + pending.LIFE,
    )
    if plan.options.device:
        return _from_provider(server, link, _with_code)
    link = link.but(verifier=authorize.new_verifier())
    if plan.metadata.require_pushed_authorization_requests:
        return push(server, link)
    return link.but(
        url=authorize.build_url(plan.metadata.authorization_endpoint or "", _params(link))
    )


def push(server: Server, link: Link) -> Link:
    """It can be done again. The state stays, so a paste from the earlier URL is still good."""
    return _from_provider(server, link, _pushed)


def _from_provider(
    server: Server, link: Link, ask: Callable[[Caller, Link, OnRefusal], Link]
) -> Link:
    """What it refuses of our extras is left out at once, since no person has been asked yet."""

    def attempt(plan: Plan) -> Link:
        refusals: list[Refusal] = []
        try:
            return ask(caller_for(server.home, http, plan), link.but(plan=plan), refusals.append)
        except McpOAuthError:
            if refusals and (amended := without_refused_extra(plan, refusals[0])):
                return attempt(amended[0])
            raise

    with connect_for(server, link.plan) as http:
        return signed_in(server, link.plan, attempt)


def _pushed(caller: Caller, link: Link, on_refusal: OnRefusal) -> Link:
    made = pushed.push(caller, _params(link), on_refusal)
    return link.but(url=made.url, opens_until=clock.now() + made.life)


def _with_code(caller: Caller, link: Link, on_refusal: OnRefusal) -> Link:
    grant = device.start(caller, _asked(link.plan), on_refusal)
    now = clock.now()
    return link.but(
        url=grant.url,
        expires_at=now + min(grant.life, pending.LIFE),
        device_code=Secret(grant.device_code),
        user_code=grant.user_code,
        interval=grant.interval,
        next_poll_at=now + grant.interval,
    )


def _asked(plan: Plan) -> Form:
    return {**extra_params(plan), **grants.wanted(plan.resource, plan.scope, plan.options.params)}


def _params(link: Link) -> Form:
    plan = link.plan
    return authorize.request_params(
        plan.client.client_id,
        plan.redirect_uri,
        _asked(plan),
        verifier=link.verifier or "",
        state=link.state,
        dpop_key=plan.dpop_key,
    )
