"""The group of commands. Each loads on demand, so that --help imports nothing but click."""

import io
import os
import sys
from typing import NoReturn

import click
from click.exceptions import NoSuchCommand

from .. import interrupts, startup
from ..version import VERSION

# Group, then command: its module and its line in --help.
COMMANDS = {
    "Log in": {
        "login": ("login", "Log in: by a paste, a device code, or with no person"),
        "authorize": ("login", "Start a login and print the link to send"),
        "exchange": ("login", "Finish a login with the pasted address"),
        "register": ("login", "Register a client for the next authorize"),
        "discover": ("discover", "Show whether and how a server can be logged in to"),
        "logout": ("manage", "Revoke a login and remove its files"),
        "remove": ("manage", "Revoke a login, and take its server away from every agent"),
        "rename": ("manage", "Give a server another name, and keep its login"),
    },
    "Recover": {
        "diagnose": ("diagnose", "Say why a login fails, and what to do"),
        "status": ("status", "List the logins, without the network"),
        "keepalive": ("keepalive", "Refresh what is about to expire; report what needs a person"),
        "use-key": ("manage", "Move a server to a static API key"),
    },
    "Share": {
        "connect": ("connect", "Give the agents on this machine a login"),
        "adopt": ("adopt", "Take over the remote servers that the agents already have"),
        "disconnect": ("connect", "Put back the entries that connect replaced"),
        "headers": ("share", "Print the header for another client's hook"),
        "proxy": ("share", "Serve a remote server over stdio, with the stored login"),
    },
    "Set up": {
        "setup": ("setup", "Install the skill, Hermes' plugin and the keepalive schedule"),
        "env": ("status", "Describe this machine, and which route to take"),
        "skill": ("setup", "Install the agent skill"),
        "demo": ("setup", "Watch a login and each kind of failure, offline"),
    },
}
_ALL = {name: entry for group in COMMANDS.values() for name, entry in group.items()}
_HIDDEN = {"plugin": ("plugin", "")}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_ALL)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (entry := (_ALL | _HIDDEN).get(cmd_name)) is None:
            return None
        module = startup.load(f"{__package__}.{entry[0]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except NoSuchCommand as error:  # click suggests only among the commands that are loaded.
            raise NoSuchCommand(error.command_name, possibilities=_ALL, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for group, commands in COMMANDS.items():
            with formatter.section(group):
                formatter.write_dl([(name.ljust(10), line) for name, (_, line) in commands.items()])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="\b\nExample:\n  mcp-oauth login https://mcp.linear.app/mcp\n"
    "  mcp-oauth connect linear --to all\n"
    "  mcp-oauth diagnose --all",
)
@click.version_option(VERSION, message="%(prog)s %(version)s")
def root() -> None:
    """OAuth for remote MCP servers on machines that have no browser."""


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A server's name may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    interrupts.catch_signals()
    try:
        exit_code = _run()
    except interrupts.Stopped as stop:
        exit_code = 128 + stop.number
    interrupts.ignore_signals()
    interrupts.drain()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            exit_code = exit_code or 1
    # Nothing is left to save, and a thread may still be waiting on a server that hangs.
    os._exit(exit_code)


def _run() -> int:
    try:
        return int(root.main(prog_name="mcp-oauth", standalone_mode=False) or 0)
    except SystemExit as done:  # Shell completion, or a closed pipe.
        return int(done.code or 0)
    except click.Abort:  # The person has pressed Ctrl-D at a question.
        return 1
    except Exception as error:
        from .output import report_failure

        return report_failure(error, sys.argv[1:])
