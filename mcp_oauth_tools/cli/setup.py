"""env, skill and demo."""

import os
from importlib.util import find_spec
from pathlib import Path

import click

from ..errors import McpOAuthError
from ..hermes.folder import Folder
from ..operations import environment
from ..operations import skill as installing
from ..operations.environment import Environment
from ..operations.skill import Installed
from . import render
from .common import OFFLINE, Run, example, has_terminal, shared
from .output import Output, Piece, emit_json


@click.command(epilog=example("mcp-oauth env"))
@shared(*OFFLINE)
def env(run: Run) -> int:
    """Say whether this is a remote gateway, where its home is, and how best to log in."""
    run.show(environment.inspect(run.gateway(), has_terminal()), _show_environment)
    return 0


def _show_environment(out: Output, found: Environment) -> None:
    owner = f"owned by {found.token_folder_owner}" if found.token_folder_owner else "not made yet"
    owner += ", which the gateway's user cannot read" if found.gateway_can_read is False else ""
    address = f"at {found.dashboard_url}" if found.dashboard_url else "with no public address"
    facts = {
        "Machine": f"remote ({', '.join(found.signs)})" if found.remote else "desktop",
        "Home": found.home,
        "Profile": found.profile,
        "Tokens": f"{found.token_folder}, {owner}",
        "Dashboard": f"running, {address}" if found.dashboard_running else "not running",
        "Route": found.route,
    }
    render.facts(out, facts, indent=0)
    out.line()
    render.next_step(out, found.next_step)


@click.group(epilog=example("mcp-oauth skill install"))
def skill() -> None:
    """The skill that teaches an agent to use this tool."""


@skill.command(
    epilog=example("mcp-oauth skill install", "mcp-oauth skill install --to ~/.agents/skills")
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
    """Copy the skill into the Hermes home. Run it again after an upgrade."""
    skills = Folder.at(Path(os.path.abspath(to))) if to else run.gateway().home.folder / "skills"
    target = skills if skills.path.name == installing.NAME else skills / installing.NAME
    run.show(installing.install(target, force), _show_installed)
    return 0


def _show_installed(out: Output, result: Installed) -> None:
    out.line(f"The skill is {'installed' if result.written else 'up to date'} in {result.path}")


@click.command(epilog=example("mcp-oauth demo"))
@shared("json")
def demo(run: Run) -> int:
    """Run a login and each of four verdicts against a practice server on this machine."""
    if not find_spec("mcp_types"):
        raise McpOAuthError(
            "extra_missing",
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
    return 0
