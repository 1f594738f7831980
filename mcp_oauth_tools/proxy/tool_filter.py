"""Keeps tools from an agent whose own config has no way to."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..mcp import messages
from ..mcp.messages import Message

_INVALID_PARAMS = -32602  # MCP, "Tools": the error for a tool that is not there.


class ToolFilter(NamedTuple):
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
