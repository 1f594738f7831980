"""The command by which an agent starts us, and the programs that we run for a home's owner."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import clock, redact
from ..codes import Failure, Notice
from ..errors import Finding, McpOAuthError
from ..files.user_files import expand_user
from ..redact import Redactor
from ..store.home_dir import HomeDir

USUAL_REQUEST_TIMEOUT = 5 * clock.MINUTE  # Of a proxy whose command line gives none.

LIVE = "mcp-oauth/live"  # In the `_meta` of a request that wants the failure, and no stand-in.
PROGRAM = "mcp-oauth"
_CACHE = re.compile(r"/(?:\.cache|Caches|archive-v\d+)/")  # Where uvx and `pipx run` put us.
PASSED_ON_BY_ALL = ("HOME", "PATH", "LANG")

_PATIENCE = 300


def if_temporary(program: str) -> list[Finding]:
    """Warn if the program is in a cache."""
    message = redact.printable(f"{program} is in a cache, and may be deleted.")
    remedy = "Install mcp-oauth with `pipx install` or `uv tool install`, and run this again."
    return [Finding.of(Notice.PROGRAM_TEMPORARY, message, remedy)] if _CACHE.search(program) else []


def can_run(home: HomeDir, program: str) -> bool:
    """Say whether the home's owner can run it. Root's own installation is often closed to them."""
    path, owner = Path(program), home.folder.guest_of
    if not os.access(path, os.X_OK):
        return False
    on_the_way = (path, *path.parents, *path.resolve().parents)
    return owner is None or all(owner.may(each.stat(), os.X_OK) for each in on_the_way)


def is_gone(home: HomeDir, program: str) -> bool:
    """Say whether it can no longer run. A bare name is in the agent's PATH, unknown to us."""
    return os.path.isabs(program) and not can_run(home, program)


def own_program(home: HomeDir, environ: Mapping[str, str]) -> list[str]:
    """Give our own command, by a symlink to it if there is one."""
    # pipx and uv may move our environment at an upgrade, and keep their symlink where it is.
    script = Path(sys.executable).with_name(PROGRAM)
    if not os.access(script, os.X_OK):
        return [sys.executable, "-Pm", "mcp_oauth_tools"]
    folders = (expand_user("~/.local/bin", environ), *os.get_exec_path(environ))
    places = [Path(sys.argv[0]), *(Path(folder, PROGRAM) for folder in folders)]
    symlinks = (each for each in places if each.is_absolute() and os.path.islink(each))
    real = os.path.realpath(script)
    ours = (str(each) for each in symlinks if os.path.realpath(each) == real)
    return [next((each for each in ours if can_run(home, each)), str(script))]


def as_owner(home: HomeDir, environ: Mapping[str, str], more: Mapping[str, str]) -> dict[str, Any]:
    """Give `subprocess` options by which a user's program lacks root's rights and variables."""
    if (owner := home.folder.guest_of) is None:
        return {"env": {**environ, **more}, "cwd": "/"}
    plain = {name: environ[name] for name in PASSED_ON_BY_ALL if name in environ}
    identity = {"user": owner.uid, "group": owner.gid, "extra_groups": []}
    return {"env": {**plain, "HOME": str(home.path), **more}, "cwd": "/", **identity}


def run_as_owner(
    home: HomeDir, command: Sequence[str], environ: Mapping[str, str], more: Mapping[str, str]
) -> str:
    """Run a command as the home's owner, and give what it printed. Raise if it fails."""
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
