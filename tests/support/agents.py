"""The configs of the agents that `connect` knows, as their users write them."""

import json
import tomllib
from dataclasses import dataclass

import json5
import yaml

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
            servers = servers[key]
        return servers

    def entry(self, home, name="notes"):
        return self.parse(self.file(home).read_text("utf-8-sig"))[name]

    def with_entry(self, entry, name="notes"):
        """For the configs that JSON is valid in."""
        document = {name: entry}
        for key in reversed(self.section):
            document = {key: document}
        return json.dumps(document, indent=2)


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
