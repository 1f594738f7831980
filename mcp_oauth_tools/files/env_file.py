"""The text of a .env file, read and changed with python-dotenv's own parser."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.main import DotEnv
from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from ..codes import Reason
from ..errors import McpOAuthError

# Bytes that are not UTF-8 survive a rewrite as they are.
_ERRORS = "surrogateescape"
_BOM = "\ufeff"


def values(path: Path, data: bytes, environ: Mapping[str, str]) -> dict[str, str]:
    """Read as `dotenv_values` does, but take a ${VAR} from `environ`, and not from this process."""
    stream = io.StringIO(_text(data, path).removeprefix(_BOM))
    found: dict[str, str | None] = {}
    for name, value in DotEnv(None, stream).parse():
        known = {**environ, **found}
        found[name] = value and "".join(part.resolve(known) for part in parse_variables(value))
    return {name: value for name, value in found.items() if value is not None}


def assign(path: Path, data: bytes, name: str, value: str | None) -> bytes:
    """Set a variable, or remove it given None. Every other line stays as it is."""
    text = _text(data, path)
    kept = _BOM if text.startswith(_BOM) else ""
    for binding in parse_stream(io.StringIO(text.removeprefix(_BOM), newline="")):
        source = binding.original.string
        # The parser counts the blank lines above a binding as part of it.
        kept += source if binding.key != name else re.split(r"[ \t]*\S", source, maxsplit=1)[0]
    if value is not None:
        newline = "\r\n" if "\r\n" in text else "\n"
        if kept.removeprefix(_BOM) and not kept.endswith("\n"):
            kept += newline
        kept += f"{name}='{value}'{newline}"
    return kept.encode(errors=_ERRORS)


def _text(data: bytes, path: Path) -> str:
    if b"\0" in data:
        raise McpOAuthError(
            Reason.CONFIG_INVALID, f"{path} is not saved as UTF-8.", "Save it as UTF-8."
        )
    return data.decode(errors=_ERRORS)
