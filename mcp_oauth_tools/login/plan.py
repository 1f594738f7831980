"""Settles a login before a person is asked: the caller's options, its URL, provider and client."""

import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pydantic import ValidationError, field_validator

from .. import quirks, redact, scopes, urls
from ..codes import Failure, Notice, Reason
from ..errors import Finding, McpOAuthError
from ..home.server import Server
from ..machine.first_login import login_in_agents
from ..machine.homes import settle
from ..machine.lookup import choose_url
from ..mcp.probe import probe
from ..models import Metadata
from ..oauth import authorize
from ..oauth.client_auth import AUTH_METHODS
from ..oauth.discovery import Discovery
from ..provider.connection import connect
from ..provider.offer import Offer, discovery_for, read_offer, require_mcp_server, require_usable
from ..store.login import Login
from ..store.records import Lessons, LoginOptions, Plan
from ..store.store import DEFAULT_REDIRECT_URI
from ..transport.http import Http
from .clients import ClientChoice, EarlierClient
from .refusals import lessons_from

_ENDPOINTS_GUESSED = Finding.of(
    Notice.LEGACY_DISCOVERY,
    "The server publishes no OAuth metadata, so its endpoints are guessed.",
    "If the link leads nowhere, give them with --authorization-endpoint and --token-endpoint.",
    severity="info",
)


class Options(LoginOptions, extra="forbid"):
    """The options of a login, named as the flags. A wrong name or value raises McpOAuthError.

    None means "not given". An empty value, or False, drops a remembered option.
    """

    if not TYPE_CHECKING:  # A type checker goes by the fields, and so sees the mistake sooner.

        def __init__(self, **given: object) -> None:
            try:
                super().__init__(**{name: _trimmed(value) for name, value in given.items()})
            except ValidationError as error:
                raise _misuse(error) from None

    @field_validator("auth_method")
    @classmethod
    def _is_known(cls, method: str | None) -> str | None:
        if method and method not in AUTH_METHODS:
            raise ValueError(f"it is none of {', '.join(AUTH_METHODS)}")
        return method

    @field_validator("grant", mode="before")
    @classmethod
    def _usual_if_empty(cls, grant: object) -> object:
        return "authorization-code" if grant == "" else grant

    @field_validator(
        "private_key", "certificate", "assertion_file", "idp_client_secret_file", "id_token_file"
    )
    @classmethod
    def _absolute(cls, path: str | None) -> str | None:
        return path and os.path.abspath(path)  # Not resolved: platforms swap the symlink.


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _misuse(error: ValidationError) -> McpOAuthError:
    """Name the wrong option, and never its value, which may be a secret in the wrong place."""
    fault = error.errors()[0]
    name = redact.printable(str(fault["loc"][0]))
    if name in Options.model_fields:
        message = f"The option {name} has a wrong value. {fault['msg']}."
        return McpOAuthError(Failure.USAGE, message, "Correct it.")
    remedy = f"Use one of: {', '.join(Options.model_fields)}."
    return McpOAuthError(Failure.USAGE, f"There is no option {name}.", remedy)


@dataclass(frozen=True)
class Request:
    """What a caller gives for one login."""

    url: str | None = None
    options: LoginOptions = field(default_factory=LoginOptions)
    client_secret: str | None = None
    adopted_for: tuple[str, ...] = ()  # As in `Plan`.


def make_plan(
    server: Server, request: Request, again: Plan | None = None
) -> tuple[Plan, list[Finding]]:
    """Settle a login. The attempt to repeat `again`, or else the last login, fills the gaps."""
    server.redactor.add(request.client_secret)
    is_lent = server.borrowed is not None and server.borrowed.holder.owner is not None
    if is_lent and (elsewhere := server.kept_elsewhere("login")):
        raise elsewhere  # No agent would use a login that was made here.
    login, pending = server.store.load(), server.store.pending.load()
    attempt = pending.links[-1].plan if pending.links and not request.url else None
    earlier = again or pending.registered or login.plan or attempt
    url = choose_url(server, login, request.url, earlier)
    if earlier and not urls.same_server(earlier.url, url):
        earlier = None
    variables = server.entry.url_variables if server.entry else {}
    if not (again or login.tokens or login.plan or request.adopted_for):
        request = _as_agents_have_it(server, url, request, earlier)

    remembered = earlier.options if earlier else LoginOptions()
    if server.store.journal.load().allows_http(login, url):
        remembered = remembered.but(allow_http=True)
    allow_http = bool(request.options.over(remembered).allow_http)

    with connect(server, url, allow_http=allow_http) as http:
        found, remembered, findings = _read_offer(
            server, http, request.options, earlier, remembered
        )
        options = request.options.over(server.home.login_options(server.name).over(remembered))
        has_worked = options.grant is None and earlier is login.plan and login.consent
        chosen = options.but(grant="authorization-code") if has_worked else options
        require_usable(found, chosen, url, server.redactor, variables)
        _require_near(request.options.callback_iss, found.metadata)
        add_scope = _added_scope(server, login, request.options, remembered)
        # What the config says is read anew each time, so only what the user gave is remembered.
        # The flow is kept too, since it says how this login is finished.
        kept = request.options.over(remembered).but(add_scope=add_scope, device=options.device)
        kept = kept.but(dpop=True) if found.requires_dpop else kept
        lessons = lessons_from(login, pending, found.metadata, kept)
        scope = _scope(found, options, add_scope, lessons)
        redirect_uri = _redirect_uri(options, found.metadata, login)
        known = _earlier_client(login, earlier, is_unused=earlier is pending.registered)
        choice = ClientChoice(
            server, found, options, request.options, request.client_secret, known, lessons
        )
        client = choice.obtain(http, redirect_uri, scope)
        idp = _find_idp(http, options.idp_issuer) if options.grant == "id-jag" else None

    if found.is_guessed and options.client_id:
        findings.append(_ENDPOINTS_GUESSED)
    registered = client.redirect_uris or [redirect_uri]
    if redirect_uri not in registered and not options.redirect_uri:
        redirect_uri = registered[0]
    plan = Plan(
        name=server.name,
        url=url,
        resource=found.resource.identifier,
        metadata=found.metadata,
        client=client,
        redirect_uri=redirect_uri,
        scope=scope,
        options=kept,
        dpop_key=_new_dpop_key() if kept.dpop else None,
        idp=idp,
        url_secrets=tuple(variables.values()) or (earlier.url_secrets if earlier else ()),
        lessons=choice.lessons,
        has_guessed_method=choice.has_guessed_method,
        adopted_for=again.adopted_for if again else request.adopted_for,
    )
    return plan, [*settle(server.home), *findings]


def _as_agents_have_it(server: Server, url: str, request: Request, earlier: Plan | None) -> Request:
    """Add to a first login the scope and the app that agents' entries have for it."""
    known = server.home.login_options(server.name).over(
        earlier.options if earlier else LoginOptions()
    )
    found = login_in_agents(server, url, request.options.over(known))
    server.redactor.add(found.client_secret)
    secret = request.client_secret or found.client_secret
    return replace(request, options=request.options.over(found.options), client_secret=secret)


def _read_offer(
    server: Server, http: Http, given: LoginOptions, earlier: Plan | None, remembered: LoginOptions
) -> tuple[Offer, LoginOptions, list[Finding]]:
    anonymous = probe(http, None, server.prefers_sse)
    require_mcp_server(anonymous)

    def walk(remembered: LoginOptions) -> tuple[Offer, LoginOptions, list[Finding]]:
        discovery = discovery_for(http, anonymous, given.over(remembered))
        return read_offer(anonymous, discovery), remembered, discovery.findings

    if earlier is None:
        return walk(remembered)
    same_grant = given.grant in (None, remembered.grant or "authorization-code")
    only_exceptions = LoginOptions.model_validate(remembered.exceptions)
    found, remembered, findings = walk(remembered if same_grant else only_exceptions)
    if _client_of(earlier).belongs_to(found.metadata, remembered.pins_provider):
        return found, remembered, findings
    # What was granted for one issuer, exceptions above all, does not pass to another.
    return walk(LoginOptions())


def _require_near(callback_iss: str | None, metadata: Metadata) -> None:
    if callback_iss and not urls.same_origin(callback_iss, metadata.token_endpoint):
        message = "--callback-iss has to be on the token endpoint's origin."
        raise McpOAuthError(Failure.USAGE, message, "Leave it out. No option allows another.")


def _scope(
    found: Offer, options: LoginOptions, add_scope: str | None, lessons: Lessons
) -> str | None:
    if lessons.refuses_offline:
        return scopes.union(options.scope or scopes.without_offline(found.scope), add_scope)
    scope = scopes.union(options.scope or found.scope, add_scope)
    return scope if options.is_unattended else authorize.with_offline_access(scope, found.metadata)


def _redirect_uri(options: LoginOptions, metadata: Metadata, login: Login) -> str:
    has_worked = login.plan and login.plan.redirect_uri == DEFAULT_REDIRECT_URI
    needed = None if has_worked else quirks.of(metadata.issuer).redirect_uri
    uri = options.redirect_uri or needed or DEFAULT_REDIRECT_URI
    if not urls.is_secure(urls.require_web_url(uri, "redirect URI")):
        raise McpOAuthError(
            Reason.INSECURE_URL,
            "The redirect URI is plain HTTP, where the code would travel in the clear.",
            "Use an https:// address, or one on loopback. Nothing has to listen there.",
        )
    return uri


def _added_scope(
    server: Server, login: Login, given: LoginOptions, remembered: LoginOptions
) -> str | None:
    """Give the scope to add. A step-up asks for the union of what the login has and lacks."""
    if given.scope is not None or given.add_scope == "":
        return given.add_scope
    lacking = scopes.union(given.add_scope, server.store.journal.load().missing_scope)
    if lacking is None:
        return remembered.add_scope
    held = (login.plan.scope if login.plan else None, login.tokens.scope if login.tokens else None)
    return scopes.union(remembered.add_scope, *map(scopes.without_offline, held), lacking)


def _earlier_client(login: Login, earlier: Plan | None, is_unused: bool) -> EarlierClient | None:
    if earlier:
        return _client_of(earlier, is_unused)
    if login.client and login.provider:
        return EarlierClient(login.client, login.provider.issuer, login.provider.token_endpoint)
    if login.client and login.named_issuer:
        return EarlierClient(login.client, login.named_issuer)
    return None


def _client_of(plan: Plan, is_unused: bool = False) -> EarlierClient:
    return EarlierClient(plan.client, plan.metadata.issuer, plan.metadata.token_endpoint, is_unused)


def _find_idp(http: Http, issuer: str | None) -> Metadata:
    issuer = http.require_secure(issuer or "", "identity provider")
    with Http(http.settings) as own:  # The user named this issuer; the MCP server gains no trust.
        metadata = Discovery(own, issuer=issuer).find_issuer([issuer])
    if metadata is None:
        message = f"The identity provider {http.redactor.url(issuer)} publishes no metadata."
        raise McpOAuthError(
            Failure.NO_METADATA,
            message,
            "Repeat the login with --idp-issuer ISSUER, exactly as its ID tokens name it.",
        )
    return metadata


def _new_dpop_key() -> str:
    from ..oauth.signing import ProofKey  # It needs cryptography, which is slow to import.

    return ProofKey.generate()
