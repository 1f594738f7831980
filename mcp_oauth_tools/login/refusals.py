"""What a login does when it is refused. It gets past a few refusals unasked, giving up no check."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from .. import scopes, urls
from ..codes import Reason
from ..errors import McpOAuthError
from ..home.server import Server
from ..models import Metadata
from ..oauth import authorize
from ..oauth.client_auth import SECRET_METHODS
from ..oauth.refusal import Refusal
from ..store.login import Login
from ..store.pending import Link, Pending
from ..store.records import Lessons, LoginOptions, Plan

_Result = TypeVar("_Result")

_NOT_ABOUT_THE_REQUEST = ("access_denied", "server_error", "temporarily_unavailable")
_OTHER_CAUSES = ("redirect", "resource", "challenge", "pkce", "client_id", "scope", "offline")
_WOULD_TAKE = re.compile(r"(?i)(?<!not )\b(?:allowed|supported|valid|available|must be|only)\b")
_NAME_THE_KEY = (
    "Check that the provider has this key for this client. If it tells keys apart, repeat the "
    "login with the --key-id KID or the --certificate FILE that it has on record. If it wants its "
    "token endpoint as the audience, add --assertion-audience token-endpoint."
)
_ADD_THE_SECRET = (
    "Check the client's id at the provider. If the app has a secret, repeat the login with "
    "--client-secret-stdin added, and the secret on standard input."
)
_CHECK_THE_SECRET = (
    "Check the client's id at the provider, and repeat the login with --client-secret-stdin and "
    "its present secret. If that is the one you gave, add --auth-method METHOD, for the method "
    "that the app is set up with."
)


def lessons_from(
    login: Login, pending: Pending, metadata: Metadata, options: LoginOptions
) -> Lessons:
    """Give what earlier refusals have taught about this issuer."""
    # An attempt has proved nothing yet, so its lessons hold only for the same options.
    attempts = (pending.registered, *(link.plan for link in reversed(pending.links)))
    alike = (each for each in attempts if each and each.options.dump() == options.dump())
    for plan in filter(None, (*alike, login.plan)):
        if urls.same_issuer(plan.metadata.issuer, metadata.issuer):
            return plan.lessons
    return Lessons()


def unlearn(server: Server, link: Link, refusal: Refusal) -> None:
    """Drop a link's lessons. It was refused without our extras too, so they were not the cause."""
    lessons = Lessons(needs_secret=link.plan.lessons.needs_secret)
    if refusal.error not in _NOT_ABOUT_THE_REQUEST and lessons != link.plan.lessons:
        proved = server.store.load().plan
        plan = link.plan.but(lessons=proved.lessons if proved else lessons)
        server.store.pending.put(link.but(plan=plan))


def without_refused_extra(plan: Plan, refusal: Refusal) -> tuple[Plan, str] | None:
    """Give the plan without what we added for a refresh token's sake, and the name of that."""
    options, lessons = plan.options, plan.lessons
    if refusal.error in _NOT_ABOUT_THE_REQUEST:
        return None
    is_vague = refusal.error == "invalid_request" and not any(map(refusal.mentions, _OTHER_CAUSES))
    has_our_prompt = "prompt" in extra_params(plan) and "prompt" not in (options.params or {})
    if has_our_prompt and (is_vague or refusal.mentions("prompt") or refusal.mentions("consent")):
        return plan.but(lessons=lessons.but(refuses_prompt=True)), "prompt=consent"
    rest = scopes.without_offline(plan.scope)
    is_refused = refusal.mentions("offline") or (
        refusal.error == "invalid_scope" and not _blames(refusal, rest)
    )
    is_the_users = scopes.includes(scopes.union(options.scope, options.add_scope), scopes.OFFLINE)
    if is_refused and rest != plan.scope and not is_the_users:
        return plan.but(scope=rest, lessons=lessons.but(refuses_offline=True)), scopes.OFFLINE
    return None


def extra_params(plan: Plan) -> dict[str, str]:
    params = authorize.provider_params(plan.metadata, plan.scope)
    return {n: v for n, v in params.items() if not (n == "prompt" and plan.lessons.refuses_prompt)}


def refuses_client(error: McpOAuthError) -> bool:
    is_unexplained = error.code in (Reason.PROVIDER_REFUSED, Reason.UNEXPECTED_REPLY)
    return error.code is Reason.CLIENT_REFUSED or (is_unexplained and error.status == 401)


def signed_in(server: Server, plan: Plan, attempt: Callable[[Plan], _Result]) -> _Result:
    """Make a request as the plan's client, and say what to mend where that is refused."""
    try:
        return _with_either_method(plan, attempt)
    except McpOAuthError as error:
        options = plan.options
        is_given = options.private_key or options.client_id
        if error.code is not Reason.CLIENT_REFUSED or not is_given:
            raise
        if options.private_key:
            raise replace(error, remedy=_NAME_THE_KEY) from None
        if not plan.has_given_secret:
            raise replace(error, remedy=_ADD_THE_SECRET) from None
        server.store.journal.note(lambda past: past.but(refused_client=plan.client.digest))
        raise replace(error, remedy=_CHECK_THE_SECRET, needs_person=True) from None


def _blames(refusal: Refusal, scope: str | None) -> bool:
    """Say whether it names one of these scopes, and not in a list of those that it would take."""
    before_list = _WOULD_TAKE.split(refusal.description)[0]
    return not {*scopes.split(scope)}.isdisjoint(re.findall(r"[\w.:/-]*\w", before_list))


def _with_either_method(plan: Plan, attempt: Callable[[Plan], _Result]) -> _Result:
    """Try the other way to send a secret, where the guessed one is refused. That spent nothing."""
    # Okta lists no methods, and takes only Basic.
    try:
        return attempt(plan)
    except McpOAuthError as error:
        if not (refuses_client(error) and plan.has_guessed_method):
            raise
    (other,) = {*SECRET_METHODS} - {plan.client.method}
    client = plan.client.but(token_endpoint_auth_method=other)
    return attempt(plan.but(client=client, has_guessed_method=False))
