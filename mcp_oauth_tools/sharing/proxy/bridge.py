"""Lets a client that needs `initialize` use a server that speaks only MCP 2026-07-28."""

from ...mcp import messages
from ...mcp.client import Emit
from ...mcp.line import Call, Line
from ...mcp.messages import Message
from .lasting_streamable import LastingStreamable

# Offered without their `listChanged` and `subscribe`, which need a stream that is not bridged.
_BRIDGED_CAPABILITIES = ("tools", "resources", "prompts", "completions", "logging")
_NOT_BRIDGED = ("resources/subscribe", "resources/unsubscribe", "tasks/")


class Bridge:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._server = LastingStreamable(line, emit)
        self._meta: dict[str, object] = {}

    def request(self, message: Message, call: Call) -> Message:
        method, params = str(message["method"]), messages.section(message, "params")
        if method == "initialize":
            return self._initialize(message, params, call)
        if method == "logging/setLevel":
            self._meta["logLevel"] = params.get("level")
        if method in ("ping", "logging/setLevel"):
            return _result(message, {})
        if method.startswith(_NOT_BRIDGED):
            return _not_bridged(message, method)
        answer = self._server.request(messages.stateless(message, **self._meta), call)
        if messages.section(answer, "result").get("resultType", "complete") != "complete":
            return _not_bridged(message, "A request for more input from the client")
        return answer

    def send(self, message: Message) -> None:
        """That revision has no client notifications over HTTP."""

    def close(self) -> None:
        """Nor any session to end."""

    def _initialize(self, hello: Message, params: Message, call: Call) -> Message:
        self._meta["clientInfo"] = messages.section(params, "clientInfo") or messages.CLIENT_INFO
        question = messages.stateless(
            messages.request(hello["id"], "server/discover"), **self._meta
        )
        answer = self._server.request(question, call)
        if "error" in answer:
            return answer
        found, asked = messages.section(answer, "result"), params.get("protocolVersion")
        offered = messages.section(found, "capabilities")
        identity = messages.section(messages.section(found, "_meta"), f"{messages.META}serverInfo")
        version = asked if asked in messages.HANDSHAKE_VERSIONS else messages.HANDSHAKE_VERSIONS[0]
        result: Message = {
            "protocolVersion": version,
            "capabilities": {name: {} for name in _BRIDGED_CAPABILITIES if name in offered},
            "serverInfo": {**messages.CLIENT_INFO, **identity},
        }
        if instructions := found.get("instructions"):
            result["instructions"] = instructions
        return _result(hello, result)


def _result(asked: Message, result: Message) -> Message:
    return {"jsonrpc": "2.0", "id": asked["id"], "result": result}


def _not_bridged(asked: Message, what: str) -> Message:
    message = (
        f"{what} cannot be bridged between this client and a server of MCP "
        f"{messages.STATELESS_VERSION}. Do not retry. It needs a client that speaks that revision."
    )
    return messages.error_answer(asked["id"], messages.METHOD_NOT_FOUND, message)
