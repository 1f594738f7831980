"""JSON that is passed on for others: no digit is lost, and what is unchanged keeps its bytes."""

import json
import os
from collections.abc import Callable
from typing import Any

# The encoder can write a number's own text only as a string. These marks find it again.
_MARK = os.urandom(16).hex()
_LONGEST_INT = 4000  # Python refuses to convert many more digits.


class Verbatim(dict[str, Any]):
    """An object with the text that it came as. To change it, make a new dict."""

    text: str


def parse(data: bytes, is_checked: bool = False) -> Any:
    """Read the value, or give None. A number that is no `int` is the bytes of its text.

    What `is_checked` by us must mean the same to its next reader. So if it gives a key twice, it
    goes on as we read it, and not as it came.
    """
    repeats = False

    def noting_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeats
        members = dict(pairs)
        repeats |= len(members) < len(pairs)
        return members

    try:
        text = data.decode("utf-8-sig", "surrogatepass")
        value = _loads(text, noting_repeats if is_checked else None)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict) and not repeats:
        value = Verbatim(value)
        value.text = text
    return value


def encode(value: object) -> bytes:
    """Write the value on one line. Within a JSON string, a line break is always escaped."""
    if isinstance(value, Verbatim):
        text = value.text.strip().replace("\n", " ").replace("\r", " ")
    else:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_marked)
        text = text.replace(f'"{_MARK}', "").replace(f'{_MARK}"', "")
    return text.encode(errors="backslashreplace")  # Half a surrogate pair becomes its escape again.


def _loads(text: str, make_object: Callable[[list[tuple[str, Any]]], object] | None) -> Any:
    hooks: dict[str, Any] = {"parse_float": str.encode, "parse_constant": str.encode}
    try:
        return json.loads(text, object_pairs_hook=make_object, **hooks)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return json.loads(text, object_pairs_hook=make_object, parse_int=_int_or_text, **hooks)


def _int_or_text(text: str) -> int | bytes:
    return int(text) if len(text) <= _LONGEST_INT else text.encode()


def _marked(number: bytes) -> str:
    return f"{_MARK}{number.decode()}{_MARK}"
