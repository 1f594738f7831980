"""What agents' entries say about a server that has no login yet."""

from .. import urls
from ..codes import Reason
from ..errors import McpOAuthError
from ..home.server import Server
from .agents import agents_for
from .entries import AgentEntry, every_entry


def url_in_agents(server: Server) -> str:
    """Find the URL that agents have under this name. The user's own come before a project's."""
    named = [each for each in _entries(server) if _is_named(server, each) and each.plain_url]
    found: dict[str, AgentEntry] = {}
    for entry in [each for each in named if not each.config.is_shared] or named:
        url = entry.plain_url or ""
        found |= {} if any(urls.same_endpoint(url, each) for each in found) else {url: entry}
    if len(found) == 1:
        return urls.as_typed(next(iter(found)))
    message = f"No agent's config and no earlier login has a URL for {server.name}."
    if found:
        places = (f"{urls.root(url)} in {entry.title}" for url, entry in found.items())
        message = f"{server.name} has several URLs: {', and '.join(places)}."
    remedy = "Give the server's URL after its name."
    raise McpOAuthError(Reason.URL_UNKNOWN, message, remedy, is_usage=True)


def _entries(server: Server) -> list[AgentEntry]:
    return list(every_entry(agents_for(server.home), server.home.context))


def _is_named(server: Server, entry: AgentEntry) -> bool:
    return entry.name.lower() == server.name.lower()
