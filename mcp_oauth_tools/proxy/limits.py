"""What one client may reach: the headers that limit its calls, and the tools that it is offered."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..codes import Failure
from ..credential.credential import Credential
from ..errors import McpOAuthError
from ..home.server import Server
from ..mcp import messages
from ..mcp.messages import Message
from ..redact import printable
from ..store.connections import Connections

_INVALID_PARAMS = -32602  # MCP, "Tools": the error for a tool that is not there.
_UNSENT = "The request was not sent, since a header that limits it might be missing."


class ToolFilter(NamedTuple):
    """Keeps tools from an agent whose own config has no way to."""

    include: Sequence[str]
    exclude: Sequence[str]

    def allows(self, name: object) -> bool:
        def matches(patterns: Sequence[str]) -> bool:
            return any(name == each or fnmatchcase(str(name), each) for each in patterns)

        if not isinstance(name, str):  # JavaScript would read ["delete"] as "delete".
            return not (self.include or self.exclude)
        return (not self.include or matches(self.include)) and not matches(self.exclude)

    def refusal(self, call: Message) -> Message | None:
        if self.allows(messages.section(call, "params").get("name")):
            return None
        why = "The operator has switched this tool off. The call was not sent."
        return messages.error_answer(call["id"], _INVALID_PARAMS, why)


_ALL_TOOLS = ToolFilter((), ())


class Limits:
    """What one client may reach with a shared credential: its own headers, and its tools."""

    def __init__(
        self, credential: Credential, agent: str | None = None, tools: ToolFilter = _ALL_TOOLS
    ) -> None:
        self.credential = credential
        self.agent = agent  # The one whose settings `connect` has kept for this client.
        self.tools = tools
        self._known: tuple[Server, object, Server] | None = None

    def server(self) -> Server:
        """Give the server with the holder's headers and this client's. Raise if one is unknown."""
        shared = self.credential.server
        stamp = self.agent and shared.store.connections.stamp
        if not ((known := self._known) and known[0] is shared and known[1] == stamp):
            known = self._known = shared, stamp, self._limited(shared)
        return known[2]

    def _limited(self, shared: Server) -> Server:
        record = shared.store.connections.load()
        server = shared.seen_by(self.agent, record)
        _require_known(server, self.agent, record)
        self.credential.echoes.learn(server, self.credential.login, self.credential.url)
        return server


def _require_known(server: Server, agent: str | None, record: Connections) -> None:
    """Refuse to go on without a header that may limit what a call can do."""
    home = server.home
    config, connect = server.home.path / server.words.config, server.command("connect")
    if error := home.config_error:
        raise _unknown(error.message, error.remedy)
    if _has_stray_headers(home.written(server.name)):
        cause = f"In {config}, the headers of {server.name} are not names with values."
        remedy = (
            "Check the spelling of `headers`, each line's indent, and the space after its colon."
        )
        raise _unknown(cause, remedy)
    if agent and agent != home.agent_id:
        connect = server.command("connect", "--to", agent)
        if agent not in record.agents:
            cause = f"{agent} was disconnected from {server.name}, or never connected here."
            raise _unknown(cause, "Connect it, and then restart it.", connect)
    if server.name in home.names:
        with suppress(McpOAuthError):
            server.store.connections.note_limits(server.has_limits)
    elif record.entry_has_limits or home.has_misplaced(server.name):
        cause = f"{config} no longer has the entry {server.name} where it belongs."
        raise _unknown(cause, "Put it back. Or take all of it out, and connect again.", connect)
    headers = server.entry.headers.items() if server.entry else ()
    home.require_set(*(value for name, value in headers if name.lower() != "authorization"))


def _has_stray_headers(entry: Mapping[str, Any]) -> bool:
    """Spot a typo that YAML parses: a header that has become a key of the entry, or a string."""
    headers, others = entry.get("headers", {}), [str(key) for key in entry if key != "headers"]
    if not isinstance(headers, dict) or any(
        isinstance(v, dict | list | None) for v in headers.values()
    ):
        return True
    is_misspelt = get_close_matches("headers", [key.lower() for key in others], cutoff=0.8)
    return bool(is_misspelt) or any("-" in key and key != key.lower() for key in others)


def _unknown(cause: str, remedy: str, command: str | None = None) -> McpOAuthError:
    return McpOAuthError(Failure.LIMITS_UNKNOWN, printable(f"{_UNSENT} {cause}"), remedy, command)
