"""Which agents use a home's logins, by what their configs say now."""

import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..agents.agent import Agent, Raw
from ..errors import McpOAuthError
from ..home.home import Home
from ..home.launch import Proxied, proxied_by
from ..store.home_dir import HomeDir
from . import known


class Use(NamedTuple):
    """One agent's entry for a login."""

    id: str
    label: str
    title: str
    entry: str  # Its name in that agent's config.
    command: tuple[str, ...] = ()  # Empty where the agent reads the token files itself.
    lost_home: str | None = None  # The home that the entry names, where that is gone.


_found: WeakKeyDictionary[Home, dict[str, list[Use]]] = WeakKeyDictionary()
_searching = threading.Lock()


def by_login(agent: Home) -> dict[str, list[Use]]:
    """The configs are read once for each reading of the holder's own."""
    with _searching:
        if agent not in _found:
            _found[agent] = _search(agent)
        return _found[agent]


def keeper_of(agent: Home, proxied: Proxied) -> Home:
    """The holder that an entry's proxy arrives at."""
    place = proxied.place
    return known.holder(agent.given_environ, place.get("--home"), place.get("--profile"))


def _search(agent: Home) -> dict[str, list[Use]]:
    found: dict[str, list[Use]] = {}
    for target in known.targets(agent):
        with suppress(McpOAuthError):  # An agent uses nothing from a config that it cannot read.
            if target.id == agent.id or re.search(rb"mcp[-_]oauth", target.data):
                for name, raw in target.entries.items():
                    if use := _use(agent, target, name, raw):
                        found.setdefault(use[0], []).append(use[1])
    return found


def _use(agent: Home, target: Agent, name: str, raw: Raw) -> tuple[str, Use] | None:
    use, command = Use(target.id, target.label, target.title, name), target.command_of(raw)
    if (proxied := proxied_by(command)) is None:
        is_direct = target.id == agent.id and target.written_url(raw)
        return (name, use) if is_direct and not target.is_switched_off(raw) else None
    use = use._replace(command=tuple(command))
    if target.id == agent.id and not proxied.place:
        return proxied.name, use
    with suppress(McpOAuthError):
        home = keeper_of(agent, proxied).home
        if home.real_path == agent.home.real_path:
            return proxied.name, use
        # Each profile answers for its own entries, and the main one for those of other agents.
        is_ours_to_tell = target.id == agent.id or (not target.is_profile and _is_main(agent.home))
        if is_ours_to_tell and not os.path.lexists(home.path):
            return name if target.id == agent.id else proxied.name, use._replace(
                lost_home=str(home.path)
            )
    return None


def _is_main(home: HomeDir) -> bool:
    return home.profile == "default" and not home.flags


def listed(agents: Sequence[Use | Agent]) -> str:
    *others, last = dict.fromkeys(each.title for each in agents)
    return f"{', '.join(others)} and {last}" if others else last


def targets_found(agent: Home) -> list[Agent]:
    """Those that `all` stands for. Any profile but the main one may be a public bot."""
    targets = known.targets(agent)
    return [t for t in targets if t.is_found and (t is targets[0] or not t.is_profile)]
