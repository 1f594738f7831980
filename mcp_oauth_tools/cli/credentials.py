"""use-key and logout."""

import click

from ..diagnosis.report import Report
from ..operations import logout as ending
from ..operations import use_key as switching
from ..operations.logout import LoggedOut
from . import render
from .common import ONLINE, Run, example, name_argument, read_secret, shared
from .output import Output, Piece


@click.command("use-key", epilog=example("mcp-oauth use-key stripe < key.txt"))
@name_argument
@click.argument("url", required=False)
@shared(*ONLINE)
def use_key(run: Run, name: str, url: str | None) -> int:
    """Prove an API key, store it in .env, and switch NAME to it. login switches back.

    The key is read from standard input, or from a hidden prompt.
    """
    server = run.gateway().server(name) if url else run.gateway().known_server(name)
    key = read_secret("API key")
    with run.waiting("Trying the key"):
        report = switching.use_key(server, url, key)
    run.show(report, _show_switch)
    return report.exit_code


def _show_switch(out: Output, report: Report) -> None:
    out.line("The key is saved in .env.")
    render.report(out, report)


@click.command(epilog=example("mcp-oauth logout linear"))
@name_argument
@click.option("--force", is_flag=True, help="Remove the files even if revoking fails.")
@shared(*ONLINE)
def logout(run: Run, name: str, force: bool) -> int:
    """Revoke NAME's login at the provider, then remove every secret kept for it."""
    with run.waiting("Revoking"):
        result = ending.logout(run.gateway().known_server(name), force)
    run.show(result, _show_logout)
    return 0


def _show_logout(out: Output, result: LoggedOut) -> None:
    done = (
        "The grant is revoked, and its files are removed."
        if result.revoked
        else "Its files are removed."
    )
    out.prose(done, Piece(f"Logged out of {render.title(result.name, result.profile)}.", "bold"))
    render.findings(out, result.findings)
    render.next_step(out, result.next_step)
