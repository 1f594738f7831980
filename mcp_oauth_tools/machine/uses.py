"""Which agents use each login, by what their configs say now."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..agents.agent import Agent, Raw
from ..errors import McpOAuthError
from ..home.context import Context
from ..home.home import Home
from ..home.proxied import Proxied, proxied_by
from ..home.server import Server
from .agents import agents_under, own_agent, root_for
from .homes import home_at


class Use(NamedTuple):
    """One agent's entry for a login."""

    id: str
    label: str
    title: str
    entry: str  # Its name in that agent's config.
    command: tuple[str, ...] = ()  # Empty where the agent reads the token files itself.
    lost_home: str | None = None  # The home that the entry names, where that is gone.


_UsesByName = dict[str, list[Use]]


def uses_of(server: Server) -> list[Use]:
    return by_login(server.home).get(server.name, [])


def is_shared(server: Server) -> bool:
    """Say whether any agent but the home's own uses it."""
    return any(use.id != server.home.agent_id and not use.lost_home for use in uses_of(server))


def is_proxied(server: Server) -> bool:
    """Say whether any agent's entry starts the proxy for it."""
    return any(use.command for use in uses_of(server))


def proxied_entries(server: Server, agent: Agent) -> list[str]:
    """List the entries that start the proxy for it, by their names in that agent's config."""
    return [use.entry for use in uses_of(server) if use.id == agent.id and use.command]


def users_of(server: Server) -> list[str]:
    """List the agents that use it, named as for `connect`."""
    return list(dict.fromkeys(use.label for use in uses_of(server) if not use.lost_home))


def listed(agents: Sequence[Use | Agent]) -> str:
    """Name these agents in prose."""
    *others, last = dict.fromkeys(each.title for each in agents)
    return f"{', '.join(others)} and {last}" if others else last


def by_login(home: Home) -> _UsesByName:
    """Give the uses of each login. A config is read once for all the homes of a context."""
    return home.context.once(_uses_in, home)


def holder_of(context: Context, proxied: Proxied) -> Home:
    """Give the home that an entry's proxy arrives at."""
    return home_at(context, proxied.place.get("--home"), proxied.place.get("--profile"))


def _uses_in(context: Context, home: Home) -> _UsesByName:
    by_home = context.once(_proxied_by_home, root_for(home))
    pairs = [*_of_own_agent(home)]
    proxied = by_home.get(home.real_path, ())
    pairs += [(name, use) for name, use in proxied if use.id != home.agent_id]
    # Each profile answers for its own lost entries, and the main one for those of other agents.
    if home.profile == "default" and not home.flags:
        pairs += by_home.get(None, ())
    found: _UsesByName = {}
    for name, use in pairs:
        found.setdefault(name, []).append(use)
    return found


def _of_own_agent(home: Home) -> Iterator[tuple[str, Use]]:
    if (agent := own_agent(home)) is None:
        return
    for use, raw in _entries(agent):
        if (proxied := proxied_by(use.command)) is None:
            if agent.written_url(raw) and not agent.is_switched_off(raw):
                yield use.entry, use._replace(command=())
            continue
        with suppress(McpOAuthError):
            holder = holder_of(home.context, proxied) if proxied.place else home
            if holder.real_path == home.real_path:
                yield proxied.name, use
            elif not os.path.lexists(holder.path):
                yield use.entry, use._replace(lost_home=str(holder.path))


def _proxied_by_home(
    context: Context, root: Path | None
) -> dict[str | None, list[tuple[str, Use]]]:
    """Sort every proxied entry by the real path of its home, and under None if that is gone."""
    found: dict[str | None, list[tuple[str, Use]]] = defaultdict(list)
    for agent in filter(_may_start_us, agents_under(context, root)):
        for use, _ in _entries(agent):
            with suppress(McpOAuthError):
                if proxied := proxied_by(use.command):
                    holder = holder_of(context, proxied)
                    found[holder.real_path].append((proxied.name, use))
                    if not (agent.is_profile or os.path.lexists(holder.path)):
                        found[None].append((proxied.name, use._replace(lost_home=str(holder.path))))
    return found


def _may_start_us(agent: Agent) -> bool:
    """Say whether its config names us at all, which is far quicker than to parse it."""
    with suppress(McpOAuthError):
        return b"mcp-oauth" in agent.data or b"mcp_oauth" in agent.data
    return False


def _entries(agent: Agent) -> list[tuple[Use, Raw]]:
    """List an agent's entries. It uses nothing from a config that it cannot read."""
    with suppress(McpOAuthError):
        return [
            (Use(agent.id, agent.label, agent.title, name, tuple(agent.command_of(raw))), raw)
            for name, raw in agent.entries.items()
        ]
    return []
