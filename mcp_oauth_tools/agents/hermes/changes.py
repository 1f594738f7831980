"""The entries that we write to config.yaml."""

import os
import sys
from pathlib import Path

from ... import urls
from ...codes import Notice
from ...errors import Finding, McpOAuthError
from ...mcp.outcome import Dialect
from ...servers.server import Server
from ...store.records import Plan
from .config import Changes
from .entry import variables
from .homes import Home

TIMEOUTS = {"timeout": 180, "connect_timeout": 60}

_NEW_ENTRY: Changes = {(key,): seconds for key, seconds in TIMEOUTS.items()}


def for_login(server: Server, plan: Plan, dialect: Dialect | None) -> Changes:
    entry = server.entry
    if entry and not entry.url and "command" in entry.raw:
        return {}
    changes: dict[tuple[str, ...], object] = {}
    if plan.options.needs_proxy:
        program, *args = launch_command(server.home, "proxy", server.name)
        changes |= {("command",): program, ("args",): args}
        changes |= {(key,): None for key in ("url", "auth") if entry and key in entry.raw}
    else:
        if not (entry and entry.url and urls.same_server(entry.url, plan.url)):
            changes[("url",)] = plan.url
        if not (entry and entry.uses_oauth):
            changes[("auth",)] = "oauth"
        if dialect == "sse" and not server.prefers_sse:
            changes[("transport",)] = "sse"
    # A key that is written out in the file exists nowhere else, so that one stays.
    if entry and (header := entry.raw_authorization()) and variables(header[1]):
        changes[("headers", header[0])] = None
    return changes if entry else {**changes, **_NEW_ENTRY}


def for_key(server: Server, url: str, variable: str, dialect: Dialect | None) -> Changes:
    entry = server.entry
    header = entry and entry.raw_authorization()
    changes: dict[tuple[str, ...], object] = {} if entry and entry.url else {("url",): url}
    changes[("headers", header[0] if header else "Authorization")] = f"Bearer ${{{variable}}}"
    if dialect == "sse" and not server.prefers_sse:
        changes[("transport",)] = "sse"
    if entry is None:
        return {**changes, **_NEW_ENTRY}
    obsolete = ("auth", "command", "args") if entry.is_our_proxy else ("auth",)
    return changes | {(key,): None for key in obsolete if key in entry.raw}


def apply(server: Server, changes: Changes) -> list[Finding]:
    """A config that cannot be edited never costs a credential: it becomes a finding."""
    try:
        if changes:
            server.gateway.config.edit(server.name, changes)
    except McpOAuthError as error:
        return [Finding.of(Notice.CONFIG_NOT_EDITED, error.message, error.remedy)]
    return []


def launch_command(home: Home, verb: str, name: str) -> list[str]:
    """How another program starts us. It passes on few variables, so all is spelt out."""
    script = Path(sys.executable).with_name("mcp-oauth")
    program = (
        [str(script)] if os.access(script, os.X_OK) else [sys.executable, "-Pm", "mcp_oauth_tools"]
    )
    options = ["--home", str(home.path)]
    return [*program, verb, *([*options, "--", name] if name.startswith("-") else [name, *options])]
