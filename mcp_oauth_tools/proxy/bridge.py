"""Lets a client that needs `initialize` use a server that speaks only MCP 2026-07-28."""

from ..mcp import messages
from ..mcp.call import Call, growing_pauses
from ..mcp.client import Answer, Emit
from ..mcp.line import Line
from ..mcp.messages import Message
from ..transport.reply import Reply
from .stateless import Stateless

# Offered without their `listChanged` and `subscribe`, which need a stream that is not bridged.
_BRIDGED_CAPABILITIES = ("tools", "resources", "prompts", "completions", "logging")
_NOT_BRIDGED = ("resources/subscribe", "resources/unsubscribe", "tasks/")
_COMPLETE = (None, "complete")
_PAUSES = (0.01, 1.0)


class Bridge:
    has_session = False
    _discovery: Reply  # It stands for the reply to whatever is answered here.

    def __init__(self, line: Line, emit: Emit) -> None:
        self._server = Stateless(line, emit)
        self._meta: dict[str, object] = {}

    def request(self, message: Message, call: Call) -> Answer:
        method, params = message["method"], messages.section(message, "params")
        if method == "initialize":
            return self._initialize(message, params, call)
        if method == "logging/setLevel":
            self._meta["logLevel"] = params.get("level")
        if method in ("ping", "logging/setLevel"):
            return Answer(messages.result_answer(message, {}), self._discovery)
        if method.startswith(_NOT_BRIDGED):
            return Answer(_not_bridged(message, method), self._discovery)
        return self._completed(messages.stateless(message, **self._meta), call)

    def send(self, message: Message) -> None:
        """That revision has no client notifications over HTTP."""

    def listen(self) -> bool:
        return False

    def close(self, patience: float) -> None:
        """There is no session to end."""

    def _completed(self, message: Message, call: Call) -> Answer:
        """MCP 2026-07-28, "Multi Round-Trip Requests": a retry has a new id and the same state."""
        answer, reply = self._server.request(message, call)
        rounds, pauses = Call(call.patience), growing_pauses(*_PAUSES)
        while (result := messages.section(answer, "result")).get("resultType") not in _COMPLETE:
            if result.get("inputRequests") or "requestState" not in result:
                what = "A request for more input from the client"
                return Answer(_not_bridged(message, what), reply)
            call.pause(min(next(pauses), rounds.time_left))
            if not rounds.time_left:
                raise rounds.timed_out()
            params = {**message["params"], "requestState": result["requestState"]}
            again = messages.own_request(message["method"], params)
            answer, reply = self._server.request(again, call)
        return Answer(messages.with_id(answer, message["id"]), reply)

    def _initialize(self, hello: Message, params: Message, call: Call) -> Answer:
        self._meta["clientInfo"] = messages.section(params, "clientInfo") or messages.CLIENT_INFO
        question = messages.stateless(
            messages.request(hello["id"], "server/discover"), **self._meta
        )
        answer, self._discovery = self._server.request(question, call)
        if "error" in answer:
            return Answer(answer, self._discovery)
        found = messages.section(answer, "result")
        offered = messages.section(found, "capabilities")
        identity = messages.section(messages.section(found, "_meta"), f"{messages.META}serverInfo")
        result: Message = {
            "protocolVersion": messages.handshake_version(params),
            "capabilities": {name: {} for name in _BRIDGED_CAPABILITIES if name in offered},
            "serverInfo": {**messages.CLIENT_INFO, **identity},
        }
        if instructions := found.get("instructions"):
            result["instructions"] = instructions
        return Answer(messages.result_answer(hello, result), self._discovery)


def _not_bridged(asked: Message, what: str) -> Message:
    message = (
        f"{what} cannot be bridged between this client and a server of MCP "
        f"{messages.STATELESS_VERSION}. Do not retry. It needs a client that speaks that revision."
    )
    return messages.error_answer(asked["id"], messages.METHOD_NOT_FOUND, message)
