"""Slows down for a host that answers 429 (RFC 6585 §4). Any other host is never waited for."""

import threading
import time
import weakref

from .. import urls

# Seconds between two requests. The gap widens at a refusal and narrows at each success.
_FIRST_GAP = 0.025
_WIDEST_GAP = 1.0
_WIDENING = 1.5
_NARROWING = 0.99

_registry = threading.Lock()
_of_origin: "weakref.WeakValueDictionary[urls.Origin, Pace]" = weakref.WeakValueDictionary()


class Pace:
    """One host's pace. All clients share it, and it is forgotten with the last of them."""

    def __init__(self) -> None:
        self._queue = threading.Lock()
        self._gap = 0.0
        self._next_at = 0.0
        self._slowed_at = 0.0
        self._refused_since: float | None = None

    @classmethod
    def of(cls, url: str) -> "Pace":
        with _registry:
            return _of_origin.setdefault(urls.origin(url), cls())

    def take_turn(self) -> float:
        """Wait until the request may go, and give that moment."""
        if self._gap:
            with self._queue:
                while self._gap and (delay := self._next_at - time.monotonic()) > 0:
                    time.sleep(delay)
                self._next_at = max(self._next_at, time.monotonic() + self._gap)
        return time.monotonic()

    def note_success(self) -> None:
        self._refused_since = None
        self._gap *= _NARROWING

    def note_refusal(self, sent_at: float, pause: float, patience: float) -> bool:
        """Slow down, and say whether that is worth a try: not if nothing has passed for a while."""
        now = time.monotonic()
        since = self._refused_since = self._refused_since or now
        if now + pause - since > patience:
            self._gap = 0
            return False
        if sent_at >= self._slowed_at or not self._gap:  # A burst is refused as a whole.
            self._gap = min(max(self._gap * _WIDENING, _FIRST_GAP), _WIDEST_GAP)
            self._slowed_at = now
        self._next_at = max(self._next_at, now + max(pause, self._gap))
        return True
