"""Spares a process of ours the start-up work that it does not need. The API never uses it."""

import gc
import os
import sys
from importlib import import_module
from types import ModuleType

_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"


def load(name: str) -> ModuleType:
    """Import the module that has the process's work, and all that it needs."""
    # httpx imports its own command line, and with it all of rich, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # A pydantic plugin would be shown every token, and the search for one is slow.
    os.environ[_NO_PLUGINS] = "1"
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
