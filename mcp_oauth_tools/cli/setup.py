"""The `setup`, `skill` and `demo` commands."""

import os
from importlib.util import find_spec
from pathlib import Path

import click

from ..codes import Exit, Failure
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..machine.homes import home_for, homes_for
from ..manage.setup import SetupOptions, SetupOutcome, set_up
from ..report.report import title
from ..skill.install import NAME, Installed
from ..skill.install import install as install_skill
from . import render
from .common import OFFLINE, Run, example, subcommand
from .output import Output, Piece, emit_json


@subcommand(
    "mcp-oauth setup --deliver telegram --test-alert",
    "mcp-oauth setup --undo",
    shares=[*OFFLINE, "all-profiles"],
)
@click.option("--deliver", metavar="TARGET", help="The chat for alerts, as Hermes' cron names it.")
@click.option("--test-alert", is_flag=True, help="Send one alert, by the real route.")
@click.option("--undo", is_flag=True, help="Take out all that setup installed. Logins stay.")
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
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


@click.group(epilog=example("mcp-oauth skill install"))
def skill() -> None:
    """The skill that teaches an agent to use this tool."""


@subcommand(
    "mcp-oauth skill install", "mcp-oauth skill install --to ~/.agents/skills", shares=OFFLINE
)
@click.option(
    "--to",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="A skills folder other than the home's.",
)
@click.option("--force", is_flag=True, help="Overwrite files that were edited.")
def install(run: Run, to: str | None, force: bool) -> int:
    """Copy the skill to where the agents read it. Run it again after an upgrade."""
    skills = Folder.at(Path(os.path.abspath(to))) if to else home_for(run.context).skills
    folder = skills if skills.path.name == NAME else skills / NAME
    run.show(install_skill(folder, force), _show_installed)
    return Exit.DONE


skill.add_command(install)


@subcommand("mcp-oauth demo", shares=["json"])
def demo(run: Run) -> int:
    """Run a login and each of four verdicts against a practice server on this machine."""
    if not find_spec("mcp_types"):
        raise McpOAuthError(
            Failure.EXTRA_MISSING,
            "The demo's practice server needs the official MCP SDK, version 2.",
            'Install mcp-oauth with its demo extra. In a checkout: pip install ".[demo]"',
        )
    from ..demo.story import play

    out, scenes = run.out, []
    for scene in play():
        scenes.append(scene)
        out.prose(scene.narration, Piece(f"{len(scenes)}.", "bold magenta"), hang=True)
        out.line()
        out.command(f"$ {scene.command}", indent=3)
        for line in scene.output.splitlines():
            if text := line.strip():
                out.prose(text, indent=3 + line.index(text))
            else:
                out.line()
        out.line()
    if run.as_json:
        emit_json({"scenes": scenes})
    return Exit.DONE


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


def _show_installed(out: Output, result: Installed) -> None:
    out.line(f"The skill is {'installed' if result.written else 'up to date'} in {result.path}")
