"""What a server and its provider publish, as a new login needs to know it."""

from dataclasses import dataclass

from .. import redact, scopes
from ..errors import McpOAuthError
from ..mcp.outcome import Probe
from ..models import Metadata
from ..oauth.discovery import Discovery, Resource, default_endpoints

# A server that refuses in these ways may still publish how to log in.
_WORTH_ASKING_ON = ("accepted", "rejected", "insufficient_scope", "forbidden", "rpc_error")


@dataclass(frozen=True)
class Survey:
    resource: Resource
    metadata: Metadata
    scope: str | None


def require_mcp_server(anonymous: Probe) -> None:
    if anonymous.error and anonymous.code not in _WORTH_ASKING_ON and anonymous.status != 401:
        raise anonymous.error


def survey(anonymous: Probe, discovery: Discovery) -> Survey:
    resource = discovery.find_resource()
    metadata = discovery.find_provider(resource) or _without_metadata(anonymous, discovery)
    # "Scope Selection Strategy": the challenge's, else the resource's, else none.
    scope = scopes.union(anonymous.challenge.get("scope")) or scopes.union(*resource.scopes)
    return Survey(resource, metadata, scope)


def _without_metadata(anonymous: Probe, discovery: Discovery) -> Metadata:
    url = discovery.http.settings.server_url
    if anonymous.rejected:
        return default_endpoints(url)
    raise anonymous.error or McpOAuthError(
        "no_login_needed",
        f"{redact.url(url)} answers without a login, and offers none.",
        "Add it to config.yaml with its url alone.",
    )
