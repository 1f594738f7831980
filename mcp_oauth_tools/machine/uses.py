"""Which agents use each login, by what their configs say now."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import urls
from ..agents.agent import Agent, ConfigPlace
from ..errors import McpOAuthError
from ..home.context import Context
from ..home.home import Home
from ..home.proxied import Proxied
from ..home.server import Server
from ..store.connections import agent_of
from .agents import agent_by_id, agents_under, own_agent, root_for
from .entries import AgentEntry, logins_of
from .projects import Projects, Shadow, entries_of


class Use(NamedTuple):
    """One entry for a login. It keeps no config in memory, since a proxy may hold it for long."""

    place: ConfigPlace
    label: str
    title: str
    entry: str  # Its name in that config.
    proxied: Proxied | None = None  # None where the agent reads the token files itself.
    lost_home: str | None = None  # The home that the entry names, where that is gone.
    is_ambiguous: bool = False  # It fits another login too, and so serves neither.
    is_elsewhere: bool = False  # Its config is not where this process's variables lead.
    shadows: tuple[Shadow, ...] = ()
    gives_way_to: ConfigPlace | None = None  # The personal entry that holds in its project.

    @property
    def id(self) -> str:
        return self.place.agent


class _Scan(NamedTuple):
    by_home: dict[str | None, list[tuple[str, Use]]]  # By its real path, or None if it is gone.
    places: set[ConfigPlace]
    stoppers: list[Use]  # Entries of ours with which an agent does not start, whatever their login.


def uses_of(server: Server) -> list[Use]:
    """List its uses in each config that we can see, or that our record leads to."""
    return [*by_login(server.home).get(server.name, ()), *_in_recorded_places(server)]


def stoppers_at(server: Server, url: str) -> list[Use]:
    """List the entries for this URL, of any login or none, with which an agent does not start."""
    found = server.home.context.once(_scan, root_for(server.home)).stoppers
    return [use for use in found if use.proxied and urls.same_server(use.proxied.url or "", url)]


def is_shared(server: Server) -> bool:
    """Say whether any agent but the home's own uses it."""
    return any(use.id != server.home.agent_id and not use.lost_home for use in uses_of(server))


def is_proxied(server: Server) -> bool:
    """Say whether any agent's entry starts the proxy for it."""
    return any(use.proxied for use in uses_of(server))


def users_of(server: Server) -> list[str]:
    """List the agents that use it, named as for `connect`."""
    return list(dict.fromkeys(use.label for use in uses_of(server) if not use.lost_home))


def listed(agents: Sequence[Use | Agent | AgentEntry]) -> str:
    """Name these agents in prose."""
    *others, last = dict.fromkeys(each.title for each in agents)
    return f"{', '.join(others)} and {last}" if others else last


def by_login(home: Home) -> dict[str, list[Use]]:
    """Give the uses of each login. A config is read once for all the homes of a context."""
    return home.context.once(_uses_in, home)


def config_at(home: Home, place: ConfigPlace) -> Agent | None:
    """Give the config at a place, unless its agent is no more."""
    agent = agent_by_id(home, place.agent)
    return agent.at_place(place) if agent else None


def recorded_places(server: Server) -> dict[str, ConfigPlace]:
    """Give the configs that `connect` has changed for this login, by the keys of our record."""
    kept = server.store.connections.load().agents.items()
    return {key: ConfigPlace(agent_of(key), each.file, each.project) for key, each in kept}


def _uses_in(context: Context, home: Home) -> dict[str, list[Use]]:
    by_home = context.once(_scan, root_for(home)).by_home
    pairs = [*_of_own_agent(home)]
    proxied = by_home.get(home.real_path, ())
    pairs += [(name, use) for name, use in proxied if use.id != home.agent_id]
    # Each profile answers for its own lost entries, and the main one for those of other agents.
    if home.profile == "default" and not home.flags:
        pairs += by_home.get(None, ())
    found: dict[str, list[Use]] = {}
    for name, use in pairs:
        found.setdefault(name, []).append(use)
    return found


def _of_own_agent(home: Home) -> Iterator[tuple[str, Use]]:
    if (agent := own_agent(home)) is None:
        return
    for name, raw in entries_of(agent).items():
        use = Use(agent.place, agent.label, agent.title, name, agent.proxied(raw))
        if use.proxied is None:
            if agent.written_url(raw) and not agent.is_switched_off(raw):
                yield name, use
        elif not (use.proxied.place or use.proxied.url):
            yield use.proxied.name, use
        else:
            for holder, login, found in _arrivals(home.context, [use]):
                if holder.real_path == home.real_path:
                    yield login, found
                elif not os.path.lexists(holder.path):
                    yield name, found._replace(lost_home=str(holder.path))


def _scan(context: Context, root: Path | None) -> _Scan:
    scan = _Scan(defaultdict(list), set(), [])
    for agent in agents_under(context, root):
        projects = Projects(agent, context.working_folder, reads_users=agent.may_start_us)
        for config in (agent, *projects.configs):
            scan.places.add(config.place)
            uses = list(_proxied_in(config, projects))
            scan.stoppers.extend(u for u in uses if any(each.stops_agent for each in u.shadows))
            for holder, name, use in _arrivals(context, uses):
                scan.by_home[holder.real_path].append((name, use))
                if not (agent.is_profile or config.is_shared or os.path.lexists(holder.path)):
                    scan.by_home[None].append((name, use._replace(lost_home=str(holder.path))))
    return scan


def _in_recorded_places(server: Server) -> Iterator[Use]:
    """Give the uses in projects that are out of sight, and under another CLAUDE_CONFIG_DIR."""
    home, context = server.home, server.home.context
    with suppress(McpOAuthError):
        for place in dict.fromkeys(recorded_places(server).values()):
            if place not in context.once(_scan, root_for(home)).places:
                found = context.once(_in_recorded_place, home, place)
                yield from (use for name, use in found if name == server.name)


def _in_recorded_place(context: Context, home: Home, place: ConfigPlace) -> list[tuple[str, Use]]:
    agent = agent_by_id(home, place.agent)
    if agent is None or agent.is_profile:
        return []
    config = agent.at_place(place)
    return [
        (name, use._replace(is_elsewhere=config.user.file != agent.file))
        for holder, name, use in _arrivals(context, _proxied_in(config, Projects(config, None)))
        if holder.real_path == home.real_path
    ]


def _proxied_in(config: Agent, projects: Projects) -> Iterator[Use]:
    for name, raw in entries_of(config).items() if config.may_start_us else ():
        if proxied := config.proxied(raw):
            shadows = tuple(projects.shadows(config, name, proxied.url, {}))
            over = (each for each in projects.over(config, name) if not each.is_shared)
            personal = next((each.place for each in over if config.is_shared), None)
            use = Use(config.place, config.label, config.title, name, proxied)
            yield use._replace(shadows=shadows, gives_way_to=personal)


def _arrivals(context: Context, uses: Iterable[Use]) -> Iterator[tuple[Home, str, Use]]:
    """Give each use with the home and the name of each login that it arrives at."""
    for use in uses:
        with suppress(McpOAuthError):
            logins = logins_of(context, use.proxied) if use.proxied else []
            yield from ((*each, use._replace(is_ambiguous=len(logins) > 1)) for each in logins)
