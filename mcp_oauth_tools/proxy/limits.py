"""Refuses to reach a server without the headers that may limit what a call can do."""

from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from ..codes import Failure
from ..errors import McpOAuthError
from ..home.server import Server
from ..redact import printable

_UNSENT = "The request was not sent, since a header that limits it might be missing."


def require_known(server: Server) -> None:
    home, record = server.home, server.store.connections.load()
    config, connect = server.home.path / server.words.config, server.command("connect")
    if error := home.config_error:
        raise _unknown(error.message, error.remedy)
    if _has_stray_headers(home.written(server.name)):
        cause = f"In {config}, the headers of {server.name} are not names with values."
        remedy = (
            "Check the spelling of `headers`, each line's indent, and the space after its colon."
        )
        raise _unknown(cause, remedy)
    if home.serving and home.serving != home.agent_id:
        connect = server.command("connect", "--to", home.serving)
        if home.serving not in record.agents:
            cause = f"{home.serving} was disconnected from {server.name}, or never connected here."
            raise _unknown(cause, "Connect it, and then restart it.", connect)
    if server.name in home.names:
        with suppress(McpOAuthError):
            server.store.connections.note_limits(server.has_limits)
    elif record.entry_has_limits or home.has_misplaced(server.name):
        cause = f"{config} no longer has the entry {server.name} where it belongs."
        raise _unknown(cause, "Put it back. Or take all of it out, and connect again.", connect)
    headers = server.entry.headers.items() if server.entry else ()
    home.require_set(*(value for name, value in headers if name.lower() != "authorization"))


def _has_stray_headers(entry: Mapping[str, Any]) -> bool:
    """A typo in YAML often parses, as a header that has become a key of the entry, or a string."""
    headers, others = entry.get("headers", {}), [str(key) for key in entry if key != "headers"]
    if not isinstance(headers, dict) or any(
        isinstance(v, dict | list | None) for v in headers.values()
    ):
        return True
    is_misspelt = get_close_matches("headers", [key.lower() for key in others], cutoff=0.8)
    return bool(is_misspelt) or any("-" in key and key != key.lower() for key in others)


def _unknown(cause: str, remedy: str, command: str | None = None) -> McpOAuthError:
    return McpOAuthError(Failure.LIMITS_UNKNOWN, printable(f"{_UNSENT} {cause}"), remedy, command)
