"""Spares a process of ours the start-up work that it does not need. The API never uses it."""

import gc
import os
import resource
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"
_M_ARENA_MAX = -8  # mallopt(3).


def load(name: str) -> ModuleType:
    """Import the module that has the process's work, and all that it needs."""
    # httpx imports its own command line, and with it all of rich, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # A pydantic plugin would be shown every token, and the search for one is slow.
    os.environ[_NO_PLUGINS] = "1"
    _spare_memory_under_a_cap()
    # What an import makes lives on, so looking through it for garbage only costs time.
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def environ_for_others() -> dict[str, str]:
    """Give the environment for a program of the user's, without our switch for pydantic."""
    return {name: value for name, value in os.environ.items() if name != _NO_PLUGINS}


def _spare_memory_under_a_cap() -> None:
    """Have all threads share one of glibc's arenas, for a process of our own under `ulimit -v`.

    Otherwise each takes 64 MiB of address space, until there is none for the next thread's stack.
    """
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import ctypes

        with suppress(AttributeError):  # Only glibc has it.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
