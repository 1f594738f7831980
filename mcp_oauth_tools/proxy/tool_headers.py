"""Mirrors tool arguments into Mcp-Param-* headers, as MCP 2026-07-28 requires of a client."""

import re
from collections.abc import Iterator

from .. import exact_json
from ..mcp import messages
from ..mcp.messages import Message

_ANNOTATION = "x-mcp-header"
_FIELD_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

# The keywords of JSON Schema that hold schemas: by name, and alone or in a list.
_BY_NAME = ("$defs", "definitions", "patternProperties", "dependentSchemas")
_ALONE = (
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *("oneOf", "anyOf", "allOf", "not", "if", "then", "else"),
)

_Annotated = tuple[tuple[str, ...], Message]


class ToolHeaders:
    def __init__(self) -> None:
        self._paths: dict[str, dict[str, tuple[str, ...]]] = {}

    def learn(self, answer: Message) -> Message:
        """Notes each listed tool's annotations. Returns the list without any that are invalid."""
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
    """One that `properties` alone do not lead to is invalid, and comes with an empty path."""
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
