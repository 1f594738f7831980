"""Makes and saves the link of a plan, with the message that asks a person to open it."""

from collections.abc import Sequence
from dataclasses import replace

from .. import clock, inert, scopes
from ..codes import Code, Failure, Notice
from ..errors import Finding, McpOAuthError, NextStep, Started
from ..home.server import Server
from ..oauth import authorize, device, grants, pushed
from ..oauth.client_auth import Caller, Form
from ..oauth.refusal import OnRefusal, Refusal
from ..provider.connection import connect_for
from ..provider.issuer import caller_for
from ..redact import Secret
from ..store import pending
from ..store.pending import Cause, Link
from ..store.records import Plan
from .plan import Request, make_plan
from .refusals import extra_params, signed_in, without_refused_extra

_IN_APP_BROWSER = (
    "If a link opens inside this app and you cannot see the address, press and hold the link, and "
    "open it in your browser."
)


def start_planned(
    server: Server, plan: Plan, findings: list[Finding], cause: Cause | None = None
) -> Started:
    """Make the plan's link, and save what it takes to finish."""
    if plan.options.is_unattended:
        message = f"{server.name} logs in with no person, so there is no link to open."
        raise McpOAuthError(Failure.USAGE, message, "Use login.", server.command("login"))
    link = make_link(server, plan).but(cause=cause)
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
    return describe(server, link, findings)


def with_new_link(
    server: Server, link: Link, code: Code, message: str, keeps_client: bool = False
) -> McpOAuthError:
    """Give the error for a link that is of no more use, with another in its place."""
    plan = link.plan
    try:
        findings: list[Finding] = []
        if not keeps_client:
            plan, findings = make_plan(server, Request(url=plan.url), plan)
        started = start_planned(server, plan, findings, link.cause)
    except McpOAuthError:
        return McpOAuthError(code, message, "Start the login again.", server.command("login"))
    action = f"enter {started.user_code}" if started.user_code else "paste the address right away"
    remedy = f"Have the person open this new link, approve, and {action}."
    command = started.next_step.command
    return McpOAuthError(code, message, remedy, command, needs_person=True, link=started)


def describe(server: Server, link: Link, findings: list[Finding]) -> Started:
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
    return replace(started, message=link_message([started]))


def make_link(server: Server, plan: Plan) -> Link:
    now = clock.now()
    link = Link(
        plan=plan,
        state=authorize.new_state(),
        url="",
        created_at=now,
        expires_at=now + pending.LIFE,
    )
    if plan.options.device:
        return from_provider(server, link)
    link = link.but(verifier=authorize.new_verifier())
    if plan.metadata.require_pushed_authorization_requests:
        return from_provider(server, link)
    return link.but(
        url=authorize.build_url(plan.metadata.authorization_endpoint or "", _params(link))
    )


def from_provider(server: Server, link: Link) -> Link:
    """Get a link's URL from the provider: for a device code, or else by pushing its request.

    A request can be pushed again. The state stays, so an earlier URL's paste is still good. Any
    extra that is refused is left out at once, since nobody has been asked yet.
    """
    ask = _with_code if link.plan.options.device else _pushed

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


def link_message(logins: Sequence[Started], asks_when_done: bool = True) -> str:
    """Write the message. What to do comes first, since nobody reads on after tapping."""
    first, is_one = logins[0], len(logins) == 1
    names = ", ".join(each.name for each in logins)
    sentences = [f"To connect {names}, open {'the' if is_one else 'each'} link below and approve."]
    redirects = {each.redirect_uri for each in logins if each.redirect_uri}
    if redirects:
        # As code, or a chat would make a second link of it.
        start = f" (it starts with `{min(redirects)}`)" if len(redirects) == 1 else ""
        sentences.append(
            f"{'The' if is_one else 'Each time, the'} next page will fail to load. That is "
            f"expected. Copy its whole address{start} and paste it here right away, "
            "because it is good for only a minute or so."
        )
        if not is_one:
            sentences.append("Several addresses can go in one message.")
    sentences += _particulars(first) if is_one else []
    if asks_when_done and any(each.user_code for each in logins):
        sentences.append("Tell me when you are done.")
    links = [
        each.authorize_url
        if is_one
        else f"{' '.join([f'{each.name}:', *_particulars(each)])}\n{each.authorize_url}"
        for each in logins
    ]
    hint = [_IN_APP_BROWSER] if redirects else []
    return inert.text("\n\n".join([" ".join(sentences), *hint, *links]))


def _particulars(login: Started) -> list[str]:
    left = login.link_expires_at - clock.now()
    users = [each.message for each in login.findings if each.code is Notice.WILL_ACT_AS_ACCOUNT]
    if login.user_code:
        return [*users, f"The code is `{login.user_code}`, good for {clock.span(left)}."]
    if left < clock.HOUR:  # A pushed request.
        life = f"This link works once, for {clock.span(left)}. After that, ask for a new one."
        return [*users, life]
    return users
