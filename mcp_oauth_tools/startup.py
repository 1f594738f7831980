"""Spares a process of ours the start-up work that it does not need. The API never uses it."""

import gc
import os
import sys
from contextlib import suppress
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
        module = import_module(name)
        if "httpx" in sys.modules:  # Only httpcore's async half uses anyio.
            sys.modules["socksio"] = None  # type: ignore[assignment]
            _import_without("httpcore", "anyio")
            del sys.modules["socksio"]  # httpcore tries that again for a SOCKS proxy.
        if "pydantic" in sys.modules:  # Only the search for plugins uses importlib.metadata.
            _import_without("pydantic.plugin._loader", "importlib.metadata")
    finally:
        gc.freeze()
        gc.enable()
    return module


# CPython keeps its frames in chunks of 16 KiB, and maps and unmaps one at each call across an
# edge. Nested imports can do that thousands of times. One large frame gets them a large chunk.
load.__code__ = load.__code__.replace(co_stacksize=2**15)


def _import_without(name: str, unused: str) -> None:
    """Import now what a library would import later, with a stand-in for a slow, unused module."""
    if unused in sys.modules:
        return
    sys.modules[unused] = stand_in = ModuleType(unused)
    stand_in.__dict__["__getattr__"] = lambda _: None
    with suppress(Exception):  # Then the library imports both, in its usual way.
        import_module(name)
    del sys.modules[unused]


def environ_for_others() -> dict[str, str]:
    """For a program of the user's that we start."""
    return {name: value for name, value in os.environ.items() if name != _NO_PLUGINS}
