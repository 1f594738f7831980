"""Mirrors tool arguments into Mcp-Param-* headers, as MCP 2026-07-28 requires of a client."""

import json
import re
from collections.abc import Iterator

from ...mcp import messages
from ...mcp.messages import Message

_ANNOTATION = "x-mcp-header"
_FIELD_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

_Annotated = tuple[tuple[str, ...], Message]


class ToolHeaders:
    def __init__(self) -> None:
        self._paths: dict[str, dict[str, tuple[str, ...]]] = {}

    def learn(self, result: Message) -> None:
        """Note each listed tool's annotations, and drop a tool that has an invalid one."""
        if isinstance(tools := result.get("tools"), list):
            result["tools"] = [tool for tool in tools if self._accept(tool)]

    def for_call(self, params: Message) -> dict[str, str]:
        headers = {}
        for header, path in self._paths.get(str(params.get("name")), {}).items():
            value: object = params.get("arguments")
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                text = value if isinstance(value, str) else json.dumps(value)
                headers[f"Mcp-Param-{header}"] = messages.header_value(text)
        return headers

    def _accept(self, tool: object) -> bool:
        found = list(_annotated(messages.section(tool, "inputSchema"), ()))
        names = [schema[_ANNOTATION] for _, schema in found]
        valid = all(isinstance(name, str) and _FIELD_NAME.fullmatch(name) for name in names)
        valid = valid and all(
            schema.get("type") in ("string", "integer", "boolean") for _, schema in found
        )
        if (
            not valid
            or len({name.lower() for name in names}) < len(names)
            or not isinstance(tool, dict)
        ):
            return False
        self._paths[str(tool.get("name"))] = {schema[_ANNOTATION]: path for path, schema in found}
        return True


def _annotated(schema: Message, path: tuple[str, ...]) -> Iterator[_Annotated]:
    if _ANNOTATION in schema:
        yield path, schema
    properties = messages.section(schema, "properties")
    for name in properties:
        yield from _annotated(messages.section(properties, name), (*path, name))
