"""Reads JSON and its looser kinds, and changes keys in the text while every other byte stays."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from ..models import parse_json
from .edits import Changes, KeyPath, Unparsable, assigned, checked

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_TOKEN = re.compile(
    rf"""{_COMMENT}|{_STRING}|'(?:[^'\\]|\\.)*+'|[][{{}},:]|[^][{{}},:"'/\s]+""", re.DOTALL
)
_REST_OF_LINE = re.compile(rf"(?:[ \t]|{_COMMENT})*+(?=[\r\n])")


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int
    comma: int | None  # Where the one after it is.


class JsonText(NamedTuple):
    allows: Literal["nothing", "comments", "commas", "json5"]  # Each allows the earlier ones too.

    def load(self, text: str) -> Any:
        try:
            if not any(_tokens(text, 0)):
                return None
            if self.allows == "json5":
                import json5

                return json5.loads(text)
            if self.allows != "nothing":
                text = _blanked(text, _COMMENT)
            return json.loads(_blanked(text, r",(?=\s*[]}])") if self.allows == "commas" else text)
        except json.JSONDecodeError as error:
            raise Unparsable(f"line {error.lineno}: {error.msg}") from None
        except ValueError as error:
            line = re.match(r"<string>:(\d+)", str(error))
            raise Unparsable(f"line {line[1] if line else '?'} is not JSON5") from None
        except RecursionError:
            raise Unparsable("it nests too deeply") from None

    def dump(self, data: Any) -> str:
        return json.dumps(data, indent=2)

    def assign_all(self, text: str, changes: Changes) -> str:
        newline = "\r\n" if "\r\n" in text else "\n"
        edited = text
        if not any(_tokens(text, 0)):
            edited += newline * (text[-1:] not in ("", "\n")) + "{}" + newline
        for path, value in changes.items():
            edited = _assign(edited, next(_tokens(edited, 0)).start(), path, value, newline)
        return checked(self.load, text, edited, changes)


def _blanked(text: str, pattern: str) -> str:
    """Spaces for what matches outside strings, so that an error still has its line."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith('"') else re.sub(r"[^\n]", " ", found[0])

    return re.sub(f"{_STRING}|{pattern}", blank, text, flags=re.DOTALL)


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if not token[0].startswith("/"))


def _members(text: str, brace: int) -> list[_Member]:
    members: list[_Member] = []
    first: list[re.Match[str]] = []  # A member's key, its colon and the start of its value.
    depth = end = 0
    for token in _tokens(text, brace + 1):
        if depth == 0 and token[0] in ",}":
            if first:
                comma = token.start() if token[0] == "," else None
                key = parse_json(first[0][0]) or first[0][0].strip("'")
                members.append(_Member(key, first[0].start(), first[-1].start(), end, comma))
            if token[0] == "}":
                break
            first = []
        else:
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            first, end = [*first, token][:3], token.end()
    return members


def _assign(text: str, brace: int, path: KeyPath, value: object, newline: str) -> str:
    members = _members(text, brace)
    found = next((each for each in reversed(members) if each.key == path[0]), None)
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
    member = f"{json.dumps(path[0])}: {written}{',' * bool(members)}"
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
