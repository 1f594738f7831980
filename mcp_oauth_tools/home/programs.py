"""Runs a program on behalf of a home's owner."""

import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from .. import redact
from ..codes import Failure
from ..errors import McpOAuthError
from ..redact import Redactor
from ..store.home_dir import HomeDir

PASSED_ON_BY_ALL = ("HOME", "PATH", "LANG")

_PATIENCE = 300


def as_owner(home: HomeDir, environ: Mapping[str, str], more: Mapping[str, str]) -> dict[str, Any]:
    """Options for `subprocess`. A user's program gets neither root's rights nor its variables."""
    if (owner := home.folder.guest_of) is None:
        return {"env": {**environ, **more}, "cwd": "/"}
    plain = {name: environ[name] for name in PASSED_ON_BY_ALL if name in environ}
    identity = {"user": owner.uid, "group": owner.gid, "extra_groups": []}
    return {"env": {**plain, "HOME": str(home.path), **more}, "cwd": "/", **identity}


def run_as_owner(
    home: HomeDir, command: Sequence[str], environ: Mapping[str, str], more: Mapping[str, str]
) -> str:
    """Returns what it printed, and raises if it fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_PATIENCE,
            check=False,
            **as_owner(home, environ, more),
        )
        if done.returncode == 0:
            return str(done.stdout)
        words = done.stdout.strip().rpartition("\n")[2]
    except (OSError, subprocess.TimeoutExpired) as error:
        words = str(error)
    message = f"{redact.printable(command[0])} failed with {Redactor().quote(words)}."
    raise McpOAuthError(Failure.SETUP_FAILED, message, "Mend that, and run setup again.")
