"""The agents that start stdio servers and keep no logins of ours. Each was run to learn this."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from ..files.edits import Syntax, UnsafeEdit, at
from ..files.folder import Folder
from ..files.user_files import Rewriter
from .agent import Agent, Raw, by_reference


class Codex(Agent):
    title, id, program = "Codex", "codex", "codex"
    section = ("mcp_servers",)
    # With any of these beside `command`, Codex refuses its whole config.
    remote_keys = (
        *("url", "auth", "oauth", "oauth_resource", "scopes", "bearer_token_env_var"),
        *(
            "http_headers",
            "env_http_headers",
            "http_headers_helper",
            "http_headers_helper_env_vars",
        ),
    )
    pick_up = "Start a new Codex session."
    filter_paths = ("enabled_tools",), ("disabled_tools",)
    timeout = "tool_timeout_sec", 1

    # By default the first turn goes ahead after a second, without the servers that are not up.
    # `required = true` would wait too, but then one broken entry keeps Codex from starting.
    _GRACE = "mcp_optional_startup_grace_ms"
    _OUR_LINE = f"{_GRACE} = 0  # By mcp-oauth: wait for servers before the first turn."

    @property
    def file(self) -> Path:
        return self._path("CODEX_HOME", "~/.codex") / "config.toml"

    @property
    def syntax(self) -> Syntax:
        from ..files import toml_text

        return toml_text

    def finished(self, text: str, starts_us: bool) -> str:
        if not starts_us:
            return re.sub(rf"(?m)^{re.escape(self._OUR_LINE)}\r?\n", "", text)
        if self._GRACE in self.syntax.load(text):
            return text
        return self._OUR_LINE + ("\r\n" if "\r\n" in text else "\n") + text

    def passing_on(self, raw: Raw, names: Sequence[str]) -> Raw:
        passed = raw.get("env_vars", [])
        return {"env_vars": [*passed, *(name for name in names if name not in passed)]}

    def settings_of(self, raw: Raw) -> dict[str, Any]:
        named = at(raw, ("env_http_headers",)).items()
        from_variables = {key: f"${{{name}}}" for key, name in named}
        key = {"Authorization": "Bearer"} if "bearer_token_env_var" in raw else {}
        return {"headers": {**at(raw, ("http_headers",)), **from_variables, **key}}

    def obstacle(self, raw: Raw) -> str | None:
        return _foreign_helper(raw, "http_headers_helper")


class _JsonAgent(Agent):
    section: ClassVar[tuple[str, ...]] = ("mcpServers",)
    allows: ClassVar[Literal["nothing", "comments", "commas", "json5"]]

    @property
    def syntax(self) -> Syntax:
        from ..files.json_text import JsonText

        return JsonText(self.allows)


class ClaudeCode(_JsonAgent):
    title, id, program = "Claude Code", "claude-code", "claude"
    allows = "nothing"
    remote_keys = ("url", "headers", "headersHelper", "oauth")
    pick_up = "Start a new Claude Code session."
    # Without it, the first turn does not wait for the server, and its tools are behind a search.
    unless_set: ClassVar[Raw] = {"alwaysLoad": True}

    _LOCK_IS_STALE_AFTER = 10

    @property
    def file(self) -> Path:
        return self._path("CLAUDE_CONFIG_DIR", "~") / ".claude.json"

    @property
    def skills(self) -> Folder:
        return Folder.at(self._path("CLAUDE_CONFIG_DIR", "~/.claude")) / "skills"

    def local_entries(self) -> Iterator[tuple[str, str, Raw]]:
        for folder, project in at(self.document, ("projects",)).items():
            listed = at(project, self.section).items()
            yield from ((folder, name, raw) for name, raw in listed if isinstance(raw, dict))

    def rewrite(self, change: Rewriter) -> None:
        # A running Claude Code often rewrites this file, under a lock that is a folder.
        lock, deadline = f"{self.file}.lock", time.monotonic() + self._LOCK_IS_STALE_AFTER
        with suppress(OSError):  # If no lock can be made, the write will say why.
            while time.monotonic() < deadline:
                with suppress(FileExistsError):
                    os.mkdir(lock)
                    break
                time.sleep(0.05)
        try:
            super().rewrite(change)
        finally:
            with suppress(OSError):
                os.rmdir(lock)

    def starting(self, command: Sequence[str]) -> Raw:
        return {"type": "stdio", **super().starting(command)}

    def obstacle(self, raw: Raw) -> str | None:
        return _foreign_helper(raw, "headersHelper")


class Gemini(_JsonAgent):
    title, id, program = "Gemini CLI", "gemini", "gemini"
    allows = "comments"
    remote_keys = (
        *("url", "httpUrl", "type", "headers", "oauth"),
        *("authProviderType", "targetAudience", "targetServiceAccount"),
    )
    pick_up = "Restart Gemini CLI."
    filter_paths = ("includeTools",), ("excludeTools",)
    variable = r"\$(\{)?(?P<name>\w+)(?(1)(?::-(?P<default>[^}]*))?\})"

    @property
    def file(self) -> Path:
        return self._path("GEMINI_CLI_HOME", "~") / ".gemini/settings.json"

    def written_url(self, raw: Raw) -> str | None:
        return super().written_url({"url": raw.get("httpUrl") or raw.get("url")})

    def passing_on(self, raw: Raw, names: Sequence[str]) -> Raw:
        return by_reference(raw, names)


class OpenCode(_JsonAgent):
    title, id, program = "OpenCode", "opencode", "opencode"
    allows = "commas"
    section = ("mcp",)
    remote_keys = ("url", "headers", "oauth")
    pick_up = "Restart OpenCode."
    env_key = "environment"
    variable = r"\{env:(?P<name>\w+)\}"

    @cached_property
    def file(self) -> Path:
        """The file that wins, among those with servers of the three that it merges."""
        present = [path for path in self._files if os.path.isfile(path)]
        return next(iter([*self._with_servers(), *present]), self._files[1])

    def require_editable(self, name: str) -> None:
        for path, data in self._with_servers().items():
            if path != self.file and name in at(self.parse(data), self.section):
                raise UnsafeEdit(f"{path} names {name} too, and OpenCode merges the two")

    @property
    def _files(self) -> list[Path]:
        folder = self._path("XDG_CONFIG_HOME", "~/.config") / "opencode"
        return [folder / name for name in ("opencode.jsonc", "opencode.json", "config.json")]

    def _with_servers(self) -> dict[Path, bytes]:
        contents = {}
        for path in filter(os.path.isfile, self._files):
            with suppress(OSError):
                contents[path] = path.read_bytes()
        return {path: data for path, data in contents.items() if b'"mcp"' in data}

    def command_of(self, raw: Raw) -> list[str]:
        command = raw.get("command")
        return list(map(str, command)) if isinstance(command, list) else []

    def starting(self, command: Sequence[str]) -> Raw:
        return {"type": "local", "command": list(command)}

    def obstacle(self, raw: Raw) -> str | None:
        return "a header that is read from a file" if "{file:" in str(raw.get("headers")) else None


class OpenClaw(_JsonAgent):
    title, id, program = "OpenClaw", "openclaw", "openclaw"
    allows = "json5"
    section = ("mcp", "servers")
    remote_keys = (
        *("url", "transport", "type", "auth", "oauth", "headers"),
        *("sslVerify", "clientCert", "clientKey"),
    )
    pick_up = "Restart OpenClaw, if it is running."
    filter_paths = ("toolFilter", "include"), ("toolFilter", "exclude")
    takes_patterns = hides_senders = True
    timeout = "requestTimeoutMs", 0.001

    @property
    def file(self) -> Path:
        usual = self._path("OPENCLAW_HOME", "~") / ".openclaw"
        folder = self._path("OPENCLAW_STATE_DIR", str(usual))
        return self._path("OPENCLAW_CONFIG_PATH", str(folder / "openclaw.json"))

    def require_editable(self, name: str) -> None:
        places = [(*self.section, name)[:depth] for depth in range(4)]
        if any("$include" in at(self.document, place) for place in places):
            raise UnsafeEdit("its servers may come from another file, by $include")

    def settings_of(self, raw: Raw) -> dict[str, Any]:
        names = {"sslVerify": "ssl_verify", "clientCert": "client_cert", "clientKey": "client_key"}
        tls = {ours: raw[theirs] for theirs, ours in names.items() if theirs in raw}
        return {**super().settings_of(raw), **tls}

    def obstacle(self, raw: Raw) -> str | None:
        is_personal = at(raw, ("oauth",)).get("identity") == "per-requester"
        return "a login of its own for each sender" if is_personal else None


class Copilot(_JsonAgent):
    title, id, program = "Copilot CLI", "copilot", "copilot"
    allows = "commas"
    remote_keys = (
        *("url", "headers", "auth", "oidc"),
        *("oauthClientId", "oauthPublicClient", "oauthGrantType"),
    )
    pick_up = "Start a new Copilot CLI session."
    new_entry: ClassVar[Raw] = {"tools": ["*"]}
    # From its cache, the first turn would get the last run's tools, and never the login tool.
    unless_set: ClassVar[Raw] = {"disableToolCache": True}
    filter_paths = ("tools",), None
    variable = Gemini.variable

    @property
    def file(self) -> Path:
        return self._path("COPILOT_HOME", "~/.copilot") / "mcp-config.json"

    @property
    def is_found(self) -> bool:
        return os.path.isdir(self.file.parent) or super().is_found

    def starting(self, command: Sequence[str]) -> Raw:
        return {"type": "local", **super().starting(command)}


KINDS = (Codex, ClaudeCode, Gemini, OpenCode, OpenClaw, Copilot)


def _foreign_helper(raw: Raw, key: str) -> str | None:
    is_foreign = key in raw and not re.search(r"mcp[-_]oauth.* headers ", str(raw[key]))
    return f"headers from a program, in {key}" if is_foreign else None
