"""Which agents could use a home's logins."""

from collections.abc import Sequence
from pathlib import Path

from ..agents.agent import Agent
from ..agents.coding_agents import KINDS
from ..codes import Failure
from ..errors import McpOAuthError
from ..hermes import profiles
from ..hermes.agent import HermesAgent
from ..hermes.home import ID, HermesHome
from ..home.context import Context
from ..home.home import Home
from ..redact import Redactor
from ..store.home_dir import HomeDir

PROFILED = ID  # The agent that has profiles, as in hermes:work.
ALL = "all"


def agents_for(home: Home) -> list[Agent]:
    """List all that could use the home's logins, installed or not. The main profile comes first."""
    own = own_agent(home)
    others = agents_under(home.context, root_for(home))
    return [own, *(each for each in others if each.id != own.id)] if own else others


def agent_by_id(home: Home, agent_id: str) -> Agent | None:
    return next((each for each in agents_for(home) if each.id == agent_id), None)


def own_agent(home: Home) -> Agent | None:
    """Give the agent that the home belongs to."""
    return HermesAgent(home) if isinstance(home, HermesHome) else None


def root_for(home: Home) -> Path | None:
    """Give the root whose profiles can share with this home. None is the user's usual one."""
    return profiles.root_of(home.path) if home.agent_id else None


def agents_under(context: Context, root: Path | None) -> list[Agent]:
    """List the profiles of this root, and then every other kind of agent."""
    homes = (HermesHome.at(place, context) for place in context.once(_profiles, root))
    return [*map(HermesAgent, homes), *_unprofiled(context)]


def agents_found(home: Home) -> list[Agent]:
    """List those that `all` stands for. Any profile but the main one may be a public bot."""
    main = own_agent(home) or agents_for(home)[0]
    agents = [main] if main.is_profile else []
    return [each for each in (*agents, *_unprofiled(home.context)) if each.is_found]


def other_profiles(home: Home) -> list[Agent]:
    """List those that `all` leaves out."""
    return [agent for agent in agents_for(home)[1:] if agent.is_profile]


def chosen(home: Home, names: Sequence[str]) -> list[Agent]:
    """Give the agents of these names, as a person types them."""
    agents = agents_for(home)
    by_name = {agent.id: agent for agent in agents}
    if agents[0].is_profile:
        by_name[PROFILED] = agents[0]
    picked: dict[str, Agent] = {}
    for name in words_of(names):
        if name != ALL and name not in by_name:
            message = f"There is no agent {Redactor().quote(name)} here."
            remedy = f"Give one of: {', '.join([*by_name, ALL])}."
            raise McpOAuthError(Failure.USAGE, message, remedy)
        meant = agents_found(home) if name == ALL else [by_name[name]]
        picked |= {agent.id: agent for agent in meant}
    return list(picked.values())


def words_of(names: Sequence[str]) -> list[str]:
    return [word.strip().lower() for each in names for word in each.split(",")]


def absent_profile(context: Context) -> Agent:
    """Give a stand-in for the agent with profiles, on a machine that lacks it."""
    return HermesAgent(HermesHome.at(profiles.resolve(context.environ, None, None), context))


def _profiles(context: Context, root: Path | None) -> list[HomeDir]:
    is_there = root or profiles.is_present(context.environ)
    return profiles.every_profile(context.environ, root) if is_there else []


def _unprofiled(context: Context) -> list[Agent]:
    return [kind(context.environ) for kind in KINDS]
