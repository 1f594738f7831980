"""Keeps apart the ids of the server's own requests, which start over in each session.

Otherwise a late "accept" of one session's question could answer another question in the next.
"""

import re

from .. import exact_json
from ..mcp import messages
from ..mcp.client import Emit
from ..mcp.messages import Message

_TAGGED = re.compile(r"session-(\d{1,9}):(.*)")


class SessionIds:
    def __init__(self, number: int, emit: Emit) -> None:
        """The ids of session 0, the first, pass unchanged."""
        self._number = number
        self._emit = emit

    def to_client(self, message: Message) -> None:
        params = messages.section(message, "params")
        if self._number and "id" in message:
            message = {**message, "id": self._tagged(message["id"])}
        elif self._number and message["method"] == messages.CANCELLED:
            tagged = self._tagged(params.get("requestId"))
            message = {**message, "params": {**params, "requestId": tagged}}
        self._emit(message)

    def for_server(self, message: Message) -> Message | None:
        """None for an answer to an earlier session."""
        if "method" in message or not self._number:
            return message
        found = _TAGGED.fullmatch(str(message.get("id")))
        is_ours = found and int(found[1]) == self._number
        return {**message, "id": exact_json.parse(found[2].encode())} if found and is_ours else None

    def _tagged(self, number: object) -> str:
        return f"session-{self._number}:{exact_json.encode(number).decode()}"
