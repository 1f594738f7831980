"""What a check may do, and when it finds a token due."""

import math
from dataclasses import dataclass

from .. import clock
from ..models import Tokens
from ..store.journal import Journal

_TOLERATED_DRIFT = 5 * clock.MINUTE
_USUAL_INTERVAL = 5 * clock.MINUTE  # That of the schedules in the manual.
_LATENESS = clock.MINUTE  # Of a pass, at most.


@dataclass(frozen=True)
class Policy:
    write: bool = False
    refresh: bool = True
    ahead: float = 0  # Refresh a token that expires within this many seconds, past half its life.
    outlast: float = 0  # And any that would not last this long.
    rejected: str | None = None  # The edition of a token that the caller saw rejected.
    prove: bool = True  # Ask whether the server would answer without the token too.
    is_new_login: bool = False
    is_one_of_many: bool = False
    mcp_url: str | None = None
    token_endpoint: str | None = None

    @property
    def is_scheduled(self) -> bool:
        """Made by keepalive or for a client, and not because someone asked."""
        return self.ahead > 0

    def finds_due(self, tokens: Tokens) -> bool:
        now = clock.now()
        # Hermes would never refresh a token whose expiry was worked out under a wrong clock.
        issued_at = (tokens.expires_at or 0) - (tokens.expires_in or math.inf)
        is_misdated = bool(tokens.refresh_token) and issued_at > now + _TOLERATED_DRIFT
        return is_misdated or tokens.is_due(now, self.ahead) or tokens.is_due(now + self.outlast)


@dataclass(frozen=True)
class Timing:
    """Of keepalive's passes."""

    within: float
    every: float | None = None

    def interval(self, journal: Journal) -> float | None:
        """The time between two passes, if it was given or has been seen."""
        gaps = sorted(journal.pass_gaps)
        return self.every or (gaps[(len(gaps) - 1) // 2] if len(gaps) > 1 else None)

    def to_next_pass(self, journal: Journal) -> float:
        interval = self.interval(journal) or 0
        latest = interval + min(interval / 2, _LATENESS)
        # A pass made by hand shortens the gaps that are seen, and not the schedule.
        return latest if self.every else max(latest, min(self.within, _USUAL_INTERVAL + _LATENESS))
