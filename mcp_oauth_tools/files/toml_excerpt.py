"""Folds away the parts of a TOML text that an edit cannot touch, since tomlkit is slow."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from uuid import uuid4

import rtoml

from .edits import KeyPath

_STRING = r""""[^"\\]*+(?:\\.[^"\\]*+)*+"|'[^']*+'"""
_LONG_STRING = r'''"""(?:[^"\\]++|\\.|"(?!""))*+"{3,5}|'{3}(?:[^']++|'(?!''))*+'{3,5}'''
_TO_BRACKET_OR_LINE_END = re.compile(
    rf"""(?:[^][{{}}\n"'#]++|{_LONG_STRING}|{_STRING}|#[^\n]*+)*+(.|\Z)""", re.DOTALL
)
_KEY = re.compile(rf"[\s\[.]*+([\w-]++|{_STRING})")


class _Statement(NamedTuple):
    text: str  # Whole lines.
    stand_in: str | None  # The form of the line that can take its place. None keeps it in view.


# A stand-in is of the kind that it hides, so that tomlkit puts nothing on its wrong side.
_TABLES, _KEYS, _COMMENTS = "[{}]\n", "{} = 0\n", "# {}\n"


class Excerpt:
    """A valid text with only what leads to `path` or lies below it, and stand-ins for the rest."""

    def __init__(self, text: str, path: KeyPath) -> None:
        self._mark = uuid4().hex
        self._hidden: list[str] = []
        parts = []
        for stand_in, group in groupby(_statements(text, path), lambda each: each.stand_in):
            part = "".join(each.text for each in group)
            # tomlkit spaces a new table by the blank lines that it sees.
            end = part.find("\n", len(part.rstrip())) + 1 or len(part)
            if stand_in and part.strip():
                parts += [stand_in.format(f"{self._mark}-{len(self._hidden)}"), part[end:]]
                self._hidden.append(part[:end])
            else:
                parts.append(part)
        self.text = "".join(parts)

    def unfolded(self, edited: str) -> str:
        """Put what was hidden back into an edited excerpt."""

        def hidden(found: re.Match[str]) -> str:
            part = self._hidden[int(found[1])]
            return part if part.endswith("\n") or found.end() == len(edited) else part + "\n"

        return re.sub(rf"(?:\[|# )?{self._mark}-(\d+).*\n", hidden, edited)


def _statements(text: str, path: KeyPath) -> list[_Statement]:
    statements: list[_Statement] = []
    table: KeyPath | None = ()  # None within a table that is off the path.
    last_sibling = None
    for each in _split(text):
        first, stand_in = each.lstrip()[:1], None
        if first == "[":
            keys = _keys(each, len(path))
            table = keys if _is_on(keys, path) else None
            if keys[: len(path) - 1] == path[:-1]:
                last_sibling = len(statements)
        if table is None:
            stand_in = _TABLES
        elif first in ("#", ""):
            stand_in = _COMMENTS
        elif first != "[" and not _is_on(table + _keys(each, len(path)), path):
            stand_in = _KEYS
        statements.append(_Statement(each, stand_in))
    if last_sibling is not None and all(each.stand_in for each in statements):
        _show_header(statements, last_sibling)  # A new table then goes after those of its kind.
    _join_comments_to_headers(statements)
    return statements


def _join_comments_to_headers(statements: list[_Statement]) -> None:
    """Hide a comment with the header just below it, so that nothing is put between the two."""
    for index in reversed(range(len(statements) - 1)):
        if statements[index + 1].stand_in == _TABLES != statements[index].stand_in:
            text = statements[index].text
            if text.lstrip().startswith("#"):
                statements[index] = _Statement(text, _TABLES)


def _show_header(statements: list[_Statement], header: int) -> None:
    statements[header] = statements[header]._replace(stand_in=None)
    for index in range(header + 1, len(statements)):
        if statements[index].text.lstrip().startswith("["):
            break
        statements[index] = statements[index]._replace(stand_in=_KEYS)


def _split(text: str) -> Iterator[str]:
    """Cut at each line end that is outside strings and brackets."""
    depth = start = 0
    for found in _TO_BRACKET_OR_LINE_END.finditer(text):
        if found[1] in ("[", "{"):
            depth += 1
        elif found[1] in ("]", "}"):
            depth -= 1
        elif depth == 0 and found.end() > start:
            yield text[start : found.end()]
            start = found.end()


def _keys(statement: str, most: int) -> KeyPath:
    """Read the first parts of the dotted key that a header or an assignment starts with."""
    keys: list[str] = []
    end = 0
    while len(keys) < most and (found := _KEY.match(statement, end)):
        key, end = found[1], found.end()
        keys.append(rtoml.loads(f"key = {key}")["key"] if "\\" in key else _unquoted(key))
    return tuple(keys)


def _unquoted(key: str) -> str:
    return key[1:-1] if key[0] in "\"'" else key


def _is_on(keys: KeyPath, path: KeyPath) -> bool:
    return keys[: len(path)] == path[: len(keys)]
