"""`discover`: every step towards a login, and what each shows. It writes nothing."""

from dataclasses import dataclass, field, replace
from typing import Literal

from .. import quirks, scopes, urls
from ..codes import Failure, Notice, Reason
from ..errors import Finding, McpOAuthError
from ..home.context import Context
from ..machine.homes import home_for
from ..mcp.probe import probe
from ..models import Metadata
from ..oauth import authorize
from ..oauth.client_auth import AUTH_METHODS
from ..oauth.grants import AUTHORIZATION_CODE, CLIENT_CREDENTIALS, REFRESH_TOKEN
from ..provider.offer import (
    Offer,
    discovery_for,
    read_offer,
    require_guessed_page,
    require_mcp_server,
    require_usable,
)
from ..redact import Redactor
from ..store.records import LoginOptions
from ..transport.http import Http
from ..transport.settings import Settings

_RULES = {
    "challenge": "A request with no token gets 401 and WWW-Authenticate (RFC 9728 §5.1).",
    "resource_metadata": "The server publishes its identifier and its issuers (RFC 9728 §3).",
    "server_metadata": "The issuer publishes its endpoints under its own name (RFC 8414 §3.3).",
    "pkce": "code_challenge_methods_supported lists S256 (MCP, Authorization Code Protection).",
    "client": "A client can register, or use a metadata document (MCP, Client Registration).",
}


@dataclass(frozen=True)
class DiscoveryStep:
    name: str
    outcome: Literal["passed", "failed", "not_reached"]
    rule: str
    url: str | None = None
    detail: str | None = None
    fix: str | None = None


@dataclass
class Forecast:
    """What discovery has found, and whether a login would work."""

    url: str
    login: Literal["works", "needs_client", "unknown", "not_needed", "blocked"] = "blocked"
    routes: list[str] = field(default_factory=list)
    refresh_token: Literal["expected", "unknown", "unlikely"] | None = None
    resource: str | None = None
    issuer: str | None = None
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None
    registration_endpoint: str | None = None
    scopes: list[str] = field(default_factory=list)
    steps: list[DiscoveryStep] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    error: McpOAuthError | None = None

    def note(
        self, name: str, url: str | None, detail: str = "", error: McpOAuthError | None = None
    ) -> None:
        if error:
            self.steps.append(
                DiscoveryStep(name, "failed", _RULES[name], url, error.message, error.remedy)
            )
        else:
            self.steps.append(DiscoveryStep(name, "passed", _RULES[name], url, detail))


def discover_login(context: Context, typed_url: str, options: LoginOptions) -> Forecast:
    home = home_for(context)
    entries = filter(None, map(home.entry, home.names))
    redactor = Redactor(*(secret for entry in entries for secret in entry.secrets))
    url = urls.as_typed(typed_url)
    redactor.add(*urls.keys_in(url))
    settings = Settings(
        url,
        context.timeout,
        environ=home.environ,
        trace=context.trace,
        redactor=redactor,
        allows_http=lambda: bool(options.allow_http),
    )
    with Http(settings) as http:
        return forecast_from(http, options)


def forecast_from(http: Http, options: LoginOptions) -> Forecast:
    redactor = http.redactor
    forecast = Forecast(redactor.url(http.settings.server_url))
    try:
        found = _walk(http, options, forecast)
        _describe(found, forecast, redactor)
        _judge_routes(http, found, options, forecast)
        _judge_client(http, found, forecast)
    except McpOAuthError as error:
        if error.code is Reason.NO_LOGIN_NEEDED:
            forecast.login = "not_needed"
            del forecast.steps[1:]  # Metadata that such a server lacks is no failure.
        else:
            forecast.error = error
            finding = Finding(
                error.code, "error", error.message, error.remedy, None, error.needs_person
            )
            forecast.findings.insert(0, finding)
    forecast.steps = [
        replace(each, url=each.url and redactor.url(each.url)) for each in forecast.steps
    ]
    reached = {step.name for step in forecast.steps}
    forecast.steps += [
        DiscoveryStep(name, "not_reached", _RULES[name]) for name in _RULES if name not in reached
    ]
    return forecast


def _walk(http: Http, options: LoginOptions, forecast: Forecast) -> Offer:
    anonymous = probe(http, None)
    url = http.settings.server_url
    if anonymous.accepted:
        forecast.note("challenge", url, "The server lists its tools without a token.")
    elif anonymous.rejected:
        pointer = "names" if "resource_metadata" in anonymous.challenge else "does not name"
        forecast.note("challenge", url, f"The server asks for a token, and {pointer} its metadata.")
    else:
        forecast.note("challenge", url, error=anonymous.error)
    require_mcp_server(anonymous)
    discovery = discovery_for(http, anonymous, options)
    try:
        return read_offer(anonymous, discovery)
    finally:
        for attempt in discovery.attempts:
            forecast.note(attempt.stage, attempt.url, "Found, and valid.", attempt.error)
        forecast.findings += discovery.findings


def _describe(found: Offer, forecast: Forecast, redactor: Redactor) -> None:
    metadata = found.metadata
    forecast.resource = redactor.url(found.resource.identifier)
    forecast.issuer = redactor.url(metadata.issuer)
    for name in ("authorization_endpoint", "token_endpoint", "registration_endpoint"):
        setattr(forecast, name, getattr(metadata, name) and redactor.url(getattr(metadata, name)))
    forecast.scopes = scopes.split(
        scopes.shown(authorize.with_offline_access(found.scope, metadata), redactor)
    )
    grants = metadata.grant_types_supported
    if scopes.OFFLINE in forecast.scopes or REFRESH_TOKEN in (grants or ()):
        forecast.refresh_token = "expected"
    else:
        forecast.refresh_token = "unlikely" if grants else "unknown"
    if found.requires_dpop:
        message = "The server requires DPoP. A login uses it, and agents then need the proxy."
        forecast.findings.append(Finding.of(Notice.DPOP_REQUIRED, message, "Nothing to do."))
    if not found.resource.issuers:
        message = "The server has no resource metadata, which MCP has required since 2025-06-18."
        remedy = "A login follows MCP 2025-03-26. The operator should publish RFC 9728 metadata."
        forecast.findings.append(Finding.of(Notice.LEGACY_DISCOVERY, message, remedy))


def _judge_routes(http: Http, found: Offer, options: LoginOptions, forecast: Forecast) -> None:
    metadata, obstacle = found.metadata, None
    try:
        if found.is_guessed:
            require_guessed_page(http, metadata)
        require_usable(found, options, http.settings.server_url, http.redactor, {})
        forecast.routes.append("paste")
    except McpOAuthError as error:
        obstacle = error
    is_of_pkce = obstacle is None or obstacle.code in (
        Failure.PKCE_UNADVERTISED,
        Failure.PKCE_UNSUPPORTED,
    )
    step = "pkce" if is_of_pkce else "server_metadata"
    forecast.note(step, metadata.authorization_endpoint, "S256 will be used.", obstacle)
    if metadata.device_authorization_endpoint:
        if obstacle:
            http.check(metadata.device_authorization_endpoint, "device endpoint")
        forecast.routes.append("device")
    if CLIENT_CREDENTIALS in (metadata.grant_types_supported or ()):
        forecast.routes.append("client-credentials")
    if obstacle and not forecast.routes:
        raise obstacle


def _judge_client(http: Http, found: Offer, forecast: Forecast) -> None:
    metadata, endpoint = found.metadata, found.metadata.registration_endpoint
    takes_document = metadata.client_id_metadata_document_supported
    by_document = " It takes a --client-metadata-url." if takes_document else ""
    if lack := _why_we_cannot_register(metadata, forecast.routes):
        remedy = "Make an OAuth app at the provider, and log in with --client-id."
        error = None if takes_document else McpOAuthError(Failure.CLIENT_NEEDED, lack, remedy)
        forecast.note("client", endpoint, f"{lack}{by_document}", error)
        forecast.login = "needs_client"
        return
    http.check(endpoint or "", "registration endpoint")
    if metadata.require_pushed_authorization_requests:
        http.check(metadata.pushed_authorization_request_endpoint or "", "endpoint for requests")
    how = "is guessed" if found.is_guessed else "is offered"
    forecast.note("client", endpoint, f"Dynamic registration {how} (not tried here).{by_document}")
    grants = metadata.grant_types_supported or [AUTHORIZATION_CODE]
    has_code = AUTHORIZATION_CODE in grants and "code" in (
        metadata.response_types_supported or ["code"]
    )
    has_route = "device" in forecast.routes or (has_code and not found.is_guessed)
    is_token_fit = found.requires_dpop or not found.asks_for_dpop
    forecast.login = "works" if has_route and is_token_fit else "unknown"


def _why_we_cannot_register(metadata: Metadata, routes: list[str]) -> str | None:
    if routes == ["client-credentials"]:
        return "The only route takes a client that was made beforehand."
    if metadata.registration_endpoint is None:
        return "There is no dynamic registration."
    if quirks.of(metadata.issuer).approves_clients:
        return "This provider registers only clients that it has approved."
    if {*AUTH_METHODS}.isdisjoint(metadata.token_endpoint_auth_methods_supported or AUTH_METHODS):
        return "A client needs a key or a certificate here, so it has to be made beforehand."
    return None
