"""What a caller passes in: its environment, the home that it means, and its patience."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..agents import known
from .roster import Roster
from .server import DEFAULT_TIMEOUT, Trace


class Context(NamedTuple):
    """The command line and the Python API each make one. Nothing below them reads os.environ."""

    environ: Mapping[str, str]
    home: str | Path | None = None
    profile: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    trace: Trace | None = None

    def roster(self) -> Roster:
        return Roster(known.holder(self.environ, self.home, self.profile), self.timeout, self.trace)

    def every_roster(self) -> list[Roster]:
        """One for each profile."""
        agents = known.every_holder(self.environ, self.home)
        return [Roster(agent, self.timeout, self.trace) for agent in agents]

    def rosters_from_here(self) -> list[Roster]:
        """The home that is meant, and then every other profile."""
        first = self.roster()
        return [first, *(each for each in self.every_roster() if each.home.path != first.home.path)]
