"""Reads TOML, and changes keys in its text while every other byte stays."""

import tomllib
from typing import Any

from .edits import Changes, Unparsable, UnsafeEdit, assigned, checked


def load(text: str) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Unparsable(str(error)) from None
    except RecursionError:
        raise Unparsable("it nests too deeply") from None


def dump(data: Any) -> str:
    import tomlkit

    return tomlkit.dumps(data)


def assign_all(text: str, changes: Changes) -> str:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    is_crlf = "\r\n" in text and text.count("\r\n") == text.count("\n")
    plain = text.replace("\r\n", "\n") if is_crlf else text  # tomlkit ends a new line with LF.
    try:
        document = tomlkit.parse(plain)
        if tomlkit.dumps(document) != plain:
            raise UnsafeEdit("its tables are in an order that an edit would change")
        for path, value in changes.items():
            table: Any = document
            while len(path) > 1 and path[0] in table:
                table, path = table[path[0]], path[1:]
            if value is not None:
                table[path[0]] = assigned(None, path[1:], value)
            elif len(path) == 1:
                table.pop(path[0], None)
        edited = _with_comments(plain, tomlkit.dumps(document))
    except (TOMLKitError, TypeError):
        raise UnsafeEdit("the place for the entry is not a table") from None
    return checked(load, text, edited.replace("\n", "\r\n") if is_crlf else edited, changes)


def _with_comments(before: str, after: str) -> str:
    """tomlkit removes a table with the comments below it, which are about the next one."""
    from difflib import SequenceMatcher

    old, new, lines = before.splitlines(True), after.splitlines(True), []
    for kind, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        lines += new[start:end]
        if kind != "equal":
            gone = (line for line in old[old_start:old_end] if line not in new)
            lines += [line for line in gone if line.lstrip().startswith("#")]
    return "".join(lines)
