"""The command by which an agent starts us: how to write it, and how to know it again."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..store.home import Home


class Proxied(NamedTuple):
    """The login that an entry's proxy serves."""

    name: str
    place: Mapping[str, str]  # The values of --home and --profile, where the command has them.


def launch_command(home: Home, verb: str, name: str) -> list[str]:
    """How another program starts us. It passes on few variables, so all is spelt out."""
    script = Path(sys.executable).with_name("mcp-oauth")
    program = (
        [str(script)] if os.access(script, os.X_OK) else [sys.executable, "-Pm", "mcp_oauth_tools"]
    )
    options = ["--home", str(home.path)]
    return [*program, verb, *([*options, "--", name] if name.startswith("-") else [name, *options])]


def proxied_by(command: Sequence[str]) -> Proxied | None:
    if "proxy" not in command or not re.search(r"mcp[-_]oauth", " ".join(command)):
        return None
    rest, name, place = iter(command[command.index("proxy") + 1 :]), "", {}
    for word in rest:
        flag, _, value = word.partition("=")
        if flag in ("--home", "--profile"):
            place[flag] = value or next(rest, "")
        elif word in ("--timeout", "--request-timeout"):
            next(rest, "")
        elif not word.startswith("--"):
            name = word
    return Proxied(name, place)
