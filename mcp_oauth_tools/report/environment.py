"""Where we are running, and so which way to log in. It reads named variables only."""

import os
import pwd
import sys
from dataclasses import dataclass

from ..agents.agent import Agent
from ..codes import Notice
from ..errors import Finding, NextStep
from ..home.additions import PluginState
from ..home.home import Home
from ..machine.agents import agents_for
from .status import KeepaliveState, status_of_home

_REAPING_PATIENCE = 5  # Some inits look only every few seconds.
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")


@dataclass(frozen=True)
class AgentFound:
    agent: str
    file: str
    version: str | None
    skill: bool


@dataclass(frozen=True)
class Environment:
    remote: bool
    signs: list[str]
    home: str
    profile: str
    token_folder: str
    token_folder_owner: str | None
    gateway_can_read: bool | None
    dashboard_running: bool
    dashboard_url: str | None
    route: str
    agents: list[AgentFound]
    plugin: PluginState | None
    keepalive: KeepaliveState
    findings: list[Finding]
    next_step: NextStep


def inspect(home: Home, has_terminal: bool) -> Environment:
    environ = home.environ
    over_ssh = bool(environ.get("SSH_CLIENT") or environ.get("SSH_CONNECTION"))
    has_display = (
        sys.platform == "darwin" or environ.get("DISPLAY") or environ.get("WAYLAND_DISPLAY")
    )
    contained = environ.get("KUBERNETES_SERVICE_HOST") or any(map(os.path.exists, _CONTAINER_FILES))
    seen = {
        "no display": not has_display,
        "SSH": over_ssh,
        "container": contained,
        "chat": home.is_in_chat,
    }
    signs = [sign for sign, present in seen.items() if present]

    route = home.route(bool(signs), over_ssh and has_terminal and not home.is_in_chat)
    folder, owner, status = home.tokens.status(), home.owner, status_of_home(home)
    return Environment(
        remote=bool(signs),
        signs=signs,
        home=str(home.path),
        profile=home.profile,
        token_folder=str(home.tokens.path),
        token_folder_owner=_user_name(folder.st_uid) if folder else None,
        gateway_can_read=owner.may(folder, os.R_OK | os.X_OK) if folder and owner else None,
        dashboard_running=route.dashboard_running,
        dashboard_url=route.dashboard_url,
        route=route.name,
        agents=[_described(agent) for agent in agents_for(home) if agent.is_found],
        plugin=status.plugin,
        keepalive=status.keepalive,
        findings=[*status.findings, *_of_orphans()],
        next_step=NextStep(route.advice),
    )


def _described(agent: Agent) -> AgentFound:
    has_skill = os.path.exists(agent.skills.path / "mcp-oauth/SKILL.md")
    return AgentFound(agent.label, str(agent.file), agent.version, has_skill)


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def _of_orphans() -> list[Finding]:
    """Find out whether each refresh leaves a zombie, since the worker has to be an orphan."""
    if not _has_lasting_zombie():
        return []
    return [
        Finding.of(
            Notice.ORPHANS_NOT_REAPED,
            "Process 1 reaps no orphans here, so each refresh leaves a zombie until a restart.",
            "Give the container an init: `docker run --init`, `init: true` in Compose, or "
            "`shareProcessNamespace: true` in Kubernetes. Or make tini its entry point.",
        )
    ]


def _has_lasting_zombie() -> bool:
    """Say whether process 1 leaves a dead Python unreaped, as it would each of our workers."""
    import psutil  # It is slow to import, and `status` shares this command's module.

    dead = [
        each
        for each in psutil.process_iter(["ppid", "status", "name"])
        if (each.info["ppid"], each.info["status"]) == (1, psutil.STATUS_ZOMBIE)
        and str(each.info["name"]).startswith("python")
    ]
    _, lasting = psutil.wait_procs(dead[:1], _REAPING_PATIENCE)
    return bool(lasting)
