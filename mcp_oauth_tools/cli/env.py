"""env."""

import click

from ..codes import Exit
from ..machine.homes import home_for
from ..report.environment import AgentFound, Environment, inspect
from . import render
from .common import OFFLINE, Run, Subcommand, example, has_terminal, shared
from .output import Output


@click.command(cls=Subcommand, epilog=example("mcp-oauth env"))
@shared(*OFFLINE, only_looks=True)
def env(run: Run) -> int:
    """Say whether this machine is remote, what is set up, and how best to log in."""
    run.show(inspect(home_for(run.context), has_terminal()), _show_environment)
    return Exit.DONE


def _show_environment(out: Output, found: Environment) -> None:
    owner = f"owned by {found.token_folder_owner}" if found.token_folder_owner else "not made yet"
    owner += ", which the home's owner cannot read" if found.gateway_can_read is False else ""
    address = f"at {found.dashboard_url}" if found.dashboard_url else "with no public address"
    facts = {
        "Machine": f"remote ({', '.join(found.signs)})" if found.remote else "desktop",
        "HomeDir": found.home,
        "Profile": found.profile,
        "Tokens": f"{found.token_folder}, {owner}",
        "Dashboard": found.dashboard_running and f"running, {address}",
        "Route": found.route,
        "Agents": ", ".join(map(_agent, found.agents)) or "none found",
        **render.care(found.plugin, found.keepalive),
    }
    render.facts(out, facts, indent=0)
    render.findings(out, found.findings)
    out.line()
    render.next_step(out, found.next_step)


def _agent(found: AgentFound) -> str:
    return " ".join(filter(None, (found.agent, found.version, "(with the skill)" * found.skill)))
