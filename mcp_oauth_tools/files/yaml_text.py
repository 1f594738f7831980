"""Reads YAML, and changes keys in its text while every other byte stays."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from . import edits
from .edits import Changes, KeyPath, UnsafeEdit, assigned, is_as_intended, no_collection

_MAX_DEPTH = 100

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BOM = "\ufeff"
_NULLS = ("", "~", "null", "Null", "NULL")
_COMMENT = re.compile(r"(?<=\s)#[^\r\n]*(?:\r\n|\r|\n)?")
_COMMA = re.compile(r"((?:\s|#.*+)*+),[ \t]*")
_NO_WRAP = 2**30


class _Node:
    def __init__(self, event: Any) -> None:
        self.event = event
        self.end: int = event.end_mark.index
        self.children: list[_Node] = []

    @property
    def start(self) -> int:
        return int(self.event.start_mark.index)

    @property
    def column(self) -> int:
        return int(self.event.start_mark.column)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.event, yaml.MappingStartEvent)

    @property
    def is_flow(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))

    @property
    def is_empty(self) -> bool:
        if isinstance(self.event, yaml.ScalarEvent):
            return not self.event.style and self.event.value in _NULLS
        return self.is_mapping and not self.children

    @property
    def is_just_a_list(self) -> bool:
        """Whether it holds only a list, whose comments may be about items that are not there."""
        if self.is_mapping and len(self.children) == 2:
            return self.children[1].is_just_a_list
        return isinstance(self.event, yaml.SequenceStartEvent)

    def find(self, key: str) -> int | None:
        """Give the key's place among the children. Of two alike, YAML takes the last."""
        keys = range(0, len(self.children), 2) if self.is_mapping else range(0)
        named = (
            at for at in reversed(keys) if getattr(self.children[at].event, "value", None) == key
        )
        return next(named, None)


@functools.lru_cache(maxsize=2)  # An edit reads each of two texts twice.
@no_collection()
def load(text: str) -> Any:
    """Parse a text. The result is shared, and must not be changed."""
    # libyaml's loader recurses in C, where deep nesting is a crash and not an exception.
    depth = 0
    event: Any
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            problem = f"it nests deeper than the limit of {_MAX_DEPTH}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
    return yaml.load(text, _Loader)


@no_collection()
def load_as_typed(text: str) -> Any:
    """Parse a text that `load` has taken, with each number as its text."""

    class Loader(_Loader):  # type: ignore[misc, valid-type]
        pass

    for kind in ("int", "float"):
        Loader.add_constructor(f"tag:yaml.org,2002:{kind}", Loader.construct_scalar)
    return yaml.load(text, Loader)


def dump(data: object, indent: int = 2, flow: bool = False) -> str:
    return yaml.safe_dump(
        data,
        indent=indent,
        default_flow_style=flow,
        sort_keys=False,
        allow_unicode=True,
        width=_NO_WRAP,
    )


@no_collection()
def assign_all(text: str, changes: Changes) -> str:
    """Make the changes, and then parse the result and compare it with the intent."""
    bom, body = _split_bom(text)
    before = intended = load(body)
    for path, value in _gathered(intended, changes).items():
        old = edits.at(intended, path[:-1]).get(path[-1])
        fills_a_null = old is None and isinstance(value, list)  # Its key's comment then stays.
        may_be_there = value is None or (_has(intended, path) and not fills_a_null)
        intended = assigned(intended, path, value)
        if (spliced := _with_items(body, path, old, value)) is not None:
            body = spliced
            continue
        body = _remove(body, path) if may_be_there else body
        body = body if value is None else _insert(body, path, value)
    return bom + _checked(before, body, changes)


@no_collection()
def rename(text: str, path: KeyPath, new_key: str) -> str:
    """Rename a key. Its value stays where it is, with its comments."""
    bom, body = _split_bom(text)
    if (place := _place(body, path)) is None:
        raise UnsafeEdit("the key comes from an alias or a merge")
    parent, at = place
    key = parent.children[at]
    renamed = body[: key.start] + _inline(new_key) + body[key.end :]
    moved = {path: None, (*path[:-1], new_key): edits.at(load(body), path)}
    return bom + _checked(load(body), renamed, moved)


def _split_bom(text: str) -> tuple[str, str]:
    return _BOM if text.startswith(_BOM) else "", text.removeprefix(_BOM)


def _checked(before: object, text: str, changes: Changes) -> str:
    with suppress(yaml.YAMLError):
        if is_as_intended(before, load(text), changes):
            return text
    raise UnsafeEdit("the change would reach other settings, through an alias or a merge")


def _gathered(data: object, changes: Changes) -> dict[KeyPath, object]:
    """Join the keys below one new key into one change, since each splice parses the whole text."""
    gathered: dict[KeyPath, object] = {}
    for path, value in changes.items():
        depth = next((n for n in range(1, len(path)) if not _has(data, path[:n])), len(path))
        if value is None:
            gathered[path] = None
        else:
            gathered[path[:depth]] = assigned(gathered.get(path[:depth]), path[depth:], value)
    return gathered


def _has(data: object, path: KeyPath) -> bool:
    return not path or (
        isinstance(data, dict) and path[0] in data and _has(data[path[0]], path[1:])
    )


def _with_items(text: str, path: KeyPath, old: object, new: object) -> str | None:
    """Change a list of words item by item, so that its comments stay. None for any other value."""
    from difflib import SequenceMatcher

    if not (isinstance(old, list) and isinstance(new, list) and old and new):
        return None
    node = _at(text, path)
    if not (node and node.children) or any(isinstance(e, list | dict) for e in (*old, *new)):
        return None
    leads = (text[item.start - item.column : item.start] for item in node.children)
    if not (node.is_flow or all(lead.strip() == "-" for lead in leads)):
        raise UnsafeEdit("an item of its list is not on the line of its dash")
    for _, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes()[::-1]:
        if old[start:end] != (added := new[first:last]):
            for index, item in enumerate(added, start):
                text = _with_item(text, path, index, item, replaces=index < end)
            for _ in range(start + len(added), end):
                text = _without_item(text, path, start + len(added))
    return text


def _with_item(text: str, path: KeyPath, index: int, item: object, replaces: bool) -> str:
    node, word = _at(text, path), _inline(item)
    assert node
    neighbour = node.children[min(index, len(node.children) - 1)]
    is_last = index == len(node.children)
    if replaces:
        return text[: neighbour.start] + word + text[neighbour.end :]
    if node.is_flow:
        at = neighbour.end if is_last else neighbour.start
        return text[:at] + (f", {word}" if is_last else f"{word}, ") + text[at:]
    line_start = neighbour.start - neighbour.column
    dash = text.index("-", line_start) - line_start
    return _add_lines(text, neighbour.end if is_last else line_start, [item], dash, 2)


def _without_item(text: str, path: KeyPath, index: int) -> str:
    node = _at(text, path)
    assert node
    item = node.children[index]
    if not node.is_flow:
        return _without_lines(text, item.start - item.column, item.end, keeping_from=item.end)
    if after := _COMMA.match(text, item.end):
        return text[: item.start] + after[1].lstrip(" \t") + text[after.end() :]
    before = _COMMA.match(text, node.children[index - 1].end)
    assert before
    return (
        text[: before.end(1)]
        + text[before.end(1) + 1 : item.start].rstrip(" \t")
        + text[item.end :]
    )


def _without_lines(text: str, start: int, end: int, keeping_from: int | None) -> str:
    """Remove these lines. The comments after `keeping_from` stay, each on a line of its own."""
    end = _end_of_line(text, end)
    margin = re.compile(r" *").match(text, start)
    assert margin
    comments = _COMMENT.findall(text, end if keeping_from is None else keeping_from, end)
    return text[:start] + "".join(margin[0] + each for each in comments) + text[end:]


def _inline(word: object) -> str:
    return dump([word], flow=True).strip()[1:-1]


def _place(text: str, path: KeyPath) -> tuple[_Node, int] | None:
    """Find the mapping that has the path's last key, and that key's place among its children."""
    place, node = None, _tree(text)
    for name in path:
        if node is None or (at := node.find(name)) is None:
            return None
        place, node = (node, at), node.children[at + 1]
    return place


def _at(text: str, path: KeyPath) -> _Node | None:
    if (place := _place(text, path)) is None:
        return None
    parent, at = place
    return parent.children[at + 1]


def _insert(text: str, path: KeyPath, value: Any) -> str:
    root = node = _tree(text)
    key: _Node | None = None
    in_flow = False
    while node and path and (at := node.find(path[0])) is not None:
        in_flow, key, node, path = node.is_flow, node.children[at], node.children[at + 1], path[1:]
    for name in reversed(path):
        value = {name: value}
    if node is None:
        return _add_lines(text, len(text), value, 0, 2)
    if not node.is_mapping and not node.is_empty:
        raise UnsafeEdit("there is an alias at that spot")
    step = _indent_step(root)
    if node.is_empty and not in_flow:
        start = len(text[: node.start].rstrip(" \t"))
        text = text[:start] + text[node.end :] if node.end > node.start else text
        return _add_lines(text, start, value, key.column + step if key else 0, step)
    inline = dump(value, flow=True).strip()
    if node.is_empty:
        return f"{text[: node.start].rstrip(' ')} {inline}{text[node.end :]}"
    if node.is_flow:
        end = node.children[-1].end
        return f"{text[:end]}, {inline[1:-1]}{text[end:]}"
    return _add_lines(text, node.end, value, node.children[0].column, step)


def _remove(text: str, path: KeyPath) -> str:
    if (place := _place(text, path)) is None:
        return text
    parent, at = place
    siblings = parent.children
    key, node = siblings[at], siblings[at + 1]
    if len(siblings) == 2 and len(path) > 3:
        return _remove(text, path[:-1])  # Hermes cannot take a null where `headers` was.
    if not parent.is_flow:
        kept = key.start if node.is_just_a_list else None
        return _without_lines(text, key.start - key.column, node.end, keeping_from=kept)
    if at + 2 < len(siblings):
        return text[: key.start] + text[siblings[at + 2].start :]
    return text[: siblings[at - 1].end if at else key.start] + text[node.end :]


def _add_lines(text: str, after: int, value: object, column: int, step: int) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    at = _end_of_line(text, after)
    lines = "".join(" " * column + line + newline for line in dump(value, step).split("\n")[:-1])
    unfinished = text[:at] and not text[:at].endswith(("\n", "\r"))
    return text[:at] + (newline if unfinished else "") + lines + text[at:]


def _end_of_line(text: str, index: int) -> int:
    if index == 0 or text[index - 1] in "\r\n":  # A block scalar ends after its line break.
        return index
    found = re.compile(r"\r\n|\r|\n").search(text, index)
    return found.end() if found else len(text)


def _indent_step(root: _Node | None) -> int:
    values = root.children[1::2] if root else []
    blocks = (node for node in values if node.is_mapping and not node.is_flow)
    steps = (node.children[0].column - root.children[0].column for node in blocks if root)
    return max(2, next(steps, 2))


def _tree(text: str) -> _Node | None:
    """Compose the nodes. Unlike in `yaml.compose`, an alias has its own place, not its anchor's."""
    events = yaml.parse(text, _Loader)
    first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    node = _node(first, events) if first else None
    # A document of nothing but "---" and comments has a null with no text.
    return node if node and node.end > node.start else None


def _node(event: Any, events: Iterator[Any]) -> _Node:
    node = _Node(event)
    if isinstance(event, yaml.CollectionStartEvent):
        while not isinstance(child := next(events), yaml.CollectionEndEvent):
            node.children.append(_node(child, events))
        # A block's own end mark is at the next key, past the comments that belong to that key.
        closing: Any = child
        node.end = closing.end_mark.index if node.is_flow else node.children[-1].end
    return node
