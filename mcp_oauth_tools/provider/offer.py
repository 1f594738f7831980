"""What a server and its provider offer a new login, and whether one can be made from that."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from .. import redact, scopes, urls
from ..codes import Failure, Reason, Trait
from ..errors import McpOAuthError
from ..mcp.outcome import Probe
from ..models import Metadata
from ..oauth import authorize, device
from ..oauth.discovery import Discovery, Resource, default_endpoints, no_metadata
from ..redact import Redactor
from ..store.records import LoginOptions
from ..transport import challenge
from ..transport.http import Http

_NO_SUCH_PATH = (401, 403, 404, 410)  # AWS API Gateway says 403, and a server for keys 401.
_NEEDED_FOR_GRANT = {
    "jwt-bearer": ("assertion_file",),
    "id-jag": ("idp_issuer", "idp_client_id", "id_token_file"),
}


@dataclass(frozen=True)
class Offer:
    resource: Resource
    metadata: Metadata
    scope: str | None
    is_guessed: bool  # There is no metadata, and the endpoints are the defaults of MCP 2025-03-26.
    requires_dpop: bool
    asks_for_dpop: bool  # Its challenge names no other scheme, whatever the provider can do.


def require_mcp_server(anonymous: Probe) -> None:
    """Raise unless an MCP server may be there. One that refuses may still say how to log in."""
    is_refusal = anonymous.code in (Reason.FORBIDDEN, Reason.RPC_ERROR) or anonymous.status == 401
    may_be_refusal = is_refusal or anonymous.has(Trait.TURNED_AWAY) or _is_sent_away(anonymous)
    if anonymous.error and not may_be_refusal:
        raise anonymous.error


def discovery_for(http: Http, anonymous: Probe, options: LoginOptions) -> Discovery:
    return Discovery(http, anonymous.challenge, options.issuer, options.resource, options.endpoints)


def read_offer(anonymous: Probe, discovery: Discovery) -> Offer:
    try:
        resource = discovery.find_resource()
    except McpOAuthError as error:
        if anonymous.error and _is_sent_away(anonymous) and not error.is_outage:
            raise anonymous.error from None
        raise
    published = discovery.find_provider(resource)
    metadata = published or _without_metadata(anonymous, discovery)
    # "Scope Selection Strategy": the challenge's, else the resource's, else none.
    scope = scopes.union(anonymous.challenge.get("scope")) or scopes.union(*resource.scopes)
    asks_for_dpop = challenge.ONLY_DPOP in anonymous.challenge
    requires_dpop = resource.requires_dpop or (
        asks_for_dpop and bool(metadata.dpop_signing_alg_values_supported)
    )
    algorithms = (resource.dpop_algorithms, metadata.dpop_signing_alg_values_supported)
    if requires_dpop and any(listed and "ES256" not in listed for listed in algorithms):
        raise McpOAuthError(
            Failure.FLOW_UNSUPPORTED,
            "The server requires DPoP, and does not take ES256, with which we sign.",
            "Its operator has to allow ES256.",
        )
    return Offer(resource, metadata, scope, published is None, requires_dpop, asks_for_dpop)


def require_guessed_page(http: Http, metadata: Metadata) -> None:
    """Raise if the guessed sign-in page is not there, rather than send a person to it."""
    reply = http.fetch("GET", metadata.authorization_endpoint or "")
    if reply.status in _NO_SUCH_PATH:
        raise no_metadata(
            f"The server publishes no OAuth metadata, and lacks the default endpoints: "
            f"{reply.summary}."
        )


def require_usable(
    found: Offer, options: LoginOptions, url: str, redactor: Redactor, variables: Mapping[str, str]
) -> None:
    metadata = found.metadata
    if reserved := sorted(authorize.RESERVED_PARAMS & (options.params or {}).keys()):
        message = f"--param cannot set {reserved[0]}, which the login itself decides."
        raise McpOAuthError(Failure.USAGE, message, "Use its own option, if it has one.")
    for name in _NEEDED_FOR_GRANT.get(options.grant or "", ()):
        if not getattr(options, name):
            message = f"--grant {options.grant} needs --{name.replace('_', '-')}."
            raise McpOAuthError(Failure.USAGE, message, "Add it.")
    # The exception may have been for another issuer than the one that was found with it.
    for each in filter(None, (url, metadata.token_endpoint, metadata.authorization_endpoint)):
        urls.require_secure(each, "address", redactor, lambda: bool(options.allow_http))
    if options.is_unattended:
        return
    if options.device:
        device.endpoint(metadata)
        return
    if options.token_endpoint and metadata.authorization_endpoint is None:
        message = "The provider does not say where a person approves."
        remedy = "Repeat the login with --authorization-endpoint URL added."
        raise McpOAuthError(Failure.NO_METADATA, message, remedy, needs_person=True)
    if options.grant is None:  # Whoever names the grant knows better than the list.
        authorize.require_code_grant(metadata)
    authorize.require_code_flow(metadata, bool(options.assume_pkce))
    if not (options.resource or metadata.require_pushed_authorization_requests):
        _require_keyless(found, url, variables)


def _is_sent_away(anonymous: Probe) -> bool:
    """Say whether it redirects to a sign-in page in place of a 401, and has not just moved."""
    is_led_to_a_page = anonymous.moved_to and anonymous.code in (Failure.NOT_MCP, Reason.WRONG_URL)
    return anonymous.code is Reason.REDIRECTED or bool(is_led_to_a_page)


def _without_metadata(anonymous: Probe, discovery: Discovery) -> Metadata:
    url = discovery.http.settings.server_url
    if anonymous.rejected:
        return default_endpoints(url)
    raise anonymous.error or McpOAuthError(
        Reason.NO_LOGIN_NEEDED,
        f"{discovery.http.redactor.url(url)} answers without a login, and offers none.",
        "Add it to the agent's config with its url alone.",
    )


def _require_keyless(found: Offer, url: str, variables: Mapping[str, str]) -> None:
    """Raise if the resource has a key, since it stands in the link, which goes through chat."""
    named = (value for name, value in variables.items() if redact.is_secret_name(name))
    keys = (key for key in (*urls.keys_in(url), *named) if len(key) >= redact.SHORTEST_SECRET)
    if any(key in unquote(found.resource.identifier) for key in keys):
        remedy = (
            "Repeat the login with --resource RESOURCE added, where that is the URL without its "
            "key. That may widen where the token is good: ask the person first."
        )
        if found.metadata.device_authorization_endpoint:
            remedy = "Repeat the login with --device added, whose link has no resource in it."
        raise McpOAuthError(
            Failure.URL_HAS_SECRET,
            "The link would show the key that is in this server's URL.",
            remedy,
            needs_person=True,
        )
