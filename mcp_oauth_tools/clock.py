"""Wall-clock time, in one place so that a simulation can replace it."""

import time

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def now() -> float:
    return time.time()


def sleep(seconds: float) -> None:
    time.sleep(max(seconds, 0))


def span(seconds: float) -> str:
    """Give a duration as a person would say it: "45 seconds", "7 days"."""
    seconds = abs(seconds)
    for unit, size in (("day", DAY), ("hour", HOUR), ("minute", MINUTE)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}s"
    return "1 second" if round(seconds) == 1 else f"{round(seconds)} seconds"


def stamp(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))
