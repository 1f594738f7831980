"""What a probe learned."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from ..codes import Code, Failure, Trait
from ..errors import McpOAuthError

Dialect = Literal["streamable", "sse", "stateless"]


class Probe(NamedTuple):
    error: McpOAuthError | None = None
    status: int | None = None
    challenge: Mapping[str, str] = MappingProxyType({})
    dialect: Dialect | None = None
    tools: int | None = None
    has_more_tools: bool = False  # On pages that were not counted.
    moved_to: str | None = None
    clock_skew: float | None = None  # Our clock less the server's, in seconds.

    @property
    def accepted(self) -> bool:
        return self.error is None

    @property
    def rejected(self) -> bool:
        return self.code is Failure.REJECTED

    @property
    def code(self) -> Code | None:
        return self.error.code if self.error else None

    def has(self, trait: Trait) -> bool:
        return self.error is not None and self.error.code.has(trait)

    @property
    def detail(self) -> str:
        if self.error:
            return self.error.message
        if self.tools is None:
            return "The server accepted it."
        more = ", with more on later pages" if self.has_more_tools else ""
        plural = "" if self.tools == 1 else "s"
        return f"The server accepted it and listed {self.tools} tool{plural}{more}."
