"""Spares a process of ours the start-up work that it does not need. The API never uses it."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

_NO_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"


@contextmanager
def lean_imports() -> Iterator[None]:
    # httpx imports its own command line, and with it all of rich, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # A pydantic plugin would be shown every token, and the search for one is slow.
    os.environ[_NO_PLUGINS] = "1"
    # What an import makes lives on, so looking through it for garbage only costs time.
    gc.disable()
    try:
        yield
        if "httpx" in sys.modules:
            import_module("httpcore")  # As httpx would, at its first request.
    finally:
        gc.freeze()
        gc.enable()


def environ_for_others() -> dict[str, str]:
    """For a program of the user's that we start."""
    return {name: value for name, value in os.environ.items() if name != _NO_PLUGINS}
