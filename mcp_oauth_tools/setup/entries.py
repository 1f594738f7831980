"""Mends the entries whose paths broke when a home or our own program was moved."""

import os
from contextlib import suppress

from ..agents.agent import Agent
from ..connect.connect import connect
from ..errors import McpOAuthError
from ..home.home import Home
from ..home.launch import is_gone, proxied_by
from ..home.server import Server
from ..machine.agents import agents_for
from .outcome import SetupPart


def mend(home: Home, dry_run: bool) -> list[SetupPart]:
    parts: list[SetupPart] = []
    for name in home.server_names():
        with suppress(McpOAuthError):  # Its own diagnosis says what is wrong with it.
            home = home.reloaded() if parts else home
            parts += _mend(Server.of(home, name), dry_run)
    return parts


def _mend(server: Server, dry_run: bool) -> list[SetupPart]:
    """Our record travels with the home, and says which agents were connected to this login."""
    connected = server.store.connections.load().agents
    agents = agents_for(server.home) if connected else []
    broken = [each for each in agents if each.id in connected and _is_broken(server, each)]
    return [
        SetupPart(
            "entry",
            server.home.profile,
            each.file,
            each.changed,
            "failed" if each.has_failed else f"connected to {server.name} here",
            each.findings,
        )
        for each in (connect(server, broken, dry_run).agents if broken else ())
    ]


def _is_broken(server: Server, agent: Agent) -> bool:
    with suppress(McpOAuthError):
        for command in map(agent.command_of, agent.entries.values()):
            if (proxied := proxied_by(command)) and proxied.name == server.name:
                home = proxied.place.get("--home", server.home.path)
                is_here = os.path.realpath(home) == server.home.real_path
                if not os.path.lexists(home) or (is_here and is_gone(server.home, command[0])):
                    return True
    return False
