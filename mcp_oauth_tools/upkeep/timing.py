"""How often keepalive's passes come, and so how long a token has to last."""

from dataclasses import dataclass

from .. import clock
from ..store.journal import Journal

_USUAL_INTERVAL = 5 * clock.MINUTE  # That of the schedules in the manual.
_LATENESS = clock.MINUTE  # Of a pass, at most.


@dataclass(frozen=True)
class Timing:
    within: float  # Refresh what expires this soon.
    every: float | None = None  # The time between two passes, where we make them ourselves.

    def interval(self, journal: Journal) -> float | None:
        """The time between two passes, if it was given or has been seen."""
        gaps = sorted(journal.pass_gaps)
        return self.every or (gaps[(len(gaps) - 1) // 2] if len(gaps) > 1 else None)

    def to_next_pass(self, journal: Journal) -> float:
        interval = self.interval(journal) or 0
        latest = interval + min(interval / 2, _LATENESS)
        # A pass made by hand shortens the gaps that are seen, and not the schedule.
        return latest if self.every else max(latest, min(self.within, _USUAL_INTERVAL + _LATENESS))
