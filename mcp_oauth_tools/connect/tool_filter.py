"""Gives a new entry the holder's tool filter, which guards the account and not just one agent."""

import re
from typing import Any, NamedTuple

from ..agents.agent import Agent
from ..codes import Notice
from ..files.edits import assigned, at
from ..home.server import Server
from ..results import Finding


class Carried(NamedTuple):
    keys: dict[str, Any]  # For the new entry.
    options: list[str]  # For its proxy, where the agent has no such keys.


def carried(server: Server, agent: Agent | None) -> Carried:
    written = server.home.written(server.name)
    if agent and agent.is_profile:  # Another profile reads them just as the holder does.
        return Carried({key: written[key] for key in ("tools", "trust") if key in written}, [])
    allowed, denied = (_names(at(written, ("tools",)).get(key)) for key in ("include", "exclude"))
    names = allowed or denied  # With both, only the first counts.
    path = agent and agent.filter_paths[0 if allowed else 1]
    has_pattern = any(re.search(r"[*?\[]", name) for name in names)
    if names and agent and path and (agent.takes_patterns or not has_pattern):
        return Carried(at(assigned(None, path, names), ()), [])
    flag = "--include-tool" if allowed else "--exclude-tool"
    return Carried({}, [word for name in names for word in (flag, name)])


def lost_by_a_hook(server: Server, agent: Agent | None) -> list[Finding]:
    if not carried(server, agent).options:
        return []
    message = (
        f"{server.words.config} limits this server's tools. A header hook cannot, so "
        f"{agent.title if agent else 'the client'} is offered every tool."
    )
    return [Finding.of(Notice.FILTER_NOT_CARRIED, message, "Use the proxy, which keeps to that.")]


def _names(value: object) -> list[str]:
    if isinstance(value, list):
        return list(map(str, value))
    return [value] if isinstance(value, str) else []
