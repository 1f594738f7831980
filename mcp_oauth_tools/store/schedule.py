"""When keepalive last ran in a home, and what is meant to run it."""

from contextlib import suppress

from ..errors import McpOAuthError
from ..files.record import Record, RecordFile
from .home_dir import HomeDir

_GAPS_KEPT = 4


class Schedule(Record):
    scheduler: str | None = None  # The one that `setup` chose,
    scheduled_at: float = 0  # and when.
    last_run_at: float | None = None
    gaps: tuple[float, ...] = ()  # Between the latest passes.

    @classmethod
    def of(cls, home: HomeDir) -> "Schedule":
        with suppress(McpOAuthError):
            return schedule_file(home).load()
        return cls()

    @property
    def rhythm(self) -> float | None:
        """The time between passes, if they have been too regular to be made by hand."""
        is_regular = len(self.gaps) == _GAPS_KEPT and max(self.gaps) <= 1.5 * min(self.gaps)
        return max(self.gaps) if is_regular else None

    def noting_pass(self, now: float) -> "Schedule":
        gaps = [now - self.last_run_at] if self.last_run_at else []
        return self.but(last_run_at=now, gaps=(*self.gaps, *gaps)[-_GAPS_KEPT:])


def schedule_file(home: HomeDir) -> RecordFile[Schedule]:
    # No server's files can have these names, since a stem has no dot.
    return RecordFile(Schedule, home.state, ".schedule.json", ".schedule.lock")
