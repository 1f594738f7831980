"""The options that commands share, and what they amount to."""

import functools
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from .. import clock
from ..codes import Failure
from ..errors import McpOAuthError
from ..home.context import DEFAULT_TIMEOUT, Context, current_folder
from ..machine.homes import home_for
from ..redact import Secret
from .output import Output, emit_json

_Result = TypeVar("_Result")
_INPUT_LIMIT = 64 * 1024
_UNITS = {"": 1, "s": 1, "m": clock.MINUTE, "h": clock.HOUR, "d": clock.DAY}


class Run(NamedTuple):
    """The shared options, as one command was given them."""

    as_json: bool = False
    home: str | None = None
    profile: str | None = None
    all_profiles: bool = False
    timeout: float = DEFAULT_TIMEOUT
    verbose: bool = False
    folder: str | None = None
    only_looks: bool = False

    @property
    def out(self) -> Output:
        """Where text for people goes. With --json, standard output is for the JSON alone."""
        return Output(sys.stderr if self.as_json else sys.stdout)

    @property
    def context(self) -> Context:
        """A fresh look at the machine."""
        if self.all_profiles and self.profile:
            raise click.UsageError("Give --profile or --all-profiles, not both.")
        return Context(
            dict(os.environ),
            folder=self.home,
            profile=self.profile,
            all_profiles=self.all_profiles,
            timeout=self.timeout,
            trace=Output(sys.stderr).line if self.verbose else None,
            only_looks=self.only_looks,
            working_folder=Path(self.folder).resolve() if self.folder else current_folder(),
        )

    def waiting(self, label: str, total: int = 0) -> AbstractContextManager[Callable[[], None]]:
        return (
            nullcontext(lambda: None) if self.verbose else Output(sys.stderr).spinner(label, total)
        )

    def show(self, result: _Result, render: Callable[[Output, _Result], None]) -> None:
        if self.as_json:
            emit_json(result)
        else:
            render(self.out, result)


def duration(text: str | float) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", str(text).strip().lower())
    seconds = float(found[1]) * _UNITS[found[2]] if found else math.nan
    if not 0 < seconds <= 365 * clock.DAY:
        raise ValueError("give a duration such as 30, 30s, 5m or 2h")
    return seconds


_OPTIONS = {
    "json": click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    "home": click.option(
        "--home", type=click.Path(file_okay=False), metavar="DIR", help="Exactly this home."
    ),
    "profile": click.option("--profile", metavar="NAME", help="This Hermes profile."),
    "all-profiles": click.option("--all-profiles", is_flag=True, help="Every Hermes profile."),
    "folder": click.option(
        "--folder",
        type=click.Path(exists=True, file_okay=False),
        metavar="DIR",
        help="Take this for the current folder.",
    ),
    "timeout": click.option(
        "--timeout",
        type=duration,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="For one HTTP exchange (15).",
    ),
    "verbose": click.option(
        "--verbose", is_flag=True, help="Show each HTTP exchange, without secrets."
    ),
}
OFFLINE = ("json", "home", "profile")
ONLINE = (*OFFLINE, "timeout", "verbose")


class _Subcommand(click.Command):
    allow_extra_args = True  # `subcommand` refuses them.


def subcommand(
    *examples: str, shares: Sequence[str], only_looks: bool = False
) -> Callable[[Callable[..., int]], click.Command]:
    """Make a function a command, whose first argument is a `Run` of the options that it shares."""

    def decorate(function: Callable[..., int]) -> click.Command:
        @click.command(cls=_Subcommand, epilog=example(*examples) if examples else None)
        @functools.wraps(function)
        def command(**values: Any) -> int:
            ctx = click.get_current_context()
            if ctx.args:  # click's own message would show them.
                raise click.UsageError(
                    "There are too many arguments. Secrets go on standard input.", ctx
                )
            ours = {name: values.pop(name) for name in Run._fields if name in values}
            is_a_look = only_looks or bool(values.get("dry_run") or values.get("no_refresh"))
            return function(Run(**ours, only_looks=is_a_look), **values)

        for name in shares:
            _OPTIONS[name](command)
        return command

    return decorate


def example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def server_names(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Complete a server's name, for the shell."""
    with suppress(McpOAuthError):
        run = Run(home=ctx.params.get("home"), profile=ctx.params.get("profile"), only_looks=True)
        names = home_for(run.context).server_names()
        return [name for name in names if name.startswith(typed) and name.isprintable()]
    return []


name_argument = click.argument("name", shell_complete=server_names)
names_argument = click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=server_names)


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def read_input() -> str:
    data = sys.stdin.buffer.read(_INPUT_LIMIT + 1) if sys.stdin else b""
    if len(data) > _INPUT_LIMIT:
        message = f"The input is longer than the limit of {_INPUT_LIMIT // 1024} KiB."
        raise McpOAuthError(Failure.PASTE_TOO_LARGE, message, "Give the one value alone.")
    return data.decode("utf-8-sig", errors="replace")


def read_secret(what: str) -> Secret:
    import getpass

    can_prompt = sys.stdin and sys.stdin.isatty()
    typed = getpass.getpass(f"{what} (hidden): ") if can_prompt else read_input()
    if not typed.strip():
        message = f"{what}: nothing came on standard input."
        raise McpOAuthError(Failure.USAGE, message, "Pipe it in, or redirect it from a file.")
    return Secret(typed.strip())


allow_http_option = click.option(
    "--allow-http", is_flag=True, help="Exception: plain HTTP on a private network."
)
