"""From the names of agents, as a person gives them, to the agents."""

from collections.abc import Sequence

from ..agents.agent import Agent
from ..codes import Failure
from ..errors import McpOAuthError
from ..home.home import Home
from ..machine import known
from ..machine.uses import targets_found
from ..redact import Redactor

ALL = "all"


def chosen(holder: Home, names: Sequence[str]) -> list[Agent]:
    targets = known.targets(holder)
    by_name = {target.id: target for target in targets}
    if targets[0].is_profile:
        by_name[known.PROFILED] = targets[0]
    picked: dict[str, Agent] = {}
    for name in (word.strip().lower() for each in names for word in each.split(",")):
        if name != ALL and name not in by_name:
            message = f"There is no agent {Redactor().quote(name)} here."
            remedy = f"Give one of: {', '.join([*by_name, ALL])}."
            raise McpOAuthError(Failure.USAGE, message, remedy)
        picked |= {t.id: t for t in (targets_found(holder) if name == ALL else [by_name[name]])}
    return list(picked.values())


def other_profiles(holder: Home) -> list[Agent]:
    """Those that `all` leaves out."""
    return [target for target in known.targets(holder)[1:] if target.is_profile]
