"""The entry that connects another client to a login."""

import json
import shlex
from collections.abc import Mapping

from ..agents.hermes.changes import TIMEOUTS, launch_command
from ..codes import Failure
from ..errors import McpOAuthError
from ..files import yaml_text
from ..servers.server import Server
from .credential import Credential
from .headers import require_bearer


def for_proxy(server: Server, client: str) -> str:
    program, *args = launch_command(server.home, "proxy", server.name)
    entry = {"command": program, "args": args}
    if client == "hermes":
        return yaml_text.dump({"mcp_servers": {server.name: {**entry, **TIMEOUTS}}}).rstrip()
    if client == "codex":
        return _toml(server.name, entry)
    return _json(server.name, {"type": "stdio", **entry} if client == "claude-code" else entry)


def for_headers(server: Server, client: str) -> str:
    if client in ("hermes", "mcp-proxy"):  # Neither has a header hook.
        return for_proxy(server, client)
    credential = Credential(server)
    url, helper = credential.url, shlex.join(launch_command(server.home, "headers", server.name))
    require_bearer(credential)
    if not server.redactor.is_showable(url):
        raise McpOAuthError(
            Failure.URL_HAS_SECRET,
            "The entry would show this server's URL, whose query or path may hold a key.",
            "Use the proxy, whose entry has no URL.",
            server.command("proxy", "--print-config", client),
        )
    if client == "codex":
        return _toml(server.name, {"url": url, "http_headers_helper": helper})
    if client == "claude-code":
        return _json(server.name, {"type": "http", "url": url, "headersHelper": helper})
    args = ["-y", "mcp-remote", url, "--header-command", helper, "--no-oauth"]
    return _json(server.name, {"command": "npx", "args": args})


def _json(name: str, entry: object) -> str:
    return json.dumps({"mcpServers": {name: entry}}, indent=2)


def _toml(name: str, entry: Mapping[str, object]) -> str:
    # A JSON string, or a list of them, is valid TOML.
    values = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items())
    return "\n".join([f"[mcp_servers.{json.dumps(name, ensure_ascii=False)}]", *values])
