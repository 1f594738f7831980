"""setup."""

import click

from ..machine.homes import homes_for
from ..report.report import title
from ..setup.outcome import SetupOutcome
from ..setup.set_up import SetupOptions, set_up
from . import render
from .common import OFFLINE, Run, Subcommand, example, shared
from .output import Output, Piece


@click.command(
    cls=Subcommand,
    epilog=example("mcp-oauth setup --deliver telegram --test-alert", "mcp-oauth setup --undo"),
)
@click.option("--deliver", metavar="TARGET", help="The chat for alerts, as Hermes' cron names it.")
@click.option("--test-alert", is_flag=True, help="Send one alert, by the real route.")
@click.option("--undo", is_flag=True, help="Take out all that setup installed. Logins stay.")
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@shared(*OFFLINE, "all-profiles")
def setup(run: Run, deliver: str | None, test_alert: bool, undo: bool, dry_run: bool) -> int:
    """Install the skill for the agents found, Hermes' plugin, and a schedule for keepalive.

    Run it again after an upgrade.
    """
    if undo and (deliver or test_alert):
        raise click.UsageError("--undo cannot go with --deliver or --test-alert.")
    homes = homes_for(run.context)
    with run.waiting("Setting up"):
        outcome = set_up(
            homes, SetupOptions((deliver or "").strip() or None, test_alert, undo, dry_run)
        )
    run.show(outcome, _show)
    return outcome.exit_code


def _show(out: Output, outcome: SetupOutcome) -> None:
    for part in outcome.parts:
        name = title(part.part.capitalize(), part.profile or "default")
        change = "would be" if outcome.dry_run else "now"
        state = f"{change} {part.state}" if part.changed else part.state
        out.prose(
            f"{state}{'' if part.changed or not part.place else ', as before'}.",
            Piece(f"{name}:", "bold"),
        )
        if part.place:
            out.line("  ", Piece(part.place, "dim"))
        render.findings(out, part.findings, indent=2)
    out.line()
    render.findings(out, outcome.findings)
    render.next_step(out, outcome.next_step)
