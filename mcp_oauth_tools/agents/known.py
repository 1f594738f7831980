"""The agents that we know. It is the only module that may import one by name."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from .agent import Agent
from .hermes import homes as hermes_homes
from .hermes.agent import Hermes


def holder(environ: Mapping[str, str], folder: str | Path | None, profile: str | None) -> Agent:
    """The agent whose home is meant by --home and --profile."""
    return Hermes(hermes_homes.resolve(environ, folder, profile), environ)


def every_holder(environ: Mapping[str, str], folder: str | Path | None) -> list[Agent]:
    """One for each profile."""
    return [Hermes(home, environ) for home in hermes_homes.every_profile(environ, folder)]


def proxy_entry(client: str, name: str, command: Sequence[str]) -> str:
    """The text with which a client's config starts our proxy."""
    entry = {"command": command[0], "args": list(command[1:])}
    if client == Hermes.words.client:
        from .config.changes import printed

        return printed(name, entry)
    if client == "codex":
        return _toml(name, entry)
    return _json(name, {"type": "stdio", **entry} if client == "claude-code" else entry)


def has_header_hook(client: str) -> bool:
    return client not in (Hermes.words.client, "mcp-proxy")


def hook_entry(client: str, name: str, url: str, helper: str) -> str:
    """The text with which a client's config asks `helper` for its headers."""
    if client == "codex":
        return _toml(name, {"url": url, "http_headers_helper": helper})
    if client == "claude-code":
        return _json(name, {"type": "http", "url": url, "headersHelper": helper})
    args = ["-y", "mcp-remote", url, "--header-command", helper, "--no-oauth"]
    return _json(name, {"command": "npx", "args": args})


def _json(name: str, entry: object) -> str:
    return json.dumps({"mcpServers": {name: entry}}, indent=2)


def _toml(name: str, entry: Mapping[str, object]) -> str:
    # A JSON string, or a list of them, is valid TOML.
    values = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items())
    return "\n".join([f"[mcp_servers.{json.dumps(name, ensure_ascii=False)}]", *values])
