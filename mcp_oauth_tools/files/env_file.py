"""A home's .env, read with the library that Hermes reads it with."""

import io
import re
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from ..agents.hermes.homes import Home
from ..codes import Reason
from ..errors import McpOAuthError
from .folder import MIB

# Bytes that are not UTF-8 survive a rewrite as they are.
_ERRORS = "surrogateescape"
_BOM = "\ufeff"


def read(home: Home, path: Path) -> dict[str, str]:
    file = home.read(path)
    if file is None:
        return {}
    values = dotenv_values(stream=io.StringIO(_text(file.data, path).removeprefix(_BOM)))
    return {name: value for name, value in values.items() if value is not None}


def assign(home: Home, name: str, value: str | None) -> None:
    """Set a variable, or remove it given None. Every other line stays as it is."""

    def change(data: bytes) -> bytes:
        text = _text(data, home.path / ".env")
        kept = _BOM * text.startswith(_BOM)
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

    home.edit(".env", change, MIB, mode=0o600)


def _text(data: bytes, path: Path) -> str:
    if b"\0" in data:
        raise McpOAuthError(
            Reason.CONFIG_INVALID, f"{path} is not saved as UTF-8.", "Save it as UTF-8."
        )
    return data.decode(errors=_ERRORS)
