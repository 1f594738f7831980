"""Runs the operator's --on-change command."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import asdict

from .. import startup
from ..codes import Failure
from ..errors import McpOAuthError
from .alerts import Change


def run_hook(command: str, patience: float, change: Change) -> None:
    """The shell sees only the operator's own command. The event goes to its standard input."""
    event = json.dumps(asdict(change, dict_factory=_public)).encode() + b"\n"
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=sys.__stderr__,
        env=startup.environ_for_others(),
        start_new_session=True,
    ) as hook:
        try:
            hook.communicate(event, timeout=patience)
        except subprocess.TimeoutExpired:
            raise _hook_failed(change, f"did not finish within {patience:g} s") from None
        finally:
            if hook.returncode is None:
                os.killpg(hook.pid, signal.SIGKILL)
    if hook.returncode:
        raise _hook_failed(change, f"exited with {hook.returncode}")


def _hook_failed(change: Change, how: str) -> McpOAuthError:
    message = f"The --on-change command {how} for {change.name}."
    return McpOAuthError(
        Failure.HOOK_FAILED, message, "Check the command. The next pass runs it again."
    )


def _public(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if not name.startswith("_")}
