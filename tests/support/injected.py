"""What a test can change within a forked command, before that starts its work."""

import importlib
import itertools
import os
import signal
import time
from pathlib import Path

from mcp_oauth_tools import clock
from mcp_oauth_tools.errors import McpOAuthError


def shorten_waits():
    clock.sleep = lambda seconds: time.sleep(max(seconds, 0) / 20)


def assign(module, **values):
    target = importlib.import_module(f"mcp_oauth_tools.{module}")
    for name, value in values.items():
        assert hasattr(target, name), name
        setattr(target, name, value)


def crash_in(module, name):
    assign(module, **{name: lambda *args, **_: int(f"a secret: {os.environ['NOTES_KEY']}")})


def report_crashes(log):
    """Also those that a command swallows, or that are no part of its output."""
    initialise = McpOAuthError.__init__

    def noting(error, *args, **fields):
        initialise(error, *args, **fields)
        if error.code == "internal_error":
            Path(log).write_text(error.message)

    McpOAuthError.__init__ = noting


def kill_at_step(fatal):
    """SIGKILL, just before the Nth step that changes the disk."""
    steps = itertools.count(1)

    def counted(call):
        def step(*args, **kwargs):
            if next(steps) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*args, **kwargs)

        return step

    os.fsync, os.replace = counted(os.fsync), counted(os.replace)
