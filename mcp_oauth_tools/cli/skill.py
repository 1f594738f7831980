"""skill."""

import os
from pathlib import Path

import click

from ..codes import Exit
from ..files.folder import Folder
from ..machine.homes import home_for
from ..skill.install import NAME, Installed
from ..skill.install import install as install_skill
from .common import OFFLINE, Run, Subcommand, example, shared
from .output import Output


@click.group(epilog=example("mcp-oauth skill install"))
def skill() -> None:
    """The skill that teaches an agent to use this tool."""


@skill.command(
    cls=Subcommand,
    epilog=example("mcp-oauth skill install", "mcp-oauth skill install --to ~/.agents/skills"),
)
@click.option(
    "--to",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="A skills folder other than the home's.",
)
@click.option("--force", is_flag=True, help="Overwrite files that were edited.")
@shared(*OFFLINE)
def install(run: Run, to: str | None, force: bool) -> int:
    """Copy the skill to where the agents read it. Run it again after an upgrade."""
    skills = Folder.at(Path(os.path.abspath(to))) if to else home_for(run.context).skills
    target = skills if skills.path.name == NAME else skills / NAME
    run.show(install_skill(target, force), _show_installed)
    return Exit.DONE


def _show_installed(out: Output, result: Installed) -> None:
    out.line(f"The skill is {'installed' if result.written else 'up to date'} in {result.path}")
