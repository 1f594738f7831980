"""Reaches a server of MCP 2026-07-28, which has no session, for a client of any revision."""

import re
from collections.abc import Iterator

from .. import exact_json
from ..mcp import messages
from ..mcp.call import Call, growing_pauses
from ..mcp.client import Answer, Emit
from ..mcp.line import Line
from ..mcp.messages import Message
from ..mcp.streamable import Streamable
from ..transport.reply import Reply

_ANNOTATION = "x-mcp-header"
_FIELD_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

# The keywords of JSON Schema that hold schemas: by name, and alone or in a list.
_BY_NAME = ("$defs", "definitions", "patternProperties", "dependentSchemas")
_ALONE = (
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *("oneOf", "anyOf", "allOf", "not", "if", "then", "else"),
)

_Annotated = tuple[tuple[str, ...], Message]
_HEADER_MISMATCH = -32020
_MOST_TOOL_PAGES = 100
# Offered without their `listChanged` and `subscribe`, which need a stream that is not bridged.
_BRIDGED_CAPABILITIES = ("tools", "resources", "prompts", "completions", "logging")
_NOT_BRIDGED = ("resources/subscribe", "resources/unsubscribe", "tasks/")
_COMPLETE = (None, "complete")
_PAUSES = (0.01, 1.0)


class Stateless:
    """Sends requests that need no session, with the headers that their tools ask for."""

    def __init__(self, line: Line, emit: Emit) -> None:
        self._client = Streamable(line, emit)
        self._tools = _ToolHeaders()

    def request(self, message: Message, call: Call) -> Answer:
        is_call, params = message["method"] == "tools/call", messages.section(message, "params")
        headers = self._tools.for_call(params) if is_call else {}
        answer = self._client.request(message, call, headers)
        if message["method"] == "tools/list":
            answer = Answer(self._tools.learn(answer.message), answer.reply)
        elif is_call and messages.section(answer.message, "error").get("code") == _HEADER_MISMATCH:
            self._list_every_tool(params, call.patience)  # The call was turned away before it ran.
            if (corrected := self._tools.for_call(params)) != headers:
                answer = self._client.request(message, call, corrected)
        return answer

    def _list_every_tool(self, like: Message, patience: float) -> None:
        params = {"_meta": messages.section(like, "_meta")}
        for _ in range(_MOST_TOOL_PAGES):
            listing = self.request(messages.own_request("tools/list", params), Call(patience))
            if not (cursor := messages.section(listing.message, "result").get("nextCursor")):
                return
            params = {**params, "cursor": cursor}


class Bridge:
    """Lets a client that needs `initialize` use a server that speaks only MCP 2026-07-28."""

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
        """Drop it, since that revision has no client notifications over HTTP."""

    def listen(self) -> bool:
        return False

    def close(self, patience: float) -> None:
        """Do nothing, since there is no session to end."""

    def _completed(self, message: Message, call: Call) -> Answer:
        """Repeat a request until its result is complete, with a new id and the same state."""
        # MCP 2026-07-28, "Multi Round-Trip Requests".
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


class _ToolHeaders:
    """Mirrors tool arguments into Mcp-Param-* headers, as MCP 2026-07-28 requires of a client."""

    def __init__(self) -> None:
        self._paths: dict[str, dict[str, tuple[str, ...]]] = {}

    def learn(self, answer: Message) -> Message:
        """Note each listed tool's annotations, and give the list without any that are invalid."""
        return messages.with_tools_where(answer, self._accept)

    def for_call(self, params: Message) -> dict[str, str]:
        headers = {}
        for header, path in self._paths.get(str(params.get("name")), {}).items():
            value: object = params.get("arguments")
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                text = value if isinstance(value, str) else exact_json.encode(value).decode()
                headers[f"Mcp-Param-{header}"] = messages.header_value(text)
        return headers

    def _accept(self, tool: object) -> bool:
        found = list(_annotated(messages.section(tool, "inputSchema"), ()))
        names = [schema[_ANNOTATION] for _, schema in found]
        valid = all(isinstance(name, str) and _FIELD_NAME.fullmatch(name) for name in names)
        valid = valid and all(
            path and schema.get("type") in ("string", "integer", "boolean")
            for path, schema in found
        )
        if (
            not valid
            or len({name.lower() for name in names}) < len(names)
            or not isinstance(tool, dict)
        ):
            return False
        self._paths[str(tool.get("name"))] = {schema[_ANNOTATION]: path for path, schema in found}
        return True


def _annotated(schema: object, path: tuple[str, ...]) -> Iterator[_Annotated]:
    """Find each annotation, with its path."""
    # One that `properties` alone do not lead to is invalid, and comes with an empty path.
    if not isinstance(schema, dict):
        return
    if _ANNOTATION in schema:
        yield path, schema
    for name, inner in messages.section(schema, "properties").items():
        yield from _annotated(inner, (*path, name))
    others = [each for word in _BY_NAME for each in messages.section(schema, word).values()]
    for value in map(schema.get, _ALONE):
        others += value if isinstance(value, list) else [value]
    for other in others:
        yield from (((), found) for _, found in _annotated(other, ()))


def _not_bridged(asked: Message, what: str) -> Message:
    message = (
        f"{what} cannot be bridged between this client and a server of MCP "
        f"{messages.STATELESS_VERSION}. Do not retry. It needs a client that speaks that revision."
    )
    return messages.error_answer(asked["id"], messages.METHOD_NOT_FOUND, message)
