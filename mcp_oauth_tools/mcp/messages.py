"""MCP messages and their HTTP headers, for revisions with and without `initialize`."""

import base64
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import urljoin

from .. import exact_json, urls
from ..codes import Reason
from ..errors import McpOAuthError
from ..transport.reply import MESSAGE_LIMIT, Reply
from ..version import VERSION
from . import sse

Message = dict[str, Any]

HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
STATELESS_VERSION = "2026-07-28"
META = "io.modelcontextprotocol/"
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
OPENINGS = ("initialize", "server/discover")
LISTEN = "subscriptions/listen"
CANCELLED = "notifications/cancelled"
EVENT_STREAM = "text/event-stream"
CLIENT_INFO = {"name": "mcp-oauth", "version": VERSION}
HELLO = {"protocolVersion": HANDSHAKE_VERSIONS[0], "capabilities": {}, "clientInfo": CLIENT_INFO}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}

# The parameter that Mcp-Name mirrors. Those of tasks are from SEP-2663.
_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}
_own_numbers = itertools.count(1)
_PLAIN_HEADER_VALUE = re.compile(r"(?!=\?base64\?.*\?=$)[!-~](?:[ -~]*[!-~])?")


def request(number: int | str, method: str, params: Message | None = None) -> Message:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params or {}}


def own_request(method: str, params: Message | None = None) -> Message:
    """Make a request with an id that is none of a client's."""
    return request(f"mcp-oauth-{next(_own_numbers)}", method, params)


def notification(method: str, **params: object) -> Message:
    return {"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})}


def result_answer(asked: Message, result: Message) -> Message:
    return {"jsonrpc": "2.0", "id": asked["id"], "result": result}


def error_answer(number: object, code: int, message: str, data: Message | None = None) -> Message:
    error = {"code": code, "message": message, **({"data": data} if data else {})}
    return {"jsonrpc": "2.0", "id": number, "error": error}


def section(message: object, name: str) -> Message:
    """Give a member that should be an object, or an empty one where it is anything else."""
    value = message.get(name) if isinstance(message, dict) else None
    return value if isinstance(value, dict) else {}


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def is_unknown_method(answer: Message | None) -> bool:
    return section(answer, "error").get("code") == METHOD_NOT_FOUND


def answers(message: Message, asked: Message) -> bool:
    """Say whether it answers that request. An error that is tied to no request has a null id."""
    if "method" in message or not ("result" in message or "error" in message):
        return False
    return message.get("id") == asked.get("id") or (
        "error" in message and message.get("id") is None
    )


def stateless(message: Message, **meta: object) -> Message:
    """Give the request as MCP 2026-07-28 wants it: version and capabilities in every one."""
    defaults = {
        "protocolVersion": STATELESS_VERSION,
        "clientInfo": CLIENT_INFO,
        "clientCapabilities": {},
    }
    ours = {META + name: value for name, value in {**defaults, **meta}.items()}
    params = section(message, "params")
    return {**message, "params": {**params, "_meta": {**section(params, "_meta"), **ours}}}


def stateless_version(message: Message) -> str | None:
    version = section(section(message, "params"), "_meta").get(f"{META}protocolVersion")
    return version if isinstance(version, str) else None


def handshake_version(hello: Message) -> str:
    """Give the revision that a client asks for, if we know it, and else our latest."""
    asked = hello.get("protocolVersion")
    return asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[0]


def session_headers(reply: Reply, result: Message) -> dict[str, str]:
    """Give what every request after `initialize` must carry."""
    values = {
        "Mcp-Session-Id": reply.headers.get("mcp-session-id"),
        "MCP-Protocol-Version": result.get("protocolVersion"),
    }
    return {name: header_value(value) for name, value in values.items() if isinstance(value, str)}


def post_headers(message: Message) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}"}
    if version := stateless_version(message):
        method, params = str(message.get("method")), section(message, "params")
        headers["MCP-Protocol-Version"] = header_value(version)
        headers["Mcp-Method"] = header_value(method)
        if method in _NAMED_BY:
            headers["Mcp-Name"] = header_value(str(params.get(_NAMED_BY[method])))
    return headers


def header_value(text: str) -> str:
    """Encode a value by MCP 2026-07-28, Streamable HTTP, "Value Encoding"."""
    if _PLAIN_HEADER_VALUE.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def with_id(answer: Message, number: object) -> Message:
    """Give the answer this id. One that has it is the very same, so it passes as it was sent."""
    return answer if repr(answer.get("id", ())) == repr(number) else {**answer, "id": number}


def with_tools_where(answer: Message, is_kept: Callable[[Any], bool]) -> Message:
    """Filter the tools that an answer lists. Where all are kept, give the very same answer."""
    result = section(answer, "result")
    if not isinstance(listed := result.get("tools"), list):
        return answer
    kept = list(filter(is_kept, listed))
    return answer if len(kept) == len(listed) else {**answer, "result": {**result, "tools": kept}}


def parse(data: bytes, is_checked: bool = False) -> Any:
    """Read one message, or a batch as MCP 2025-03-26 allowed."""
    value = exact_json.parse(data, is_checked)
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, dict) and isinstance(each.get("id"), bytes):
            each["id"] = float(each["id"])  # Gson gives the id 1 back as 1.0.
    return value


def decode(data: bytes) -> list[Message]:
    value = parse(data)
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
    ]


def in_events(events: Iterable[sse.ServerEvent]) -> Iterator[Message]:
    for event in events:
        if event.name == "message":
            yield from decode(event.data)


def in_reply(reply: Reply, reader: sse.Reader, limit: int | None) -> Iterator[Message]:
    if reply.media_type == EVENT_STREAM:
        return in_events(reader.events(reply.chunks(limit)))
    reply.read(MESSAGE_LIMIT)
    return iter(decode(reply.body))


def message_endpoint(reply: Reply, events: Iterator[sse.ServerEvent]) -> str:
    """Read where the HTTP+SSE transport of MCP 2024-11-05 takes messages."""
    path = next((event.data for event in events if event.name == "endpoint"), None)
    if path is None:
        raise reply.unexpected("an endpoint event")
    try:
        endpoint = urljoin(reply.url, path.decode().strip())
    except ValueError:
        endpoint = ""
    if not urls.same_origin(endpoint, reply.url):
        raise McpOAuthError(
            Reason.REDIRECTED,
            f"{reply.summary}, and wants its messages at another origin.",
            "No credential goes there. The server's operator has to correct it.",
        )
    return endpoint
