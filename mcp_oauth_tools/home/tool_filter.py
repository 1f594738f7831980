"""Which of a server's tools, prompts and resources a client is offered."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

from ..files.edits import UnsafeEdit

EXTRAS = ("prompts", "resources")  # What a server may offer beside its tools.
EVERY = "*"

_WILDCARD = re.compile(r"[*?\[\]]")


class ToolFilter(NamedTuple):
    """Its lists hold names, and patterns with a shell's wildcards."""

    include: tuple[str, ...] = ()  # With none, every tool is.
    exclude: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()  # Among `EXTRAS`.

    @classmethod
    def of(cls, include: Sequence[str] | None, exclude: Sequence[str] | None) -> "ToolFilter":
        """Read a config's two lists, of which an empty `include` allows nothing."""
        nothing = [EVERY] if include is not None and not include else []
        return cls(tuple(include or ()), _once(*(exclude or ()), *nothing))

    def allows(self, name: object) -> bool:
        if not isinstance(name, str):  # JavaScript would read ["delete"] as "delete".
            return not (self.include or self.exclude)
        # mcp-remote's --ignore-tool, which `exclude` takes over, holds in any letter case.
        is_excluded = _matches(name.lower(), map(str.lower, self.exclude))
        return (not self.include or _matches(name, self.include)) and not is_excluded

    def both(self, other: "ToolFilter") -> "ToolFilter":
        """Give the one that allows only what both do. Raise UnsafeEdit if no list can say that."""
        include = self.include or other.include
        if self.include and other.include:
            include = _common(self.include, other.include)
        lists = self.of(include if self.include or other.include else None, None)
        exclude = _once(*self.exclude, *other.exclude, *lists.exclude)
        return ToolFilter(lists.include, exclude, _once(*self.withheld, *other.withheld))

    def beyond(self, other: "ToolFilter") -> "ToolFilter":
        """Give those of its limits that the other does not see to."""
        is_as_short = other.include and all(_is_within(p, self.include) for p in other.include)
        return ToolFilter(
            () if is_as_short or EVERY in other.exclude else self.include,
            tuple(each for each in self.exclude if not _is_within(each, other.exclude)),
            tuple(each for each in self.withheld if each not in other.withheld),
        )

    def less(self, other: "ToolFilter") -> "ToolFilter":
        """Do as `beyond`, but keep an exclusion that only a pattern of the other's covers."""
        exclude = tuple(each for each in self.exclude if each not in other.exclude)
        return self.beyond(other)._replace(exclude=exclude)

    @property
    def options(self) -> list[str]:
        """The proxy's options that apply it."""
        lists = (("--include-tool", self.include), ("--exclude-tool", self.exclude))
        words = [word for flag, names in lists for name in names for word in (flag, name)]
        return [*words, *(f"--no-{each}" for each in self.withheld)]


NO_FILTER = ToolFilter()


def wildcards_in(pattern: str) -> set[str]:
    return set(_WILDCARD.findall(pattern))


def names_in(value: object) -> list[str] | None:
    """Read a config's list of tools, which may be one name alone. None is no list."""
    if isinstance(value, list):
        return list(map(str, value))
    return [value] if isinstance(value, str) else None


def _once(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == each or fnmatchcase(name, each) for each in patterns)


def _is_within(pattern: str, others: Sequence[str]) -> bool:
    """Say whether the others surely match all that this one does."""
    if pattern in others or EVERY in others or not wildcards_in(pattern):
        return _matches(pattern, others)
    starred = (each for each in others if wildcards_in(each) == {"*"})
    return "[" not in pattern and _matches(pattern, starred)


def _common(one: Sequence[str], other: Sequence[str]) -> tuple[str, ...]:
    pairs = ((one, other), (other, one))
    common = _once(*(each for own, rest in pairs for each in own if _is_within(each, rest)))
    left = ([p for p in side if wildcards_in(p) and p not in common] for side in (one, other))
    for first, second in product(*left):
        if _may_overlap(first, second):
            raise UnsafeEdit(f"no one list can include only the tools of both {first} and {second}")
    return common


def _may_overlap(first: str, second: str) -> bool:
    """Judge two patterns by their plain beginnings and ends."""
    parts = [_WILDCARD.split(each) for each in (first, second)]
    heads, tails = (sorted((each[end] for each in parts), key=len) for end in (0, -1))
    return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])
