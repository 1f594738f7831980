"""Remembers how the server introduces itself, and answers for it while it cannot be asked."""

from contextlib import suppress
from functools import cached_property

from .. import exact_json
from ..credential.credential import Credential
from ..errors import McpOAuthError
from ..mcp import messages
from ..mcp.messages import Message
from ..store.catalog import Catalog

# Each list's method, with its member of the result.
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_KINDS = ("tools", "prompts", "resources")


class StandIn:
    def __init__(self, credential: Credential) -> None:
        self._credential = credential
        self._pages: tuple[object, list[object]] = (None, [])  # The next cursor, and the tools.
        self.has_guessed = False  # Then the client may ask for a list that the server lacks.

    @cached_property
    def _catalog(self) -> Catalog:
        with suppress(McpOAuthError):
            return self._credential.server.store.catalog.load(self._credential.url)
        return Catalog(url_digest="")

    @property
    def knows_tools(self) -> bool:
        return self._catalog.tools is not None

    def learn(self, asked: Message, answer: Message) -> None:
        method, result = asked["method"], messages.section(answer, "result")
        if method == "server/discover":
            self._keep("discovery", result or None)
        elif method == "initialize" and result:
            self._keep("hello", result)
        elif method == "tools/list" and isinstance(result.get("tools"), list):
            cursor = messages.section(asked, "params").get("cursor")
            expected, earlier = self._pages
            if cursor in (None, expected):
                tools = [*(earlier if cursor else ()), *result["tools"]]
                self._pages = result.get("nextCursor"), tools
                if not result.get("nextCursor"):
                    self._keep("tools", tools)

    def hello(self, params: Message, cause: McpOAuthError) -> Message:
        version, known = messages.handshake_version(params), self._catalog.hello
        if known is None:
            self.has_guessed = True
            server = self._credential.server
            known = {
                "capabilities": {kind: {} for kind in _KINDS},
                "serverInfo": {**messages.CLIENT_INFO, "name": server.name},
            }
            if not cause.needs_login:  # With no tool to call, the model has no other way to know.
                known["instructions"] = (
                    f"{server.name} was out of reach when this connection began ({cause.code}). "
                    f"While it has no tools, this says why: {server.command('diagnose')}"
                )
        if known.get("protocolVersion") in messages.HANDSHAKE_VERSIONS:
            version = min(version, known["protocolVersion"])
        offered = messages.section(known, "capabilities")
        changing = {
            kind: {**messages.section(offered, kind), "listChanged": True}
            for kind in _KINDS
            if kind in offered
        }
        return {**known, "protocolVersion": version, "capabilities": {**offered, **changing}}

    def discovery(self) -> Message | None:
        """Give the server's last discovery. Only one that has spoken 2026-07-28 is said to."""
        return self._catalog.discovery

    def listing(self, method: str) -> Message:
        return {LISTS[method]: (method == "tools/list" and self._catalog.tools) or []}

    def _keep(self, field: str, value: object) -> None:
        credential = self._credential
        value = exact_json.parse(credential.echoes.encode([value]))[0]
        if value != getattr(self._catalog, field):
            self._catalog = self._catalog.but(**{field: value})
            credential.server.store.catalog.update(credential.url, **{field: value})
