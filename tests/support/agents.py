"""The configs of the agents that `connect` knows, as their users write them."""

import json
import tomllib
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import json5
import tomlkit
import yaml

from .home import COMMAND
from .stdio_client import StdioClient

# Each has an entry for URL with a header, a tool filter where it can, and a time-out.
_CODEX = """\
# My Codex
model = "scripted"

[mcp_servers.notes]  # work
url = "URL"  # the real one
disabled_tools = ["delete_customer"]
tool_timeout_sec = 900
default_tools_approval_mode = "prompt"

[mcp_servers.notes.http_headers]
X-Api-Key = "KEY"

# Local things
[mcp_servers.other]
command = "true"
"""
_CLAUDE = """\
{
  "numStartups": 4,
  "mcpServers": {
    "notes": {
      "type": "http",
      "url": "URL",
      "timeout": 900000,
      "headers": {
        "X-Api-Key": "KEY"
      }
    }
  }
}"""
_GEMINI = """\
{
    // Mine
    "mcpServers": {
        "other": {"command": "true"},
        "notes": {
            "httpUrl": "URL", // the real one
            "headers": {"X-Api-Key": "KEY"},
            "trust": false, "timeout": 900000,
            "excludeTools": ["delete_customer"] /* never */
        }
    }
}
"""
_OPENCODE = """\
{
\t"$schema": "https://opencode.ai/config.json",
\t"mcp": {
\t\t"notes": {"type": "remote", "url": "URL", "timeout": 900000, "headers": {"X-Api-Key": "KEY"},},
\t},
}
"""
_OPENCLAW = """\
// Mine
{
  mcp: {servers: {
    notes: {
      url: 'URL',
      transport: 'streamable-http',
      headers: {'X-Api-Key': 'KEY'},
      requestTimeoutMs: 900000,
      toolFilter: {exclude: ['delete_customer']},
    },
  }},
}
"""
_COPILOT = (
    '{"mcpServers":{"notes":{"type":"http","url":"URL","headers":{"X-Api-Key":"KEY"},'
    '"tools":["echo"],"timeout":900000}}}'
)
_PLAIN = _CLAUDE.replace('      "type": "http",\n', "")
_ANTIGRAVITY = _PLAIN.replace('"url"', '"serverUrl"').replace(
    '"timeout": 900000', '"timeoutSeconds": 900, "disabledTools": ["delete_customer"]'
)
_HERMES = """\
mcp_servers:
  notes:
    url: URL  # the real one
    auth: oauth
    headers: {X-Api-Key: KEY, X-Version: 2026-01-01}
    timeout: 900
    tools:
      exclude: [delete_customer]
model: scripted
"""


@dataclass(frozen=True)
class Config:
    path: str  # Below the user's home.
    section: tuple
    sample: str
    kept: tuple  # The sample's keys that have to stay as they are.

    def file(self, home):
        return home.user / self.path

    def write(self, home, text):
        self.file(home).parent.mkdir(parents=True, exist_ok=True)
        self.file(home).write_bytes(text.encode())
        return text.encode()

    def parse(self, text):
        load = {"toml": tomllib.loads, "yaml": yaml.safe_load}.get(self.path[-4:], json5.loads)
        servers = load(text)
        for key in self.section:
            servers = servers.get(key, {})
        return servers

    def entry(self, home, name="notes"):
        return self.parse(self.file(home).read_text("utf-8-sig"))[name]

    def with_entry(self, entry, name="notes"):
        return self.with_entries({name: entry})

    def with_entries(self, entries, **more):
        document = entries
        for key in reversed(self.section):
            document = {key: document}
        document = {**more, **document}
        return (
            tomlkit.dumps(document)
            if self.path.endswith("toml")
            else json.dumps(document, indent=2)
        )

    def entries(self, home):
        return (
            self.parse(self.file(home).read_text("utf-8-sig")) if self.file(home).exists() else {}
        )

    def put(self, home, **entries):
        """Saves these entries as a person would, and leaves the others."""
        self.write(home, self.with_entries(self.entries(home) | entries))

    def at(self, path):
        """The same kind of file in another place, as a project has it."""
        return replace(self, path=str(path))


CONFIGS = {
    "codex": Config(
        ".codex/config.toml",
        ("mcp_servers",),
        _CODEX,
        ("disabled_tools", "tool_timeout_sec", "default_tools_approval_mode"),
    ),
    "claude-code": Config(".claude.json", ("mcpServers",), _CLAUDE, ("timeout",)),
    "gemini": Config(".gemini/settings.json", ("mcpServers",), _GEMINI, ("trust", "excludeTools")),
    "opencode": Config(".config/opencode/opencode.json", ("mcp",), _OPENCODE, ("timeout",)),
    "openclaw": Config(".openclaw/openclaw.json", ("mcp", "servers"), _OPENCLAW, ("toolFilter",)),
    "copilot": Config(".copilot/mcp-config.json", ("mcpServers",), _COPILOT, ("tools", "timeout")),
    "cursor": Config(".cursor/mcp.json", ("mcpServers",), _PLAIN, ("timeout",)),
    "vscode": Config(
        ".config/Code/User/mcp.json", ("servers",), _CLAUDE.replace("mcpServers", "servers"), ()
    ),
    "antigravity": Config(
        ".gemini/config/mcp_config.json", ("mcpServers",), _ANTIGRAVITY, ("disabledTools",)
    ),
    "kiro": Config(".kiro/settings/mcp.json", ("mcpServers",), _PLAIN, ("timeout",)),
    "qwen": Config(".qwen/settings.json", ("mcpServers",), _GEMINI, ("trust", "excludeTools")),
    "hermes:work": Config(
        "hermes/profiles/work/config.yaml", ("mcp_servers",), _HERMES, ("tools",)
    ),
}


def command_of(entry):
    command = entry["command"]
    return command if isinstance(command, list) else [command, *entry["args"]]


def started(home, entry, **variables):
    """A client for this entry, which gets no variable of ours."""
    return StdioClient(home.start_bare(command_of(entry), variables))


_URL_KEYS = {"gemini": "httpUrl", "qwen": "httpUrl", "antigravity": "serverUrl"}
_KINDS = {"claude-code": "http", "copilot": "http", "vscode": "http", "opencode": "remote"}


def direct(agent, url, headers=None, **more):
    """An entry by which that agent reaches the server itself."""
    entry = {"type": _KINDS[agent]} if agent in _KINDS else {}
    entry[_URL_KEYS.get(agent, "url")] = url
    return (
        entry
        | ({"http_headers" if agent == "codex" else "headers": headers} if headers else {})
        | more
    )


def offered(entry, tools):
    """Those that the agent leaves its model. Only OpenClaw knows a wildcard."""
    own = {**entry, **entry.get("toolFilter", {})}
    own |= entry["tools"] if isinstance(entry.get("tools"), dict) else {}
    allowed, denied = (
        next((own[key] for key in keys if isinstance(own.get(key), list)), [])
        for keys in (
            ("enabled_tools", "includeTools", "include", "tools"),
            ("disabled_tools", "excludeTools", "disabledTools", "exclude"),
        )
    )

    def is_among(tool, names):
        patterns = (each for each in names if "toolFilter" in entry and "[" not in each)
        return tool in names or "*" in names or any(fnmatchcase(tool, each) for each in patterns)

    return {t for t in tools if (not allowed or is_among(t, allowed)) and not is_among(t, denied)}


class Reach(NamedTuple):
    """What the server sees of an entry's calls."""

    account: str | None
    tools: set
    headers: dict
    query: dict


def reach(home, provider, entry, **variables):
    """Starts a proxied entry and calls through it. None if no call gets to the server."""
    command = command_of(entry)
    command = [COMMAND, *command[1:]] if command[0] == "mcp-oauth" else command
    places = {n: home.env[n] for n in ("HOME", "HERMES_HOME", "XDG_STATE_HOME") if n in home.env}
    with StdioClient(home.start_bare(command, places | variables)) as client:
        if "error" in client.connect():
            return None
        listed = client.request("tools/list").get("result", {"tools": []})["tools"]
        names = [each["name"] for each in listed if each["name"] != "mcp_oauth_login"]
        if not names or "error" in client.call(names[0]):
            return None
    call = next(r for r in reversed(provider.requests) if r.json.get("method") == "tools/call")
    grant = provider.grant_of(call.headers["Authorization"].split()[1])
    headers = {n.lower(): value for n, value in call.headers.items() if n.lower().startswith("x-")}
    return Reach(grant.person.get("sub"), offered(entry, names), headers, call.query)


def log_in_as(home, provider, account, name, *options):
    provider.person = {"sub": account}
    return home.login(provider, *options, name=name)


def rows(result):
    """The rows of `connect`'s JSON, by agent. One for a project is under (agent, its folder)."""
    return {
        (each["agent"], each["project"].rpartition("/")[2])
        if each["project"]
        else each["agent"]: each
        for each in result.json["agents"]
    }


def codes(row):
    return [finding["code"] for finding in row["findings"]]
