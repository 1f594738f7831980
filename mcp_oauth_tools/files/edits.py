"""What an edit of a config file is meant to do, whatever its syntax, and the check that it did."""

import gc
import json
import marshal
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Protocol

KeyPath = tuple[str, ...]
Changes = Mapping[KeyPath, object]  # None removes a key.

_parsed: ContextVar[dict[object, Any]] = ContextVar("parsed")


class UnsafeEdit(ValueError):
    pass


class Unparsable(ValueError):
    """Its text gives the place and the fault, and nothing of the file, which may hold secrets."""


class Syntax(Protocol):
    def load(self, text: str) -> Any:
        """Parse a text. The result is shared, and must not be changed."""

    def dump(self, data: Any) -> str: ...

    def assign_all(self, text: str, changes: Changes) -> str:
        """Make the changes, and keep every other byte. Raise UnsafeEdit unless that succeeds."""


@contextmanager
def parsing_once() -> Iterator[None]:
    """Keep what `parsed` has parsed, for this block alone: a proxy must not hold on to it."""
    token = _parsed.set(_parsed.get({}))
    try:
        yield
    finally:
        _parsed.reset(token)


@contextmanager
def no_collection() -> Iterator[None]:
    """Pause the garbage collector, which would search a growing document again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parsed(parse: Callable[[str], Any], text: str) -> Any:
    """Parse a text, unless that was done in this block of `parsing_once`."""
    known = _parsed.get({})
    if (parse, text) not in known:
        with no_collection():
            known[parse, text] = parse(text)
    return known[parse, text]


def is_as_intended(before: object, after: object, changes: Changes) -> bool:
    for path, value in changes.items():
        before = assigned(before, path, value)
    for path in changes:
        before, after = _pruned(before, path), _pruned(after, path)
    try:
        return _is_same(before, after, {key for path in changes for key in path}, set())
    except RecursionError:
        raise UnsafeEdit("it nests too deeply") from None


def shared_path(changes: Changes) -> KeyPath:
    """Find the longest path that every change is at or below."""
    first = next(iter(changes), ())
    while any(path[: len(first)] != first for path in changes):
        first = first[:-1]
    return first


def checked(load: Callable[[str], object], before: str, after: str, changes: Changes) -> str:
    with suppress(Unparsable):
        if is_as_intended(load(before), load(after), changes):
            return after
    raise UnsafeEdit("the change would reach other settings")


def at(data: object, path: KeyPath) -> dict[str, Any]:
    """Give the mapping at the end of this path, or an empty one."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def value_at(data: object, path: KeyPath) -> Any:
    return at(data, path[:-1]).get(path[-1])


def assigned(data: object, path: KeyPath, value: object) -> object:
    if not path:
        return value
    if data is not None and not isinstance(data, dict):
        raise UnsafeEdit(f"the place for {path[0]} is not a mapping")
    return {**(data or {}), path[0]: assigned((data or {}).get(path[0]), path[1:], value)}


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Give the values as a record of ours can keep them. YAML and TOML also have dates."""
    return dict(json.loads(json.dumps(values, default=str, skipkeys=True)))


def _is_same(one: Any, other: Any, edited: Set[str], compared: set[tuple[int, int]]) -> bool:
    """Compare as == does, but each pair only once, since aliases can expand without end."""
    if type(one) is not type(other):
        return False
    if not isinstance(one, dict | list | tuple):
        return bool(one == other or repr(one) == repr(other))  # .nan is unequal to itself.
    if (id(one), id(other)) in compared:
        return True
    compared.add((id(one), id(other)))
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(
            (key not in edited and _is_surely_same(one[key], other[key]))
            or _is_same(one[key], other[key], edited, compared)
            for key in one
        )
    return len(one) == len(other) and all(
        _is_same(item, twin, edited, compared) for item, twin in zip(one, other, strict=True)
    )


def _is_surely_same(one: Any, other: Any) -> bool:
    """Compare in C, and tell 1 from true as == does not. Equal values may still fail it."""
    try:
        return marshal.dumps(one) == marshal.dumps(other)
    except ValueError:  # It has a date.
        return False


def _pruned(data: object, path: KeyPath) -> object:
    """Drop each null and empty mapping along the path, since those equal an absent key."""
    if not path or not isinstance(data, dict):
        return data
    rest = {key: value for key, value in data.items() if key != path[0]}
    inner = _pruned(data.get(path[0]), path[1:])
    return (rest if inner is None else {**rest, path[0]: inner}) or None
