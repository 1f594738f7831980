"""remove and rename."""

import click

from ..connect.outcome import AgentChange
from ..home.server import Server
from ..machine.lookup import Want, find_server
from ..manage.remove import Removed
from ..manage.remove import remove as take_away
from ..manage.rename import Renamed
from ..manage.rename import rename as give_name
from ..report.report import title
from . import render
from .common import OFFLINE, ONLINE, Run, Subcommand, example, name_argument, shared
from .output import Output, Piece


@click.command(cls=Subcommand, epilog=example("mcp-oauth remove linear"))
@name_argument
@click.option("--force", is_flag=True, help="Go on even if revoking fails.")
@shared(*ONLINE)
def remove(run: Run, name: str, force: bool) -> int:
    """Revoke NAME's login, disconnect every agent, and delete its entry and all that we kept."""
    with run.waiting("Removing"):
        result = take_away(find_server(run.context, name, Want.A_TRACE), force)
    run.show(result, _show_removed)
    return result.exit_code


@click.command(cls=Subcommand, epilog=example("mcp-oauth rename linear tracker"))
@name_argument
@click.argument("new_name")
@shared(*OFFLINE)
def rename(run: Run, name: str, new_name: str) -> int:
    """Give the server NAME another name. Its login and its agents stay."""
    if new_name == name or new_name.startswith("-"):
        raise click.UsageError("The new name has to be another, and cannot start with a dash.")
    old = find_server(run.context, name, Want.A_TRACE)
    result = give_name(old, Server.of(old.home, new_name))
    run.show(result, _show_renamed)
    return result.exit_code


def _show_removed(out: Output, result: Removed) -> None:
    where = title(result.name, result.profile)
    headline = f"Removed {where}." if result.removed else f"{where} is only partly removed."
    out.line(Piece(headline, "bold"), " The grant is revoked." * result.revoked)
    _show_agents(out, result.agents, "disconnected")
    render.findings(out, result.findings)
    render.next_step(out, result.next_step)


def _show_renamed(out: Output, result: Renamed) -> None:
    out.line(Piece(f"The server is now {title(result.name, result.profile)}.", "bold"))
    _show_agents(out, result.agents, "changed")
    render.next_step(out, result.next_step)


def _show_agents(out: Output, changes: list[AgentChange], done: str) -> None:
    for each in changes:
        state = Piece("not changed", "red") if each.has_failed else Piece(done, "green")
        render.agent_change(out, each.agent, state, each.file)
        for line in each.diff:
            out.prose(line, indent=2)
        render.findings(out, each.findings, indent=2)
    out.line()
