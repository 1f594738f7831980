"""The `adopt` command."""

import click

from ..login.finish import FailedLogin
from ..machine.homes import homes_from_here
from ..manage.adopt import Adoption, candidates
from ..manage.adopt import adopt as move_in
from ..report.report import Report
from . import person, render
from .changes import show_change, state_of
from .common import ONLINE, Run, has_terminal, subcommand
from .output import Output, Piece

_WAITING = Piece("waits for the login", "yellow")


@subcommand(
    "mcp-oauth adopt", "mcp-oauth adopt linear notion --dry-run", shares=[*ONLINE, "folder"]
)
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--dry-run", is_flag=True, help="Show what there is, and change nothing.")
def adopt(run: Run, names: tuple[str, ...], dry_run: bool) -> int:
    """Log in to the remote servers that your agents have, and move their entries to the proxy.

    Without a terminal it prints the links and exits with 4. After `exchange`, run it again.
    """
    allowed, declined = [*names], []
    is_asking = has_terminal() and not dry_run
    for each in candidates(run.context, names) if is_asking else ():
        if each.unasked and each.server.name.lower() not in map(str.lower, allowed):
            if click.confirm(each.question, default=False, err=True):
                allowed.append(each.server.name)
            else:
                declined.append(each.remote.mark)

    def go_on() -> Adoption:
        context = run.context
        with run.waiting("Adopting"):
            return move_in(context, candidates(context, names, declined), allowed, dry_run)

    adoption = go_on()
    if adoption.links and is_asking:
        _show_servers(run.out, adoption)
        homes = homes_from_here(run.context)
        person.finish_several(homes, adoption.links, run.waiting, _show_login)
        adoption = go_on()
    run.show(adoption, _show)
    return adoption.exit_code


def _show_login(out: Output, outcome: Report | FailedLogin) -> None:
    """Show a login that works without its next step, which this run is about to take."""
    if isinstance(outcome, Report) and outcome.verdict.is_good:
        render.working_login(out, outcome)
        render.findings(out, outcome.findings)
    else:
        person.show_outcome(out, outcome)


def _show(out: Output, adoption: Adoption) -> None:
    _show_servers(out, adoption)
    render.findings(out, adoption.findings)
    if adoption.message and has_terminal():
        out.line("Some logins are not finished. To finish them, run this again.")
        return
    if adoption.message:
        out.line(adoption.message, "\n")
    render.next_step(out, adoption.next_step)


def _show_servers(out: Output, adoption: Adoption) -> None:
    for server in adoption.servers:
        out.line(Piece(server.name, "bold"), "  ", Piece(server.url or "", "dim"))
        for row in server.agents:
            is_waiting = row.has_succeeded and not (row.changed or row.proven)
            state = state_of(row, "connected", adoption.dry_run)
            show_change(out, row, _WAITING if is_waiting else state, indent=2)
        render.findings(out, server.findings, adoption.next_step, indent=2)
        out.line()
