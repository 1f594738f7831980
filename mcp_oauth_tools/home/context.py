"""What a caller passes in: its environment, the home that it means, and its patience."""

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

DEFAULT_TIMEOUT = 15.0

Trace = Callable[[str], None]
_Found = TypeVar("_Found")
_Keys = TypeVarTuple("_Keys")


class OwnHeaders(NamedTuple):
    """The headers that one client sends beside the holder's."""

    agent: str | None = None  # The key under which `connect` has recorded its secret ones.
    given: tuple[tuple[str, str], ...] = ()  # Those on its command line.


NO_HEADERS = OwnHeaders()


@dataclass(frozen=True, eq=False)
class Context:
    """One look at the machine, for one command, call or pass. Nothing below it reads os.environ."""

    environ: Mapping[str, str] = field(repr=False)
    folder: str | Path | None = None  # As --home gives it.
    profile: str | None = None
    all_profiles: bool = False
    timeout: float = DEFAULT_TIMEOUT
    trace: Trace | None = None
    own: OwnHeaders = NO_HEADERS  # Of the client that is asking.
    working_folder: Path | None = None  # It says which project is meant.
    only_looks: bool = False  # Then a home of an earlier format is left as it is.
    id: str = field(init=False, default_factory=lambda: os.urandom(8).hex())
    _found: dict[Hashable, Any] = field(init=False, repr=False, default_factory=dict)
    _looking: threading.RLock = field(init=False, repr=False, default_factory=threading.RLock)

    def once(self, look: Callable[["Context", *_Keys], _Found], *keys: *_Keys) -> _Found:
        """Give what `look` finds, and keep it for as long as this context lasts.

        A hundred profiles then cost one search of their neighbours, and not a hundred.
        """
        with self._looking:
            if (look, keys) not in self._found:
                self._found[look, keys] = look(self, *keys)
            found: _Found = self._found[look, keys]
        return found

    def afresh(self, **changes: Any) -> "Context":
        """Make one like it that has read nothing yet."""
        return replace(self, **changes)


def current_folder() -> Path | None:
    """Give this process's working folder, unless that has been deleted."""
    with suppress(OSError):
        return Path.cwd()
    return None
