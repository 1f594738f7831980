"""Refuses to reach a server without the headers that may limit what a call can do."""

from ...codes import Failure
from ...errors import McpOAuthError
from ...redact import printable
from ...servers.server import Server

_UNSENT = "The request was not sent, since a header that limits it might be missing."


def require_known(server: Server) -> None:
    agent, config = server.agent, server.home.path / server.words.config
    if error := agent.config_error:
        raise _unknown(error.message, error.remedy)
    if server.entry and server.entry.has_unreadable_headers:
        cause = f"In {config}, the headers of {server.name} are not names with values."
        raise _unknown(cause, "Correct them. Each colon needs a space after it.")
    if agent.serving not in (None, agent.id):
        connection = server.store.connections.load().agents.get(agent.serving or "")
        connect = server.command("connect", "--to", agent.serving or "")
        if connection is None:
            cause = f"{agent.serving} was disconnected from {server.name}, or never connected here."
            raise _unknown(cause, "Connect it, and then restart it.", connect)
        if connection.needs_holders_entry and server.name not in agent.names:
            cause = f"{config} no longer has the entry {server.name}, which had headers."
            raise _unknown(cause, "Put it back. Or, to go on without it, connect again.", connect)
    headers = server.entry.headers.items() if server.entry else ()
    agent.require_set(*(value for name, value in headers if name.lower() != "authorization"))


def _unknown(cause: str, remedy: str, command: str | None = None) -> McpOAuthError:
    return McpOAuthError(Failure.LIMITS_UNKNOWN, printable(f"{_UNSENT} {cause}"), remedy, command)
