"""The MCP half of the test provider. It speaks each dialect, strictly."""

import itertools
import json
import queue
import secrets
import threading
import time
from dataclasses import dataclass, field

from .replies import EVENT_STREAM, Reply, event, forever, rpc_error

VERSION = "io.modelcontextprotocol/protocolVersion"
_REGION = {"region": {"type": "string", "x-mcp-header": "Region"}}
TOOLS = [
    {"name": "echo", "inputSchema": {"type": "object"}},
    {"name": "regional", "inputSchema": {"type": "object", "properties": _REGION}},
]


@dataclass
class McpServer:
    provider: object
    dialect: str = "streamable"  # Or "stateless", or "sse".
    replies: str = "json"  # Or "events", "chatty", or "unterminated".
    stateful: bool = False
    open_methods: tuple = ()
    challenge: str | None = None
    needs_scope: dict = field(default_factory=dict)  # By method.
    rejects_all: bool = False
    takes_any_bearer: bool = False
    rejection: Reply | None = None
    latency: float = 0
    tools: list = field(default_factory=lambda: list(TOOLS))
    page_size: int = 10**6
    forgotten: Reply | None = None  # For a session that it does not know, in place of a 404.

    def __post_init__(self):
        self.sessions = set()
        self.calls = []
        self.notifications = []
        self.methods = []  # Of all that it took, in order.
        self.streams = {}
        self.release = threading.Event()
        self._answers = queue.Queue()

    def handle(self, request):
        time.sleep(self.latency)
        if refusal := self._refusal(request):
            return refusal
        if self.dialect == "sse":
            return self._open_stream(True) if request.method == "GET" else Reply(405)
        if self.dialect == "stateless":
            return self._stateless(request)
        message, session = request.json, request.headers.get("Mcp-Session-Id")
        if self.stateful and message.get("method") != "initialize" and session not in self.sessions:
            return self.forgotten or rpc_error(
                404 if session else 400, -32001, "Session not found", None
            )
        if request.method == "DELETE":
            self.sessions.discard(session)
            return Reply(200)
        if request.method != "POST":
            return self._open_stream(False) if self.stateful else Reply(405)
        reply = self._reply(message)
        if self.stateful and message.get("method") == "initialize":
            reply.headers = {**reply.headers, "Mcp-Session-Id": secrets.token_hex(8)}
            self.sessions.add(reply.headers["Mcp-Session-Id"])
        return reply

    def handle_posted(self, request):
        if refusal := self._refusal(request):
            return refusal
        if (stream := self.streams.get(request.query["id"])) is None:
            return self.forgotten or Reply(404)
        messages = self._messages(request.json)
        threading.Thread(target=lambda: list(map(stream.put, messages)), daemon=True).start()
        return Reply(202)

    def broadcast(self, message):
        """None closes the streams."""
        for stream in list(self.streams.values()):
            stream.put(message)

    def _refusal(self, request):
        method = request.json.get("method")
        if method in self.open_methods or "*" in self.open_methods:
            return None
        token = request.headers.get("Authorization", " ").split(" ", 1)[1]
        if token and self.takes_any_bearer:
            return None
        grant = None if self.rejects_all else self.provider.grant_of(token)
        if grant is None:
            pointer = f"{self.provider.origin}/.well-known/oauth-protected-resource/mcp"
            usual = f'Bearer resource_metadata="{pointer}"'
            challenge = usual if self.challenge is None else self.challenge
            headers = {"WWW-Authenticate": challenge} if challenge else {}
            return (token and self.rejection) or Reply(401, b"", headers)
        needed = self.needs_scope.get(method)
        if needed and needed not in (grant.scope or "").split():
            challenge = f'Bearer error="insufficient_scope", scope="{needed}"'
            return Reply(403, b"", {"WWW-Authenticate": challenge})
        return None

    def _stateless(self, request):
        message, headers = request.json, request.headers
        params = message.get("params", {})
        if request.method != "POST":
            return Reply(405)
        region = params.get("arguments", {}).get("region")
        expected = {
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": message.get("method"),
            "Mcp-Name": params.get("name", params.get("uri", params.get("taskId"))),
            "Mcp-Param-Region": region,
        }
        mirrored = all(headers.get(name) == value for name, value in expected.items())
        if not mirrored or params.get("_meta", {}).get(VERSION) != "2026-07-28":
            return rpc_error(400, -32020, "Header mismatch", message.get("id"))
        return self._reply(message)

    def _reply(self, message):
        messages = self._messages(message)
        if "id" not in message or "method" not in message:
            list(messages)
            return Reply(202)
        if self.replies == "json":
            return Reply(200, list(messages)[-1])
        chunks = map(event, messages)
        if self.replies == "chatty":
            log = event({"jsonrpc": "2.0", "method": "notifications/message", "params": {}})
            chunks = itertools.chain([b": hello\r\n\r\n", log], chunks, forever(b"", b":\n", 0.2))
        if self.replies == "unterminated":
            chunks = forever(next(chunks)[:-1], b"", 0.2)
        return Reply(200, chunks, EVENT_STREAM)

    def _open_stream(self, with_endpoint):
        key = secrets.token_hex(4)
        stream = self.streams[key] = queue.Queue()

        def chunks():
            yield f"event: endpoint\ndata: /messages?id={key}\n\n".encode() * with_endpoint
            while message := stream.get():
                yield event(message)
            del self.streams[key]

        return Reply(200, chunks(), EVENT_STREAM)

    def _messages(self, message):
        self.methods.append(message.get("method"))
        if "method" not in message:
            self._answers.put(message)
        elif "id" not in message:
            self.notifications.append(message)
        else:
            method, params = message["method"], message.get("params", {})
            result = yield from self._call(params) if method == "tools/call" else ()
            result = result or self._result(method, params)
            outcome = {"error": {"code": -32601, "message": "Method not found"}}
            yield {
                "jsonrpc": "2.0",
                "id": message["id"],
                **({"result": result} if result is not None else outcome),
            }

    def _result(self, method, params):
        identity = {"name": "switchboard", "version": "1"}
        capabilities = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}}
        hello = {"protocolVersion": params.get("protocolVersion"), "serverInfo": identity}
        text = {"type": "text", "text": "Say hello"}
        results = {
            "tools/list": self._page_of_tools(int(params.get("cursor") or 0)),
            "resources/list": {"resources": [{"uri": "note://one", "name": "one"}]},
            "resources/read": {"contents": [{"uri": "note://one", "text": "First note"}]},
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "prompts/get": {"messages": [{"role": "user", "content": text}]},
        }
        if self.dialect != "stateless":
            results |= {"initialize": {**hello, "capabilities": capabilities}, "ping": {}}
            results |= {
                "logging/setLevel": {},
                "resources/subscribe": {},
                "resources/unsubscribe": {},
            }
            return results.get(method)
        results["server/discover"] = {
            "supportedVersions": ["2026-07-28"],
            "capabilities": capabilities,
            "_meta": {"io.modelcontextprotocol/serverInfo": identity},
        }
        required = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return {**results[method], **required} if method in results else None

    def _page_of_tools(self, start):
        end = start + self.page_size
        more = {"nextCursor": str(end)} if end < len(self.tools) else {}
        return {"tools": self.tools[start:end], **more}

    def _call(self, params):
        arguments = params.get("arguments", {})
        self.calls.append(arguments)
        if arguments.get("progress"):
            yield {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}}
        if arguments.get("wait"):
            self.release.wait(30)
        if arguments.get("ask") and self.dialect == "stateless":
            return {
                "resultType": "input_required",
                "inputRequests": {"r": {"method": "roots/list"}},
            }
        if len(state := params.get("requestState", "")) < arguments.get("rounds", 0):
            return {"resultType": "input_required", "requestState": state + "."}
        if arguments.get("ask"):
            yield {"jsonrpc": "2.0", "id": "question", "method": "roots/list"}
            arguments = self._answers.get(timeout=30)["result"]
        return {
            "content": [{"type": "text", "text": json.dumps(arguments)}],
            "resultType": "complete",
        }
