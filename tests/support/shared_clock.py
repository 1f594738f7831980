"""A clock that a test turns forward, for its providers and for every command that it runs."""

import time

from . import injected


class SharedClock:
    def __init__(self, home):
        self._offset, self._file = 0, home.path.parent / "clock"
        self.skip(0)
        home.inject(injected.follow_clock, self._file)

    def now(self):
        return time.time() + self._offset

    def skip(self, seconds):
        self._offset += seconds
        self._file.with_suffix(".next").write_text(str(self._offset))
        self._file.with_suffix(".next").replace(self._file)
