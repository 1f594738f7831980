"""logout."""

import click

from ..codes import Exit
from ..machine.lookup import find_server
from ..manage.logout import LoggedOut, log_out
from ..report.report import title
from . import render
from .common import ONLINE, Run, Subcommand, example, name_argument, shared
from .output import Output, Piece


@click.command(cls=Subcommand, epilog=example("mcp-oauth logout linear"))
@name_argument
@click.option("--force", is_flag=True, help="Remove the files even if revoking fails.")
@shared(*ONLINE)
def logout(run: Run, name: str, force: bool) -> int:
    """Revoke NAME's login and those that it replaced, then remove every secret kept for them."""
    with run.waiting("Revoking"):
        result = log_out(find_server(run.context, name), force)
    run.show(result, _show_logout)
    return Exit.DONE


def _show_logout(out: Output, result: LoggedOut) -> None:
    where = title(result.name, result.profile)
    if not result.removed:
        out.line(f"{where} has no login here to remove.")
        return
    revoked = "The grant is revoked. " if result.revoked else ""
    out.prose(f"{revoked}Its files are removed.", Piece(f"Logged out of {where}.", "bold"))
    render.findings(out, result.findings)
    render.next_step(out, result.next_step)
