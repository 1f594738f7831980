"""The limits of a login's holder, which every other entry has to keep to as well."""

from ..home.entry import WrittenEntry, without_headers
from ..home.proxied import Proxied, proxied_by
from ..home.server import Server
from ..home.tool_filter import ToolFilter
from ..machine.entries import AgentEntry
from ..machine.homes import home_at
from ..store.connections import Connection


def is_holders_entry(server: Server, entry: AgentEntry) -> bool:
    """Say whether the proxy reads this very entry, whose settings can then stay where they are."""
    return (entry.config.id, entry.name) == (server.home.agent_id, server.name)


def other_login_held_by(server: Server, entry: AgentEntry) -> Server | None:
    """Give the login whose holder's entry this is, if that is not the server's."""
    if not (entry.config.is_profile and entry.raw) or is_holders_entry(server, entry):
        return None
    held = Server.of(home_at(server.home.context, entry.config.file.parent), entry.name)
    return held if held.store.token_stamp else None


def holders_filter(server: Server) -> ToolFilter:
    written = WrittenEntry(server.home.written(server.name), server.home.environ)
    return written.tool_filter.both(holders_proxy(server).tools)


def holders_headers(server: Server) -> dict[str, str]:
    """Give all that the holder sends. Every proxy adds those under `headers` by itself."""
    sent = server.entry.headers if server.entry else {}
    return without_headers({**holders_proxy(server).headers, **sent}, ["authorization"])


def holders_proxy(server: Server) -> Proxied:
    """Give the options of the holder's own proxy, or none where its entry is direct."""
    proxied = server.entry.proxied if server.entry and not server.borrowed else None
    return proxied or Proxied()


def imposed_on(entry: AgentEntry, connection: Connection | None) -> Proxied:
    """Give the limits that `connect` took from the holder, and that the user has not repeated."""
    imposed = proxied_by(connection.imposed if connection else ()) or Proxied()
    stated = (*entry.config.tool_filter(entry.raw).exclude, *entry.written.tools.exclude)
    once = tuple(each for each in imposed.tools.exclude if stated.count(each) < 2)
    return imposed._replace(tools=imposed.tools._replace(exclude=once))
