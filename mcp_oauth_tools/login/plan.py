"""Settles a login before a person is asked: its URL, options, provider, scope and client."""

from dataclasses import dataclass, field

from .. import scopes, urls
from ..codes import Failure
from ..errors import Finding, McpOAuthError
from ..mcp.probe import probe
from ..models import Metadata
from ..oauth import authorize, device
from ..oauth.discovery import Discovery
from ..servers.connection import connect
from ..servers.server import Server
from ..store.login import Login
from ..store.options import Options
from ..store.records import Plan
from ..store.store import DEFAULT_REDIRECT_URI
from ..transport.http import Http
from .clients import ClientChoice, Earlier
from .offer import Offer, read_offer, require_mcp_server
from .server_url import choose_url, require_keyless

_NEEDED_FOR_GRANT = {
    "jwt-bearer": ("assertion_file",),
    "id-jag": ("idp_issuer", "idp_client_id", "id_token_file"),
}


@dataclass(frozen=True)
class Request:
    url: str | None = None
    options: Options = field(default_factory=Options)
    client_secret: str | None = None


def make_plan(
    server: Server, request: Request, again: Plan | None = None
) -> tuple[Plan, list[Finding]]:
    """`again` is an attempt to repeat. Otherwise the last login supplies what is not given."""
    server.redactor.add(request.client_secret)
    is_lent = server.borrowed is not None and server.borrowed.keeper.owner is not None
    if is_lent and (elsewhere := server.kept_elsewhere("login")):
        raise elsewhere  # No agent would use a login that was made here.
    login, pending = server.store.load(), server.store.pending.load()
    attempt = pending.links[-1].plan if pending.links and not request.url else None
    earlier = again or pending.registered or login.plan or attempt
    url = choose_url(server, login, request.url, earlier)
    if earlier and not urls.same_server(earlier.url, url):
        earlier = None
    variables = server.entry.url_variables if server.entry else {}

    with connect(server, url) as http:
        found, remembered, findings = _read_offer(server, http, request.options, earlier)
        options = request.options.over(server.agent.login_options(server.name).over(remembered))
        _require_usable(options, found.metadata)
        if not (options.is_unattended or options.device or options.resource):
            require_keyless(found.resource.identifier, url, variables)
        add_scope = _added_scope(server, login, request.options, remembered)
        scope = scopes.union(options.scope or found.scope, add_scope)
        if not options.is_unattended:
            scope = authorize.with_offline_access(scope, found.metadata)
        redirect_uri = urls.require_secure(
            options.redirect_uri or DEFAULT_REDIRECT_URI, "redirect URI", server.redactor
        )
        known = _earlier_client(login, earlier, is_unused=earlier is pending.registered)
        choice = ClientChoice(
            server, found.metadata, options, request.options, request.client_secret, known
        )
        client = choice.obtain(http, redirect_uri, scope)
        idp = _find_idp(http, options.idp_issuer) if options.grant == "id-jag" else None

    # What the config says is read anew each time, so only what the user gave is remembered.
    # The flow is kept too, since it says how this login is finished.
    kept = request.options.over(remembered).but(add_scope=add_scope, device=options.device)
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
        dpop_key=_new_dpop_key() if options.dpop else None,
        idp=idp,
        url_secrets=tuple(variables.values()) or (earlier.url_secrets if earlier else ()),
    )
    return plan, [*server.settle_home(), *findings]


def _read_offer(
    server: Server, http: Http, given: Options, earlier: Plan | None
) -> tuple[Offer, Options, list[Finding]]:
    anonymous = probe(http, None, server.prefers_sse)
    require_mcp_server(anonymous)

    def walk(remembered: Options) -> tuple[Offer, Options, list[Finding]]:
        options = given.over(remembered)
        issuer = options.issuer and urls.require_secure(options.issuer, "issuer", server.redactor)
        discovery = Discovery(http, anonymous.challenge, issuer, options.resource)
        return read_offer(anonymous, discovery), remembered, discovery.findings

    if earlier is None:
        return walk(Options())
    same_grant = given.grant in (None, earlier.options.grant or "authorization-code")
    only_exceptions = Options.model_validate(earlier.options.exceptions)
    found, remembered, findings = walk(earlier.options if same_grant else only_exceptions)
    if _client_of(earlier).belongs_to(found.metadata, bool(earlier.options.issuer)):
        return found, remembered, findings
    # What was granted for one issuer, exceptions above all, does not pass to another.
    return walk(Options())


def _require_usable(options: Options, metadata: Metadata) -> None:
    if reserved := sorted(authorize.RESERVED_PARAMS & (options.params or {}).keys()):
        message = f"--param cannot set {reserved[0]}, which the login itself decides."
        raise McpOAuthError(Failure.USAGE, message, "Use its own option, if it has one.")
    for name in _NEEDED_FOR_GRANT.get(options.grant or "", ()):
        if not getattr(options, name):
            message = f"--grant {options.grant} needs --{name.replace('_', '-')}."
            raise McpOAuthError(Failure.USAGE, message, "Add it.")
    if options.is_unattended:
        return
    if options.device:
        device.endpoint(metadata)
    else:
        authorize.require_code_flow(metadata, bool(options.assume_pkce))


def _added_scope(server: Server, login: Login, given: Options, remembered: Options) -> str | None:
    """A step-up asks for the union of what the login has and what it lacks."""
    if given.scope is not None or given.add_scope == "":
        return given.add_scope
    last = server.store.journal.load().last
    lacking = scopes.union(given.add_scope, last.missing_scope if last else None)
    if lacking is None:
        return remembered.add_scope
    held = (login.plan.scope if login.plan else None, login.tokens.scope if login.tokens else None)
    return scopes.union(remembered.add_scope, *map(scopes.without_offline, held), lacking)


def _earlier_client(login: Login, earlier: Plan | None, is_unused: bool) -> Earlier | None:
    if earlier:
        return _client_of(earlier, is_unused)
    if login.client and login.provider:
        return Earlier(login.client, login.provider.issuer, login.provider.token_endpoint)
    return (
        Earlier(login.client, login.named_issuer) if login.client and login.named_issuer else None
    )


def _client_of(plan: Plan, is_unused: bool = False) -> Earlier:
    return Earlier(plan.client, plan.metadata.issuer, plan.metadata.token_endpoint, is_unused)


def _find_idp(http: Http, issuer: str | None) -> Metadata:
    issuer = urls.require_secure(issuer or "", "identity provider", http.redactor)
    with Http(http.settings) as own:  # The user named this issuer; the MCP server gains no trust.
        metadata = Discovery(own, issuer=issuer).find_issuer([issuer])
    if metadata is None:
        message = f"The identity provider {http.redactor.url(issuer)} publishes no metadata."
        raise McpOAuthError(Failure.NO_METADATA, message, "Check --idp-issuer.")
    return metadata


def _new_dpop_key() -> str:
    from ..oauth.signing import ProofKey

    return ProofKey.generate()
