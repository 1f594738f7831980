"""What a server's history says about how long its logins last."""

from typing import NamedTuple

from .. import clock
from ..codes import Trait
from ..store.journal import Event

_ENOUGH_FOR_A_PATTERN = 3
_REGULAR_WITHIN = 0.35


class Death(NamedTuple):
    at: float
    lasted: float | None  # None where the login was already dead when first seen.


def deaths(events: tuple[Event, ...]) -> list[Death]:
    """One for each login that the provider ended."""
    found: list[Death] = []
    born: float | None = None
    is_dead = False
    for event in events:
        is_good = event.verdict and event.verdict.is_good
        if event.came_back and is_dead:
            found.pop()
            is_dead = False
        elif event.kind in ("login", "key", "logout") or (is_good and is_dead):
            born, is_dead = event.at, False
        elif event.reason and event.reason.has(Trait.REVOCATION) and not is_dead:
            found.append(Death(event.at, None if born is None else event.at - born))
            is_dead = True
    return found


def pattern(found: list[Death]) -> str | None:
    """Such as "3 times, about every 7 days"."""
    if len(found) < _ENOUGH_FOR_A_PATTERN:
        return None
    from statistics import median  # Slow to import, and seldom needed.

    lives = [death.lasted for death in found if death.lasted]
    if len(lives) > 1 and all(abs(life / median(lives) - 1) <= _REGULAR_WITHIN for life in lives):
        return f"{len(found)} times, about every {clock.span(median(lives))}"
    return f"{len(found)} times in {clock.span(found[-1].at - found[0].at)}"
