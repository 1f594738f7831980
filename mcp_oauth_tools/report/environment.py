"""Where we are running, and so which way to log in. It reads named variables only."""

import os
import pwd
import sys
from dataclasses import dataclass

from ..agents.agent import Agent
from ..home.additions import PluginState
from ..home.home import Home
from ..machine.agents import agents_for
from ..results import Finding, NextStep
from .status import KeepaliveState, status_of_home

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
    status, owner, care = home.tokens.status(), home.owner, status_of_home(home)
    return Environment(
        remote=bool(signs),
        signs=signs,
        home=str(home.path),
        profile=home.profile,
        token_folder=str(home.tokens.path),
        token_folder_owner=_user_name(status.st_uid) if status else None,
        gateway_can_read=owner.may(status, os.R_OK | os.X_OK) if status and owner else None,
        dashboard_running=route.dashboard_running,
        dashboard_url=route.dashboard_url,
        route=route.name,
        agents=[_described(agent) for agent in agents_for(home) if agent.is_found],
        plugin=care.plugin,
        keepalive=care.keepalive,
        findings=care.findings,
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
