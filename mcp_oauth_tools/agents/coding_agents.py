"""The agents that start stdio servers and keep no logins of ours, each as a row of data."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from .. import urls
from ..files.edits import KeyPath, Syntax, UnsafeEdit, at, value_at
from ..files.folder import Folder
from ..files.user_files import Rewriter
from ..home.tool_filter import EVERY
from ..models import parse_json
from .agent import Agent, Raw, by_reference
from .remote import RemoteEntry

MCP_JSON = ".mcp.json"  # Claude Code's file in a project, which other agents have come to read.

_OF_A_PROGRAM = ("args", "env", "env_vars", "cwd")
_AS_IN_AN_EDITOR = r"\$\{env:(?P<name>\w+)\}"
_WITH_OR_WITHOUT_BRACES = r"\$(\{)?(?P<name>\w+)(?(1)(?::-(?P<default>[^}]*))?\})"


class Codex(Agent):
    title, id, program = "Codex", "codex", "codex"
    pick_up = "Start a new Codex session."
    user_files = ("${CODEX_HOME:-~/.codex}/config.toml",)
    project_files, merges_entries = (".codex/config.toml",), True
    section = ("mcp_servers",)
    headers_key, hook_key = "http_headers", "http_headers_helper"
    login_paths = {
        "scope": (("scopes",),),
        "client_id": (("oauth", "client_id"),),
        "client_secret": (("oauth", "client_secret"),),
        "redirect_uri": (("oauth", "callback_url"),),
        "port": (("oauth", "callback_port"),),
    }
    key_paths = ("bearer_token_env_var",), ("auth",)
    other_remote_keys = ("oauth_resource", "env_http_headers", "http_headers_helper_env_vars")
    filter_paths = ("enabled_tools",), ("disabled_tools",)
    timeout = ("tool_timeout_sec",), 1
    expands_args = passes_environment = False

    # By default the first turn goes ahead after a second, without the servers that are not up.
    # `required = true` would wait too, but then one broken entry keeps Codex from starting.
    _GRACE = "mcp_optional_startup_grace_ms"
    _OUR_LINE = f"{_GRACE} = 0  # By mcp-oauth: wait for servers before the first turn."
    # The comments that are about the whole file. Editors read `#:schema` only at the top.
    _HEAD = re.compile(r"(?:(?:#.*\n)+(?=\s*?\n)|#:.*\n)?")

    @property
    def syntax(self) -> Syntax:
        from ..files import toml_text

        return toml_text

    def listed_projects(self) -> Iterator[str]:
        return iter(at(self.document, ("projects",)))

    def reads(self, project: Path) -> bool:
        levels = (("projects", str(each), "trust_level") for each in (project, *project.parents))
        return any(value_at(self.user.document, path) == "trusted" for path in levels)

    def can_start(self, merged: Raw) -> bool:
        if "command" in merged:
            return merged.keys().isdisjoint(self.remote_keys)
        return not merged or ("url" in merged and merged.keys().isdisjoint(_OF_A_PROGRAM))

    def finished(self, text: str, starts_us: bool) -> str:
        if not starts_us:
            return re.sub(rf"(?m)^{re.escape(self._OUR_LINE)}\r?\n", "", text)
        if self._GRACE in self.syntax.load(text):
            return text
        line = self._OUR_LINE + ("\r\n" if "\r\n" in text else "\n")
        return self._HEAD.sub(lambda head: head[0] + line, text, count=1)

    def passing_on(self, raw: Raw, names: Sequence[str]) -> Raw:
        passed = raw.get("env_vars", [])
        return {"env_vars": [*passed, *(name for name in names if name not in passed)]}

    def _by_its_keys(self, raw: Raw) -> RemoteEntry:
        named = at(raw, ("env_http_headers",)).items()
        from_variables = {key: self.reference % name for key, name in named}
        return RemoteEntry(headers=from_variables).over(super()._by_its_keys(raw))

    def _obstacle(self, raw: Raw) -> str | None:
        resource, url = raw.get("oauth_resource"), self.written_url(raw)
        is_another = resource and url and not urls.covers(str(resource), url)
        return "an oauth_resource of its own" if is_another else super()._obstacle(raw)


class _JsonAgent(Agent):
    allows: Literal["nothing", "comments", "commas", "json5"] = "nothing"

    @property
    def syntax(self) -> Syntax:
        from ..files.json_text import JsonText

        return JsonText(self.allows)


class ClaudeCode(_JsonAgent):
    title, id, program = "Claude Code", "claude-code", "claude"
    pick_up = "Start a new Claude Code session."
    user_files, project_files = ("${CLAUDE_CONFIG_DIR:-~}/.claude.json",), (MCP_JSON,)
    over_http, over_sse, over_stdio = {"type": "http"}, {"type": "sse"}, {"type": "stdio"}
    hook_key = "headersHelper"
    login_paths = {
        "scope": (("oauth", "scopes"),),
        "client_id": (("oauth", "clientId"),),
        "port": (("oauth", "callbackPort"),),
    }
    callback, scope_is_list = "http://localhost:{port}/callback", False

    _LOCK_IS_STALE_AFTER = 10

    @property
    def skills(self) -> Folder:
        return Folder.at(self._path("${CLAUDE_CONFIG_DIR:-~/.claude}")) / "skills"

    def listed_projects(self) -> Iterator[str]:
        return iter(at(self.document, ("projects",)))

    def personal_in(self, project: Path) -> Self:
        return type(self)(self.environ, self.file, project, self)

    def path_of(self, name: str) -> KeyPath:
        within = ("projects", str(self.project)) if self.project and not self.is_shared else ()
        return (*within, *self.section, name)

    def rewrite(self, change: Rewriter) -> None:
        if self.is_shared:
            super().rewrite(change)
            return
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


class Gemini(_JsonAgent):
    title, id, program = "Gemini CLI", "gemini", "gemini"
    pick_up, allows = "Restart Gemini CLI.", "comments"
    user_files = ("${GEMINI_CLI_HOME:-~}/.gemini/settings.json",)
    project_files = (".gemini/settings.json",)
    server_lists = ("mcp", "allowed"), ("mcp", "excluded")
    url_keys, over_sse = ("httpUrl", "url"), {"type": "sse"}
    login_paths = {
        "scope": (("oauth", "scopes"),),
        "client_id": (("oauth", "clientId"),),
        "client_secret": (("oauth", "clientSecret"),),
        "redirect_uri": (("oauth", "redirectUri"),),
    }
    callback, usual_port = "http://localhost:{port}/oauth/callback", "7777"
    key_paths = (("authProviderType",),)
    other_remote_keys = ("targetAudience", "targetServiceAccount")
    filter_paths = ("includeTools",), ("excludeTools",)
    usual_timeout, variable = 600, _WITH_OR_WITHOUT_BRACES

    def listed_projects(self) -> Iterator[str]:
        with suppress(OSError):
            yield from at(parse_json(self.file.with_name("trustedFolders.json").read_bytes()), ())

    def passing_on(self, raw: Raw, names: Sequence[str]) -> Raw:
        return by_reference(raw, names)


class OpenCode(_JsonAgent):
    title, id, program = "OpenCode", "opencode", "opencode"
    pick_up, allows = "Restart OpenCode.", "commas"
    user_files = tuple(
        f"${{XDG_CONFIG_HOME:-~/.config}}/opencode/{name}"
        for name in ("opencode.jsonc", "opencode.json", "config.json")
    )
    project_files = tuple(
        f"{folder}opencode.{ending}"
        for folder in (".opencode/", "")
        for ending in ("jsonc", "json")
    )
    merges_entries, section = True, ("mcp",)
    over_http = over_sse = {"type": "remote"}
    login_paths = {
        "scope": (("oauth", "scope"),),
        "client_id": (("oauth", "clientId"), ("oauth", "client_id")),
        "client_secret": (("oauth", "clientSecret"), ("oauth", "client_secret")),
        "redirect_uri": (("oauth", "redirectUri"), ("oauth", "redirect_uri")),
        "port": (("oauth", "callbackPort"), ("oauth", "callback_port")),
    }
    callback, usual_port = "http://127.0.0.1:{port}/mcp/oauth/callback", "19876"
    scope_is_list, env_key = False, "environment"
    variable, reference = r"\{env:(?P<name>\w+)\}", "{env:%s}"

    _OF_VERSION_2 = ("mcp", "servers")

    @cached_property
    def file(self) -> Path:
        """The file that wins, among those with servers of the three that it merges."""
        files = list(map(self._path, self.user_files))
        present = filter(os.path.isfile, files)
        return self._file or next(iter([*self._with_servers(), *present]), files[1])

    def entries_in(self, document: Any) -> dict[str, Raw]:
        later = self._later_entries(document)
        listed = {**at(document, self.section), **({"servers": None, **later} if later else {})}
        return {name: raw for name, raw in listed.items() if isinstance(raw, dict)}

    def path_of(self, name: str) -> KeyPath:
        later = self._later_entries(self.document)
        is_later = later is not None and (name in later or name not in self.entries)
        return (*(self._OF_VERSION_2 if is_later else self.section), name)

    def twin_of(self, name: str) -> KeyPath | None:
        earlier = (*self.section, name)
        return earlier if self.path_of(name) != earlier and at(self.document, earlier) else None

    def require_editable(self, name: str) -> None:
        super().require_editable(name)
        for path, data in {} if self.project else self._with_servers().items():
            if path != self.file and name in self.entries_in(self.parse(data)):
                raise UnsafeEdit(f"{path} names {name} too, and OpenCode merges the two")

    def command_of(self, raw: Raw) -> list[str]:
        command = raw.get("command")
        return list(map(str, command)) if isinstance(command, list) else []

    def starting(self, command: Sequence[str]) -> Raw:
        return {"type": "local", "command": list(command)}

    def call_timeout(self, raw: Raw) -> float:
        of_version_2 = value_at(raw, ("timeout", "execution"))
        return super().call_timeout({"timeout": of_version_2} if of_version_2 else raw)

    def _later_entries(self, document: Any) -> dict[str, Any] | None:
        """Give those of version 2, unless `servers` is just a server of that name."""
        listed = value_at(document, self._OF_VERSION_2)
        is_a_list = isinstance(listed, dict) and all(isinstance(e, dict) for e in listed.values())
        return listed if is_a_list else None

    def _with_servers(self) -> dict[Path, bytes]:
        contents = {}
        for path in filter(os.path.isfile, map(self._path, self.user_files)):
            with suppress(OSError):
                contents[path] = path.read_bytes()
        return {path: data for path, data in contents.items() if b'"mcp"' in data}


class OpenClaw(_JsonAgent):
    title, id, program = "OpenClaw", "openclaw", "openclaw"
    pick_up, allows, hides_senders = "Restart OpenClaw, if it is running.", "json5", True
    section = ("mcp", "servers")
    over_http = {"transport": "streamable-http", "auth": "oauth"}
    over_sse = {"transport": "sse", "auth": "oauth"}
    login_paths, scope_is_list = {"scope": (("oauth", "scope"),)}, False
    tls_keys = {"ssl_verify": "sslVerify", "client_cert": "clientCert", "client_key": "clientKey"}
    key_paths, other_remote_keys = (("oauth", "authProfileId"),), ("type",)
    filter_paths = ("toolFilter", "include"), ("toolFilter", "exclude")
    wildcards, timeout = frozenset("*"), (("requestTimeoutMs",), 0.001)
    passes_environment = False

    @cached_property
    def file(self) -> Path:
        usual = self._path("${OPENCLAW_HOME:-~}/.openclaw")
        folder = self.environ.get("OPENCLAW_STATE_DIR") or usual
        path = self.environ.get("OPENCLAW_CONFIG_PATH") or f"{folder}/openclaw.json"
        return self._file or self._path(path)

    def require_editable(self, name: str) -> None:
        super().require_editable(name)
        places = [self.path_of(name)[:depth] for depth in range(4)]
        if any("$include" in at(self.document, place) for place in places):
            raise UnsafeEdit("its servers may come from another file, by $include")

    def _lists(self, raw: Raw) -> tuple[list[str] | None, list[str] | None]:
        allowed, denied = super()._lists(raw)
        return allowed or None, denied  # To OpenClaw an empty list is no list.

    def _obstacle(self, raw: Raw) -> str | None:
        is_personal = value_at(raw, ("oauth", "identity")) == "per-requester"
        return "a login of its own for each sender" if is_personal else super()._obstacle(raw)


class Copilot(_JsonAgent):
    title, id, program = "Copilot CLI", "copilot", "copilot"
    pick_up, allows = "Start a new Copilot CLI session.", "commas"
    user_files, foreign_files = ("${COPILOT_HOME:-~/.copilot}/mcp-config.json",), (MCP_JSON,)
    over_http, over_sse, over_stdio = {"type": "http"}, {"type": "sse"}, {"type": "stdio"}
    login_paths = {"client_id": (("oauthClientId",),), "port": (("auth", "redirectPort"),)}
    callback = "http://127.0.0.1:{port}/"
    key_paths, other_remote_keys = (("oidc",), ("oauthGrantType",)), ("oauthPublicClient",)
    new_entry = {"tools": [EVERY]}
    # From its cache, the first turn would get the last run's tools, and never the login tool.
    unless_set = {"disableToolCache": True}
    filter_paths, variable = (("tools",), None), _WITH_OR_WITHOUT_BRACES

    @property
    def is_found(self) -> bool:
        return os.path.isdir(self.user.file.parent) or super().is_found

    def _lists(self, raw: Raw) -> tuple[list[str] | None, list[str] | None]:
        allowed, _ = super()._lists(raw)
        return None if EVERY in (allowed or ()) else allowed, None


class Cursor(_JsonAgent):
    title, id, program = "Cursor", "cursor", "cursor-agent"
    pick_up, allows = "Restart Cursor.", "commas"
    user_files, project_files = ("~/.cursor/mcp.json",), (".cursor/mcp.json",)
    login_paths = {
        "scope": (("auth", "scopes"),),
        "client_id": (("auth", "CLIENT_ID"),),
        "client_secret": (("auth", "CLIENT_SECRET"),),
    }
    other_remote_keys = ("type",)
    variable, reference = _AS_IN_AN_EDITOR, "${env:%s}"


class VsCode(_JsonAgent):
    title, id, program = "VS Code", "vscode", "code"
    pick_up, allows = "Reload the window of VS Code.", "commas"
    user_files = (
        "${XDG_CONFIG_HOME:-~/.config}/Code/User/mcp.json",
        "~/.vscode-server/data/User/mcp.json",
        "~/Library/Application Support/Code/User/mcp.json",
    )
    project_files, section = (".vscode/mcp.json",), ("servers",)
    over_http, over_sse, over_stdio = {"type": "http"}, {"type": "sse"}, {"type": "stdio"}
    login_paths = {"client_id": (("oauth", "clientId"),)}
    variable, reference = _AS_IN_AN_EDITOR, "${env:%s}"


class Antigravity(_JsonAgent):
    title, id, program = "Antigravity", "antigravity", "agy"
    pick_up = "Restart Antigravity."
    user_files, project_files = ("~/.gemini/config/mcp_config.json",), (".agents/mcp_config.json",)
    url_keys, key_paths = ("serverUrl",), (("authProviderType",),)
    login_paths = {
        "client_id": (("oauth", "clientId"),),
        "client_secret": (("oauth", "clientSecret"),),
    }
    filter_paths, timeout = (None, ("disabledTools",)), (("timeoutSeconds",), 1)


class Kiro(_JsonAgent):
    title, id, program = "Kiro", "kiro", "kiro-cli"
    pick_up = "Restart Kiro."
    user_files, project_files = ("~/.kiro/settings/mcp.json",), (".kiro/settings/mcp.json",)
    login_paths = {
        "scope": (("oauth", "oauthScopes"), ("oauthScopes",)),
        "client_id": (("oauth", "clientId"),),
    }
    filter_paths, other_remote_keys = (None, ("disabledTools",)), ("type",)


class Qwen(Gemini):
    title, id, program = "Qwen Code", "qwen", "qwen"
    pick_up = "Restart Qwen Code."
    user_files = ("${QWEN_HOME:-~/.qwen}/settings.json",)
    project_files, foreign_files = (".qwen/settings.json",), (MCP_JSON,)


KINDS = (
    *(Codex, ClaudeCode, Gemini, OpenCode, OpenClaw, Copilot),
    *(Cursor, VsCode, Antigravity, Kiro, Qwen),
)
