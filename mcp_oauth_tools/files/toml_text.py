"""Reads TOML, and changes keys in its text while every other byte stays."""

import re
from typing import Any

import rtoml

from .edits import Changes, Unparsable, UnsafeEdit, assigned, checked, parsed, shared_path

_EXCERPT_LIMIT = 64 * 1024
_ENTRY_DEPTH = 2  # tomlkit has to see a whole entry, to add a key in the entry's own style.


def load(text: str) -> Any:
    return parsed(_parse, text)


def dump(data: Any) -> str:
    import tomlkit

    return tomlkit.dumps(data)


def assign_all(text: str, changes: Changes) -> str:
    from .toml_excerpt import Excerpt

    is_crlf = "\r\n" in text and text.count("\r\n") == text.count("\n")
    plain = text.replace("\r\n", "\n") if is_crlf else text  # tomlkit ends a new line with LF.
    excerpt = Excerpt(plain, shared_path(changes)[:_ENTRY_DEPTH])
    if len(excerpt.text) > _EXCERPT_LIMIT:
        limit = f"{_EXCERPT_LIMIT // 1024} KiB"
        raise UnsafeEdit(f"the part that has the entry is larger than the limit of {limit}")
    edited = excerpt.unfolded(_assigned(excerpt.text, changes))
    return checked(load, text, edited.replace("\n", "\r\n") if is_crlf else edited, changes)


def _parse(text: str) -> Any:
    try:
        return rtoml.loads(text)
    except rtoml.TomlParsingError as error:
        if "recurs" in str(error):
            raise Unparsable("it nests too deeply") from None
        line = re.search(r"at line (\d+) column \d+$", str(error))
        raise Unparsable(f"line {line[1] if line else '?'} is not TOML") from None


def _assigned(text: str, changes: Changes) -> str:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    try:
        document = tomlkit.parse(text)
        if tomlkit.dumps(document) != text:
            raise UnsafeEdit("its tables are in an order that an edit would change")
        for path, value in changes.items():
            table: Any = document
            while len(path) > 1 and path[0] in table:
                table, path = table[path[0]], path[1:]
            if value is not None:
                table[path[0]] = assigned(None, path[1:], value)
            elif len(path) == 1:
                table.pop(path[0], None)
        return _with_comments(text, tomlkit.dumps(document))
    except (TOMLKitError, TypeError):
        raise UnsafeEdit("the place for the entry is not a table") from None


def _with_comments(before: str, after: str) -> str:
    """Put back the comments that tomlkit removes with a table: they are about the next one."""
    from difflib import SequenceMatcher

    old, new, lines = before.splitlines(True), after.splitlines(True), []
    for kind, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        lines += new[start:end]
        if kind != "equal":
            gone = (line for line in old[old_start:old_end] if line not in new)
            lines += [line for line in gone if line.lstrip().startswith("#")]
    return "".join(lines)
