"""Reads JSON and its looser kinds, and changes keys in the text while every other byte stays."""

import functools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple, get_args

from ..models import parse_json
from .edits import Changes, KeyPath, Unparsable, UnsafeEdit, assigned, checked, parsed, shared_path

Allows = Literal["nothing", "comments", "commas", "json5"]  # Each allows the earlier ones too.

_MAX_JSON5_DEPTH = 500
_DEPTH_SKIPPED_AT_ONCE = 6

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_SINGLE_QUOTED = _STRING.replace('"', "'")
_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_TOKEN = re.compile(
    rf"""{_COMMENT}|{_STRING}|{_SINGLE_QUOTED}|[][{{}},:]|[^][{{}},:"'/\s]+""", re.DOTALL
)
_REST_OF_LINE = re.compile(rf"(?:[ \t]|{_COMMENT})*+(?=[\r\n])")


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int
    comma: int | None  # Where the one after it is.


class JsonText(NamedTuple):
    allows: Allows

    def load(self, text: str) -> Any:
        return parsed(_PARSERS[self.allows], text)

    def dump(self, data: Any) -> str:
        return json.dumps(data, indent=2)

    def assign_all(self, text: str, changes: Changes) -> str:
        newline = "\r\n" if "\r\n" in text else "\n"
        edited = text
        if not any(_tokens(text, 0)):
            if text and not text.endswith("\n"):
                edited += newline
            edited += "{}" + newline
        brace, depth = next(_tokens(edited, 0)).start(), 0
        if edited[brace] != "{":
            raise UnsafeEdit("its top level is not a mapping")
        # The large outer objects are searched once, since no change moves the inner one's start.
        for key in shared_path({path[:-1]: None for path in changes}):
            found = _last(_members(edited, brace), key)
            if not (found and edited[found.value_start] == "{"):
                break
            brace, depth = found.value_start, depth + 1
        for path, value in changes.items():
            edited = _assign(edited, brace, path[depth:], value, newline)
        return checked(self.load, text, edited, changes)


def _parse(allows: str, text: str) -> Any:
    if not any(_tokens(text, 0)):
        return None
    try:
        if allows != "nothing":
            with suppress(ValueError):  # What an agent has written itself is plain JSON.
                return json.loads(text)
            if allows == "json5":
                return _json5(text)
            text = _blanked(text, r'[^"/]++', _COMMENT)
        if allows == "commas":
            text = _blanked(text, r'[^",]++|,(?!\s*+[]}])', ",")
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise Unparsable(f"line {error.lineno}: {error.msg}") from None
    except RecursionError:
        raise Unparsable("it nests too deeply") from None
    except Unparsable:
        raise
    except ValueError:
        raise Unparsable("it has a number that is too long") from None


_PARSERS = {kind: functools.partial(_parse, kind) for kind in get_args(Allows)}


def _json5(text: str) -> Any:
    import pyjson5

    try:
        return pyjson5.decode(text, maxdepth=_MAX_JSON5_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise Unparsable("it nests too deeply") from None
    except pyjson5.Json5DecoderException as error:
        place = re.search(r"near (\d+)", error.message or "")
        line = text.count("\n", 0, max(int(place[1]) - 1, 0) if place else None) + 1
        raise Unparsable(f"line {line} is not JSON5") from None


def _blanked(text: str, plain: str, unwanted: str) -> str:
    """Put spaces for what is unwanted outside strings, so that an error still has its line."""

    def blank(found: re.Match[str]) -> str:
        return found[1] + re.sub(r"[^\n]", " ", found[2]) if found[2] else found[0]

    # After a fault, the rest is left for the parser to refuse.
    return re.sub(f"((?:{plain}|{_STRING})*+)(?:({unwanted})|.*)", blank, text, flags=re.DOTALL)


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if not token[0].startswith("/"))


def _members(text: str, brace: int) -> list[_Member]:
    members: list[_Member] = []
    tokens = _tokens(text, brace + 1)
    while (key := next(tokens, None)) and key[0] != "}":
        _colon, value = next(tokens), next(tokens)
        end = value.end()
        if value[0] in ("{", "["):
            end = _end_of_nested(text, end)
            tokens = _tokens(text, end)
        after = next(tokens)
        comma = after.start() if after[0] == "," else None
        members.append(_Member(_name(key[0]), key.start(), value.start(), end, comma))
        if comma is None:
            break
    return members


def _name(key: str) -> str:
    if "\\" in key:
        return parse_json(key) or key.strip("'")
    return key[1:-1] if key[0] in "\"'" else key


def _last(members: list[_Member], key: str) -> _Member | None:
    return next((each for each in reversed(members) if each.key == key), None)


def _end_of_nested(text: str, inside: int) -> int:
    depth = 1
    for found in _to_next_bracket().finditer(text, inside):
        depth += 1 if found[1] in ("{", "[") else -1
        if depth == 0:
            return found.end()
    return len(text)


@functools.cache
def _to_next_bracket() -> re.Pattern[str]:
    """Make a pattern that passes over whole values, which is far faster than their tokens."""
    flat = rf"""[^][{{}}"'/]++|{_STRING}|{_SINGLE_QUOTED}|{_COMMENT}"""
    skipped = f"(?:{flat})*+"
    for _ in range(_DEPTH_SKIPPED_AT_ONCE):
        skipped = rf"(?:{flat}|[\[{{]{skipped}[]}}])*+"
    return re.compile(rf"{skipped}([][{{}}])", re.DOTALL)


def _assign(text: str, brace: int, path: KeyPath, value: object, newline: str) -> str:
    members = _members(text, brace)
    found = _last(members, path[0])
    if found and path[1:] and text[found.value_start] == "{":
        return _assign(text, found.value_start, path[1:], value, newline)
    if value is None:
        return _without(text, members, found) if found and not path[1:] else text
    step = next(iter(re.findall(r"^[ \t]+(?=[\"'\w])", text[:4096], re.MULTILINE)), "  ")
    margin = _margin(text, (found or members[0]).start) if members else _margin(text, brace) + step
    is_inline = bool(members) and "\n" not in text[brace : members[0].start]
    written = json.dumps(assigned(None, path[1:], value), indent=None if is_inline else step)
    written = written.replace("\n", newline + margin)
    if found:
        return text[: found.value_start] + written + text[found.end :]
    # It goes first, where it needs no change to another member's line.
    member = f"{json.dumps(path[0])}: {written}{',' if members else ''}"
    if is_inline:
        return f"{text[: members[0].start]}{member} {text[members[0].start :]}"
    rest = _REST_OF_LINE.match(text, brace + 1)
    place, closing = (rest.end(), "") if rest else (brace + 1, newline + _margin(text, brace))
    return text[:place] + newline + margin + member + closing + text[place:]


def _without(text: str, members: list[_Member], gone: _Member) -> str:
    head, tail = text[: gone.start], text[gone.end :]
    if gone.comma is not None:
        tail = text[gone.end : gone.comma] + text[gone.comma + 1 :].lstrip(" \t")
    elif len(members) > 1 and (comma := members[-2].comma) is not None:
        head = head[:comma] + head[comma + 1 :]
    indented, line_end = head.rstrip(" \t"), re.match(r"[ \t]*\r?\n", tail)
    return (
        indented + tail[line_end.end() :] if indented.endswith("\n") and line_end else head + tail
    )


def _margin(text: str, index: int) -> str:
    line = text[text.rfind("\n", 0, index) + 1 : index]
    return line[: len(line) - len(line.lstrip(" \t"))]
