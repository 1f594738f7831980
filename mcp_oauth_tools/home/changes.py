"""The entries that we write to config.yaml."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from .. import urls
from ..files.edits import Changes
from ..mcp.outcome import Dialect
from ..store.records import Plan
from .entry import Entry
from .written_entry import WrittenEntry, variables


def for_login(
    written: WrittenEntry | None, plan: Plan, dialect: Dialect | None, proxy: Sequence[str] | None
) -> Changes:
    """Given the `proxy`'s command line, the entry is to start that."""
    raw, entry = (written.raw, written.read()) if written else ({}, Entry())
    if not entry.url and "command" in raw:
        return {}
    changes: dict[tuple[str, ...], object] = {}
    if proxy:
        changes |= {("command",): proxy[0], ("args",): list(proxy[1:])}
        changes |= {(key,): None for key in ("url", "auth") if key in raw}
    else:
        if not (entry.url and urls.same_server(entry.url, plan.url)):
            changes[("url",)] = plan.url
        if not entry.uses_oauth:
            changes[("auth",)] = "oauth"
        if dialect == "sse" and not entry.uses_sse:
            changes[("transport",)] = "sse"
    # A key that is written out in the file exists nowhere else, so that one stays.
    if written and (header := written.raw_authorization()) and variables(header[1]):
        changes[("headers", header[0])] = None
    return changes


def for_key(
    written: WrittenEntry | None, url: str, variable: str, dialect: Dialect | None
) -> Changes:
    entry, header = (written.read(), written.raw_authorization()) if written else (Entry(), None)
    changes: dict[tuple[str, ...], object] = {} if entry.url else {("url",): url}
    changes[("headers", header[0] if header else "Authorization")] = f"Bearer ${{{variable}}}"
    if dialect == "sse" and not entry.uses_sse:
        changes[("transport",)] = "sse"
    if written is None:
        return changes
    obsolete = ("auth", "command", "args") if entry.proxied else ("auth",)
    return changes | {(key,): None for key in obsolete if key in written.raw}


def key_variables(name: str) -> Iterator[str]:
    """The name that Hermes gives a server's key, and then numbered ones."""
    base = f"MCP_{re.sub(r'[^A-Z0-9]', '_', name.upper()).strip('_') or 'SERVER'}_API_KEY"
    return (base if number == 1 else f"{base}_{number}" for number in count(1))
