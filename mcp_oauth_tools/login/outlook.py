"""`discover`: every step towards a login, and what each shows. It writes nothing."""

from dataclasses import dataclass, field, replace
from typing import Literal

from .. import scopes, urls
from ..codes import Failure, Notice, Reason
from ..errors import Finding, McpOAuthError
from ..mcp.probe import probe
from ..oauth import authorize
from ..oauth.discovery import Discovery
from ..oauth.grants import CLIENT_CREDENTIALS, REFRESH_TOKEN
from ..redact import Redactor
from ..servers.context import Context
from ..store.options import Options
from ..transport.http import Http
from ..transport.settings import Settings
from .offer import Offer, read_offer, require_mcp_server

_RULES = {
    "challenge": "A request with no token gets 401 and WWW-Authenticate (RFC 9728 §5.1).",
    "resource_metadata": "The server publishes its identifier and its issuers (RFC 9728 §3).",
    "server_metadata": "The issuer publishes its endpoints under its own name (RFC 8414 §3.3).",
    "pkce": "code_challenge_methods_supported lists S256 (MCP, Authorization Code Protection).",
    "client": "A client can register, or use a metadata document (MCP, Client Registration).",
}


@dataclass(frozen=True)
class Step:
    name: str
    outcome: Literal["passed", "failed", "not_reached"]
    rule: str
    url: str | None = None
    detail: str | None = None
    fix: str | None = None


@dataclass
class Outlook:
    url: str
    login: Literal["works", "needs_client", "not_needed", "blocked"] = "blocked"
    routes: list[str] = field(default_factory=list)
    refresh_token: Literal["expected", "unknown", "unlikely"] | None = None
    resource: str | None = None
    issuer: str | None = None
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None
    registration_endpoint: str | None = None
    scopes: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    error: McpOAuthError | None = None

    def note(
        self, name: str, url: str | None, detail: str = "", error: McpOAuthError | None = None
    ) -> None:
        if error:
            self.steps.append(Step(name, "failed", _RULES[name], url, error.message, error.remedy))
        else:
            self.steps.append(Step(name, "passed", _RULES[name], url, detail))


def discover_login(context: Context, typed_url: str, options: Options) -> Outlook:
    agent = context.roster().agent
    entries = filter(None, map(agent.entry, agent.names))
    redactor = Redactor(*(secret for entry in entries for secret in entry.secrets))
    url = urls.as_typed(typed_url, redactor)
    outlook = Outlook(redactor.url(url))
    settings = Settings(
        url, context.timeout, environ=agent.environ, trace=context.trace, redactor=redactor
    )
    try:
        with Http(settings) as http:
            found = _walk(http, options, outlook)
        _describe(found, outlook, redactor)
        _judge_routes(found, options, outlook)
    except McpOAuthError as error:
        if error.code is Reason.NO_LOGIN_NEEDED:
            outlook.login = "not_needed"
            del outlook.steps[1:]  # Metadata that such a server lacks is no failure.
        else:
            outlook.error = error
            finding = Finding(
                error.code, "error", error.message, error.remedy, None, error.needs_person
            )
            outlook.findings.insert(0, finding)
    outlook.steps = [
        replace(each, url=each.url and redactor.url(each.url)) for each in outlook.steps
    ]
    reached = {step.name for step in outlook.steps}
    outlook.steps += [
        Step(name, "not_reached", _RULES[name]) for name in _RULES if name not in reached
    ]
    return outlook


def _walk(http: Http, options: Options, outlook: Outlook) -> Offer:
    anonymous = probe(http, None)
    url = http.settings.server_url
    if anonymous.accepted:
        outlook.note("challenge", url, "The server lists its tools without a token.")
    elif anonymous.rejected:
        pointer = "names" if "resource_metadata" in anonymous.challenge else "does not name"
        outlook.note("challenge", url, f"The server asks for a token, and {pointer} its metadata.")
    else:
        outlook.note("challenge", url, error=anonymous.error)
    require_mcp_server(anonymous)
    discovery = Discovery(http, anonymous.challenge, options.issuer, options.resource)
    try:
        return read_offer(anonymous, discovery)
    finally:
        for attempt in discovery.attempts:
            outlook.note(attempt.stage, attempt.url, "Found, and valid.", attempt.error)
        outlook.findings += discovery.findings


def _describe(found: Offer, outlook: Outlook, redactor: Redactor) -> None:
    metadata = found.metadata
    outlook.resource = redactor.url(found.resource.identifier)
    outlook.issuer = redactor.url(metadata.issuer)
    for name in ("authorization_endpoint", "token_endpoint", "registration_endpoint"):
        setattr(outlook, name, getattr(metadata, name) and redactor.url(getattr(metadata, name)))
    outlook.scopes = scopes.split(
        scopes.shown(authorize.with_offline_access(found.scope, metadata), redactor)
    )
    grants = metadata.grant_types_supported
    if scopes.OFFLINE in outlook.scopes or REFRESH_TOKEN in (grants or ()):
        outlook.refresh_token = "expected"
    else:
        outlook.refresh_token = "unlikely" if grants else "unknown"
    if not found.resource.issuers:
        message = "The server has no resource metadata, which MCP has required since 2025-06-18."
        remedy = "A login follows MCP 2025-03-26. The operator should publish RFC 9728 metadata."
        outlook.findings.append(Finding.of(Notice.LEGACY_DISCOVERY, message, remedy))


def _judge_routes(found: Offer, options: Options, outlook: Outlook) -> None:
    metadata, obstacle = found.metadata, None
    try:
        authorize.require_code_flow(metadata, bool(options.assume_pkce))
        outlook.routes.append("paste")
    except McpOAuthError as error:
        obstacle = error
    outlook.note("pkce", metadata.authorization_endpoint, "S256 will be used.", obstacle)
    if metadata.device_authorization_endpoint:
        outlook.routes.append("device")
    if CLIENT_CREDENTIALS in (metadata.grant_types_supported or ()):
        outlook.routes.append("client-credentials")
    takes_document = metadata.client_id_metadata_document_supported
    by_document = " It takes a --client-metadata-url." if takes_document else ""
    if metadata.registration_endpoint:
        detail = f"Dynamic registration is offered (not tried here).{by_document}"
        outlook.note("client", metadata.registration_endpoint, detail)
    elif by_document:
        outlook.note("client", None, f"There is no dynamic registration.{by_document}")
    else:
        remedy = "Make an OAuth app at the provider, and log in with --client-id."
        lack = McpOAuthError(Failure.CLIENT_NEEDED, "Neither is offered.", remedy)
        outlook.note("client", None, error=lack)
    if obstacle and not outlook.routes:
        raise obstacle
    registers = metadata.registration_endpoint and outlook.routes != ["client-credentials"]
    outlook.login = "works" if registers else "needs_client"
