"""The `logout`, `remove`, `rename` and `use-key` commands."""

import click

from ..codes import Exit
from ..connect.outcome import AgentChange
from ..home.server import Server
from ..machine.lookup import Want, find_server
from ..manage.key import switch_to_key
from ..manage.logout import LoggedOut, log_out
from ..manage.remove import Removed
from ..manage.remove import remove as take_away
from ..manage.rename import Renamed
from ..manage.rename import rename as give_name
from ..report.report import Report, title
from . import render
from .changes import show_change, show_diff, state_of
from .common import OFFLINE, ONLINE, Run, allow_http_option, name_argument, read_secret, subcommand
from .output import Output, Piece


@subcommand("mcp-oauth logout linear", shares=ONLINE)
@name_argument
@click.option("--force", is_flag=True, help="Remove the files even if revoking fails.")
def logout(run: Run, name: str, force: bool) -> int:
    """Revoke NAME's login and those that it replaced, then remove every secret kept for them."""
    with run.waiting("Revoking"):
        result = log_out(find_server(run.context, name), force)
    run.show(result, _show_logout)
    return Exit.DONE


@subcommand("mcp-oauth remove linear", shares=ONLINE)
@name_argument
@click.option("--force", is_flag=True, help="Go on even if revoking fails.")
def remove(run: Run, name: str, force: bool) -> int:
    """Revoke NAME's login, disconnect every agent, and delete its entry and all that we kept."""
    with run.waiting("Removing"):
        result = take_away(find_server(run.context, name, Want.A_TRACE), force)
    run.show(result, _show_removed)
    return result.exit_code


@subcommand("mcp-oauth rename linear tracker", shares=OFFLINE)
@name_argument
@click.argument("new_name")
def rename(run: Run, name: str, new_name: str) -> int:
    """Give the server NAME another name. Its login and its agents stay."""
    if new_name == name or new_name.startswith("-"):
        raise click.UsageError("The new name has to be another, and cannot start with a dash.")
    old = find_server(run.context, name, Want.A_TRACE)
    result = give_name(old, Server.of(old.home, new_name))
    run.show(result, _show_renamed)
    return result.exit_code


@subcommand("mcp-oauth use-key stripe < key.txt", shares=ONLINE)
@name_argument
@click.argument("url", required=False)
@allow_http_option
def use_key(run: Run, name: str, url: str | None, allow_http: bool) -> int:
    """Prove an API key, store it in .env, and switch NAME to it. login switches back.

    The key is read from standard input, or from a hidden prompt.
    """
    server = find_server(run.context, name, Want.ANYTHING if url else Want.A_SERVER, url)
    key = read_secret("API key")
    with run.waiting("Trying the key"):
        report = switch_to_key(server, url, key, allow_http)
    run.show(report, _show_switch)
    return report.exit_code


def _show_logout(out: Output, result: LoggedOut) -> None:
    where = title(result.name, result.profile)
    if not result.removed:
        out.line(f"{where} has no login here to remove.")
        return
    revoked = "The grant is revoked. " if result.revoked else ""
    out.prose(f"{revoked}Its files are removed.", Piece(f"Logged out of {where}.", "bold"))
    render.findings(out, result.findings)
    render.next_step(out, result.next_step)


def _show_removed(out: Output, result: Removed) -> None:
    where = title(result.name, result.profile)
    headline = f"Removed {where}." if result.removed else f"{where} is only partly removed."
    out.line(Piece(headline, "bold"), " The grant is revoked." if result.revoked else "")
    _show_agents(out, result.agents, "disconnected")
    render.findings(out, result.findings)
    render.next_step(out, result.next_step)


def _show_renamed(out: Output, result: Renamed) -> None:
    out.line(Piece(f"The server is now {title(result.name, result.profile)}.", "bold"))
    _show_agents(out, result.agents, "changed")
    render.next_step(out, result.next_step)


def _show_agents(out: Output, changes: list[AgentChange], done: str) -> None:
    for each in changes:
        if each.changed or each.findings:
            show_change(out, each, state_of(each, done))
            show_diff(out, each)
    out.line()


def _show_switch(out: Output, report: Report) -> None:
    out.line(f"The key is saved in {report.words.key_file}.")
    render.report(out, report)
