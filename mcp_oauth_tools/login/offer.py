"""What a server and its provider offer a new login: the resource, the endpoints and a scope."""

from dataclasses import dataclass

from .. import scopes
from ..codes import Reason, Trait
from ..errors import McpOAuthError
from ..mcp.outcome import Probe
from ..models import Metadata
from ..oauth.discovery import Discovery, Resource, default_endpoints


@dataclass(frozen=True)
class Offer:
    resource: Resource
    metadata: Metadata
    scope: str | None


def require_mcp_server(anonymous: Probe) -> None:
    """A refusal is no obstacle, since the server may still publish how to log in."""
    is_refusal = anonymous.code in (Reason.FORBIDDEN, Reason.RPC_ERROR) or anonymous.status == 401
    if anonymous.error and not (is_refusal or anonymous.has(Trait.TURNED_AWAY)):
        raise anonymous.error


def read_offer(anonymous: Probe, discovery: Discovery) -> Offer:
    resource = discovery.find_resource()
    metadata = discovery.find_provider(resource) or _without_metadata(anonymous, discovery)
    # "Scope Selection Strategy": the challenge's, else the resource's, else none.
    scope = scopes.union(anonymous.challenge.get("scope")) or scopes.union(*resource.scopes)
    return Offer(resource, metadata, scope)


def _without_metadata(anonymous: Probe, discovery: Discovery) -> Metadata:
    url = discovery.http.settings.server_url
    if anonymous.rejected:
        return default_endpoints(url)
    raise anonymous.error or McpOAuthError(
        Reason.NO_LOGIN_NEEDED,
        f"{discovery.http.redactor.url(url)} answers without a login, and offers none.",
        "Add it to the agent's config with its url alone.",
    )
