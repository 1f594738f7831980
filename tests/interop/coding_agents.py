"""The real agents, each set up to take one turn with a scripted model."""

import json
import subprocess
from pathlib import Path

from tests.interop.programs import AGENTS, NODE
from tests.support.agents import CONFIGS

SERVERS = ("notes", "work", "tasks", "mail", "wiki", "files")  # The names that entries may have.


def _codex(model):
    config = (
        '# Mine\nmodel = "scripted"\nmodel_provider = "local"\n\n'
        f'[model_providers.local]\nname = "local"\nbase_url = "{model}/v1"\n'
    )
    unattended = ["--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
    return config, ["codex", "exec", *unattended, "Go"], {}


def _claude_code(model):
    variables = {"ANTHROPIC_BASE_URL": model, "ANTHROPIC_API_KEY": "none"}
    variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    allowed = ",".join(f"mcp__{name}" for name in SERVERS)
    return {"mcpServers": {}}, ["claude", "-p", "Go", "--allowedTools", allowed], variables


def _gemini(model):
    config = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    variables = {"GOOGLE_GEMINI_BASE_URL": model, "GEMINI_API_KEY": "none"}
    variables["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    return config, ["gemini", "--yolo", "-m", "gemini-2.5-flash", "-p", "Go"], variables


def _opencode(model):
    options = {"baseURL": f"{model}/v1", "apiKey": "none"}
    local = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
    config = {"$schema": "https://opencode.ai/config.json", "model": "local/scripted"}
    command = ["opencode", "run", "--pure", "--title", "Test", "Go"]
    return config | {"provider": {"local": local}}, command, {"OPENCODE_DISABLE_MODELS_FETCH": "1"}


def _openclaw(model):
    local = {"baseUrl": f"{model}/v1", "apiKey": "none", "api": "openai-completions"}
    config = {
        "tools": {"toolSearch": False},
        "agents": {"defaults": {"model": {"primary": "local/scripted"}}},
        "models": {"providers": {"local": local | {"models": [{"id": "scripted", "name": "it"}]}}},
    }
    return config, ["openclaw", "agent", "--local", "--session-id", "test", "-m", "Go"], {}


def _copilot(model):
    variables = {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": f"{model}/v1"}
    variables["COPILOT_MODEL"] = "scripted"
    variables["COPILOT_ALLOW_ALL"] = "true"  # It then trusts the folder, and reads its config.
    return {"mcpServers": {}}, ["copilot", "-p", "Go", "--allow-all-tools"], variables


def _qwen(model):
    config = {"security": {"auth": {"selectedType": "openai"}}, "$version": 4}
    variables = {
        "OPENAI_BASE_URL": f"{model}/v1",
        "OPENAI_API_KEY": "none",
        "OPENAI_MODEL": "scripted",
    }
    return config, ["qwen", "--yolo", "-p", "Go"], variables


SETUPS = {
    "codex": _codex,
    "claude-code": _claude_code,
    "opencode": _opencode,
    "copilot": _copilot,
    "openclaw": _openclaw,
    "gemini": _gemini,
    "qwen": _qwen,
}


class CodingAgent:
    def __init__(self, name, home, model):
        text, self._command, variables = SETUPS[name](model.origin)
        self._model, self._home, self.config = model, home, CONFIGS[name]
        self.config.write(home, text if isinstance(text, str) else json.dumps(text, indent=2))
        path = f"{AGENTS / 'node_modules/.bin'}:{Path(NODE).parent}:/usr/bin:/bin"
        path += f":{home.user / '.local/bin'}"
        self._environment = {"HOME": str(home.user), "PATH": path, **variables}
        assert (AGENTS / "node_modules/.bin" / self._command[0]).exists()

    def add(self, **entries):
        """Puts these entries beside its other settings."""
        text = self.config.file(self._home).read_text()
        if self.config.path.endswith("toml"):
            self.config.write(self._home, f"{text}\n{self.config.with_entries(entries)}")
        else:
            merged = json.loads(text) | json.loads(self.config.with_entries(entries))
            self.config.write(self._home, json.dumps(merged, indent=2))

    def copy_config_of(self, other):
        """As dotfiles do. Only the address of its model stays its own."""
        text = other.config.file(other._home).read_text()
        self.config.write(self._home, text.replace(other._model.origin, self._model.origin))

    def take_turn(self, script, folder=None):
        self._model.play(script)
        (work := folder or self._home.user / "work").mkdir(exist_ok=True)
        done = subprocess.run(
            self._command,
            env=self._environment,
            cwd=work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=400,
        )
        if self._model.failure:
            raise self._model.failure
        assert (done.returncode, self._model.has_ended) == (0, True), done.stdout + done.stderr
