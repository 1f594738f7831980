"""The command line of an entry that starts our proxy."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_TAKE_A_VALUE = (
    "--home",
    "--profile",
    "--timeout",
    "--request-timeout",
    "--for",
    "--include-tool",
    "--exclude-tool",
)


class Proxied(NamedTuple):
    """The login that an entry's proxy serves."""

    name: str
    place: Mapping[str, str]  # The values of --home and --profile, where the command has them.
    options: tuple[str, ...] = ()  # Those that the user may have added, with their values.


def renamed_in(command: Sequence[str], name: str) -> list[str]:
    """Give the command of a proxy, for the login of this name."""
    proxied, start = proxied_by(command), command.index("proxy") + 1
    assert proxied
    at = next(
        n
        for n in range(start, len(command))
        if command[n] == proxied.name and command[n - 1] not in _TAKE_A_VALUE
    )
    return [*command[:at], name, *command[at + 1 :]]


def proxied_by(command: Sequence[str]) -> Proxied | None:
    """Read which login a command serves, if it starts our proxy."""
    if "proxy" not in command or not re.search(r"mcp[-_]oauth", " ".join(command)):
        return None
    rest, name, place, options = iter(command[command.index("proxy") + 1 :]), "", {}, []
    for word in rest:
        flag, _, value = word.partition("=")
        if flag in ("--home", "--profile"):
            place[flag] = value or next(rest, "")
        elif flag in _TAKE_A_VALUE:
            given = [flag, value or next(rest, "")]
            options += given if flag != "--for" else []
        elif word == "--verbose":
            options.append(word)
        elif not word.startswith("--"):
            name = word
    return Proxied(name, place, tuple(options))
