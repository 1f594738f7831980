"""What one client may reach: the headers that limit its calls, and the tools that it is offered."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, NamedTuple

from .. import urls
from ..codes import Failure
from ..credential.credential import Credential
from ..errors import McpOAuthError
from ..home.entry import without_headers
from ..home.proxied import Proxied
from ..home.server import Server, mismatch
from ..mcp import messages
from ..mcp.messages import Message
from ..redact import printable
from ..store.connections import Connections, agent_of

_INVALID_PARAMS = -32602  # MCP, "Tools": the error for a tool that is not there.
_UNSENT = "The request was not sent, since one of its limits might not hold."
_NO_LIMITS = Proxied()


class Limits:
    """What one client may reach with a shared credential, by the options that its entry gives."""

    def __init__(self, credential: Credential, asked: Proxied = _NO_LIMITS) -> None:
        self.credential = credential
        self.asked = asked
        self.own = asked.own_headers
        self._seen: _Seen | None = None

    @property
    def url(self) -> str:
        """The login's URL, with what this client adds to its query."""
        url, entry = self.credential.url, self._look().server.entry
        added = [*urls.params(self.asked.url), *urls.params(entry and entry.own_url)]
        return urls.with_params(url, added)

    def server(self) -> Server:
        """Give the server with the holder's headers and this client's. Raise if one is unknown."""
        if (seen := self._look()).refusal:
            raise replace(seen.refusal)
        return seen.server

    def refusal(self, request: Message) -> Message | None:
        """Give the answer to a request for something that this client is not offered."""
        method, params, tools = (
            request["method"],
            messages.section(request, "params"),
            self.asked.tools,
        )
        if method == "tools/call" and not tools.allows(params.get("name")):
            why = "The operator has switched this tool off. The call was not sent."
        elif (kind := _kind_of(method, params)) in tools.withheld:
            why = f"The operator has switched this server's {kind} off."
        else:
            return None
        return messages.error_answer(request["id"], _INVALID_PARAMS, why)

    def _look(self) -> "_Seen":
        shared = self.credential.server
        stamp = self.own.agent and shared.store.connections.stamp
        if (seen := self._seen) and seen.shared is shared and seen.stamp == stamp:
            return seen
        record, refusal = shared.store.connections.load(), None
        server = shared.seen_by(self.own, record)
        self.credential.echoes.learn(server, self.credential.login, self.credential.url)
        try:
            _require_known(server, self.own.agent, record)
            self._require_compatible(shared, server)
        except McpOAuthError as error:
            refusal = error
        seen = self._seen = _Seen(shared, stamp, server, refusal)
        return seen

    def _require_compatible(self, shared: Server, server: Server) -> None:
        """Refuse to go on where the login cannot keep to a limit of the entry's."""
        if cause := mismatch(shared, self.credential.login, self.credential.url, self.asked):
            remedy = "See what mends it, and then restart the agent."
            raise _unknown(f"Its entry {cause}.", remedy, server.command("diagnose"))


class _Seen(NamedTuple):
    shared: Server
    stamp: object  # Of our record.
    server: Server
    refusal: McpOAuthError | None


def _kind_of(method: str, params: Message) -> str:
    """Say what a request is about, such as "prompts"."""
    if method == "completion/complete":  # Its reference is of the type ref/prompt or ref/resource.
        return f"{messages.section(params, 'ref').get('type')}s".removeprefix("ref/")
    return method.partition("/")[0]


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
        connect = server.command("connect", "--to", agent_of(agent))
        if not record.serves(agent):
            cause = f"{agent} was disconnected from {server.name}, or never connected here."
            raise _unknown(cause, "Connect it, and then restart it.", connect)
    if server.name in home.names:
        with suppress(McpOAuthError):
            server.store.connections.note_limits(server.has_limits)
    elif record.entry_has_limits or home.has_misplaced(server.name):
        cause = f"{config} no longer has the entry {server.name} where it belongs."
        raise _unknown(cause, "Put it back. Or take all of it out, and connect again.", connect)
    if entry := server.entry:
        home.require_set(entry.own_url, *without_headers(entry.headers, ["authorization"]).values())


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
