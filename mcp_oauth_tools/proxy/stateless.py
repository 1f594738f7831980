"""Requests of MCP 2026-07-28, which need no session, and carry a tool's arguments as headers."""

from ..mcp import messages
from ..mcp.call import Call
from ..mcp.client import Answer, Emit
from ..mcp.line import Line
from ..mcp.messages import Message
from ..mcp.streamable import Streamable
from .tool_headers import ToolHeaders

_HEADER_MISMATCH = -32020
_MOST_TOOL_PAGES = 100


class Stateless:
    def __init__(self, line: Line, emit: Emit) -> None:
        self._client = Streamable(line, emit)
        self._tools = ToolHeaders()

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
