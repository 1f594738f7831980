"""What a caller passes in: its environment, the home that it means, and its patience."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..home.home import Home
from ..home.server import DEFAULT_TIMEOUT, Trace
from ..store.store import migrate
from . import known
from .roster import Roster


class Context(NamedTuple):
    """The command line and the Python API each make one. Nothing below them reads os.environ."""

    environ: Mapping[str, str]
    home: str | Path | None = None
    profile: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    trace: Trace | None = None
    only_looks: bool = False  # Then a home of an earlier format is left as it is.

    def roster(self, name: str | None = None, url: str | None = None) -> Roster:
        """The home that is meant. Given a name that only our earlier home has, that one."""
        meant = self._of(known.holder(self.environ, self.home, self.profile))
        for earlier in self._earlier():
            if name and earlier.knows(name) and meant.leaves_to(earlier, name):
                return earlier if url is None or name in earlier.names_at(url) else meant
        return meant

    def rosters(self, names: Sequence[str] = (), of_every_profile: bool = False) -> list[Roster]:
        """For a command on these servers, or on all."""
        rosters = self._profiles() if of_every_profile else [self.roster()]
        for earlier in self._earlier():
            # A schedule that was made for our own home must not lose sight of it.
            is_listed = not names and (of_every_profile or not known.is_home_named(self.environ))
            if is_listed or any(all(r.leaves_to(earlier, name) for r in rosters) for name in names):
                return [*rosters, earlier]
        return rosters

    def rosters_from_here(self) -> list[Roster]:
        """The home that is meant, and then every other."""
        first, others = self.roster(), [*self._profiles(), *self._earlier()]
        return [first, *(each for each in others if each.home.path != first.home.path)]

    def _profiles(self) -> list[Roster]:
        return list(map(self._of, known.every_holder(self.environ, self.home)))

    def _earlier(self) -> list[Roster]:
        is_open = self.home is None and self.profile is None
        agent = known.earlier_holder(self.environ) if is_open else None
        return [self._of(agent)] if agent else []

    def _of(self, agent: Home) -> Roster:
        if not self.only_looks:
            migrate(agent.home)
        return Roster(agent, self.timeout, self.trace)
