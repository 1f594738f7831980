"""The agents that we know. It is the only module that may import Hermes' package."""

import os
from collections.abc import Mapping
from pathlib import Path

from .. import redact
from ..agents.agent import Agent
from ..agents.coding_agents import KINDS
from ..codes import Notice
from ..errors import Finding
from ..hermes import profiles as hermes_homes
from ..hermes.agent import HermesAgent
from ..hermes.home import ID, HermesHome
from ..home import standalone
from ..home.home import Home
from ..home.standalone import Standalone
from ..store.home_dir import HomeDir

PROFILED = ID  # The agent that has profiles, as in hermes:work.

_Environ = Mapping[str, str]


def holder(environ: _Environ, folder: str | Path | None, profile: str | None) -> Home:
    """The agent whose home is meant by --home and --profile."""
    is_unnamed = folder is None and profile in (None, "default")
    if is_unnamed and not hermes_homes.is_present(environ):
        return Standalone(HomeDir(standalone.usual_path(environ)), environ)
    return _in(hermes_homes.resolve(environ, folder, profile), environ)


def every_holder(environ: _Environ, folder: str | Path | None) -> list[Home]:
    """One for each profile."""
    if folder is None and not hermes_homes.is_present(environ):
        return [holder(environ, None, None)]
    return [_in(home, environ) for home in hermes_homes.every_profile(environ, folder)]


def earlier_holder(environ: _Environ) -> Home | None:
    """Our own home, where it has outlived the time in which it was the default."""
    path = standalone.usual_path(environ)
    if hermes_homes.is_present(environ) and os.path.isdir(path):
        return Standalone(HomeDir(path, ("--home", str(path)), "standalone"), environ)
    return None


def homes_near(agent: Home) -> list[HomeDir]:
    """Every other home of this user's that we know how to find."""
    environ = agent.given_environ
    own = standalone.usual_path(environ)
    homes = (*hermes_homes.neighbours(environ, agent.home), HomeDir(own, ("--home", str(own))))
    return [each for each in homes if each.path != agent.home.path]


def is_home_named(environ: _Environ) -> bool:
    return hermes_homes.is_named(environ)


def home_elsewhere(agent: Home) -> Finding | None:
    """For a home that is not there yet: a gateway's that may be the one that was meant."""
    from ..hermes.elsewhere import gateway_home

    if agent.home.flags or not (path := gateway_home(agent.given_environ)):
        return None
    message = f"A {HermesHome.words.name} {HermesHome.words.process} has its home at {path}."
    return Finding.of(
        Notice.HOME_ELSEWHERE,
        redact.printable(message),
        "If that is the one you mean, give it as --home.",
        redact.printable(HomeDir(Path(path), ("--home", path)).command("status")),
    )


def targets(agent: Home) -> list[Agent]:
    """All that could use this holder's logins, installed or not. The main profile comes first."""
    environ = agent.given_environ
    if isinstance(agent, HermesHome):
        homes = hermes_homes.every_profile(environ, hermes_homes.root_of(agent.home.path))
        profiles = [agent, *(HermesHome(h, environ) for h in homes if h.path != agent.home.path)]
    elif hermes_homes.is_present(environ):
        profiles = [HermesHome(home, environ) for home in hermes_homes.every_profile(environ, None)]
    else:
        profiles = []
    return [*map(HermesAgent, profiles), *(kind(environ) for kind in KINDS)]


def absent_profile(environ: _Environ) -> Agent:
    """Stands in for the agent with profiles, on a machine that lacks it."""
    return HermesAgent(HermesHome(hermes_homes.resolve(environ, None, None), environ))


def _in(home: HomeDir, environ: _Environ) -> Home:
    return (Standalone if standalone.is_at(home.path, environ) else HermesHome)(home, environ)


def command_to_share(holder: HomeDir, name: str, other: HomeDir) -> str:
    """How another home's agent gets the holder's login. `connect` reaches only its profiles."""
    if hermes_homes.root_of(holder.path) == hermes_homes.root_of(other.path):
        return holder.command("connect", name, "--to", f"{PROFILED}:{other.profile}")
    client = "json" if standalone.is_at(holder.path, {}) else PROFILED
    return holder.command("proxy", name, "--print-config", client)
