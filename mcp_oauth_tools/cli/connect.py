"""The `connect` and `disconnect` commands."""

from functools import partial

import click

from ..agents.agent import Agent
from ..agents.coding_agents import KINDS
from ..codes import Exit
from ..connect import connect as connecting
from ..connect.connect import AgentChange, Outcome
from ..connect.disconnect import disconnect as take_out
from ..home.server import Server
from ..machine.agents import ALL, agents_found, chosen
from ..machine.lookup import Want, find_server
from . import render
from .common import OFFLINE, Run, has_terminal, name_argument, subcommand
from .output import Output, Piece

_AGENTS = f"hermes, hermes:PROFILE, {', '.join(kind.id for kind in KINDS)} or all"
_dry_run = click.option("--dry-run", is_flag=True, help="Show the change, and make none.")


@subcommand(
    "mcp-oauth connect linear --to all",
    "mcp-oauth connect linear --to codex",
    shares=[*OFFLINE, "timeout"],
)
@name_argument
@click.option("--to", "named", multiple=True, metavar="AGENT", help=f"{_AGENTS}.")
@_dry_run
def connect(run: Run, name: str, named: tuple[str, ...], dry_run: bool) -> int:
    """Give agents an entry that uses NAME's login through the proxy, and prove it.

    Without --to it asks on a terminal. Elsewhere it lists the agents, and changes nothing.
    """
    server = find_server(run.context, name)
    agents = chosen(server.home, named) if named else _ask(server) if has_terminal() else []
    if not (named or agents):
        run.show(connecting.survey(server), _show_survey)
        return Exit.DONE
    with run.waiting("Connecting"):
        outcome = connecting.connect(server, agents, dry_run)
    run.show(outcome, partial(_show, "connected"))
    return outcome.exit_code


@subcommand("mcp-oauth disconnect linear --from codex", shares=OFFLINE)
@name_argument
@click.option("--from", "named", multiple=True, metavar="AGENT", help="As for connect (every).")
@_dry_run
def disconnect(run: Run, name: str, named: tuple[str, ...], dry_run: bool) -> int:
    """Put back the entry that connect replaced, or take ours out. The login stays."""
    server = find_server(run.context, name, Want.A_TRACE)
    is_everyone = not named or ALL in named
    outcome = take_out(server, None if is_everyone else chosen(server.home, named), dry_run)
    run.show(outcome, partial(_show, "disconnected"))
    return outcome.exit_code


def _ask(server: Server) -> list[Agent]:
    found = agents_found(server.home)
    try:
        return [
            each
            for each in found
            if click.confirm(f"Connect {each.title}?", default=True, err=True)
        ]
    except click.Abort:
        return []


def _show_survey(out: Output, outcome: Outcome) -> None:
    if outcome.agents:
        rows = [(each.agent.label, str(each.agent.file)) for each in outcome.agents]
        out.table(("AGENT", "CONFIG"), rows)
        out.line()
    _conclude(out, outcome)


def _show(done: str, out: Output, outcome: Outcome) -> None:
    for each in outcome.agents:
        state = _state(done, each, outcome.dry_run)
        render.agent_change(out, each.agent, state)
        for line in each.diff if outcome.dry_run else ():
            out.line("  ", Piece(line, "green" if line.startswith("+") else "red"))
        render.findings(out, each.findings, indent=2)
    if not outcome.agents:
        out.line(f"No agent has an entry of ours for {outcome.name}.")
    out.line()
    _conclude(out, outcome)


def _state(done: str, change: AgentChange, dry_run: bool) -> Piece:
    if change.has_failed:
        return Piece("not changed", "red")
    state = f"already {done}" if not change.changed else f"would be {done}" if dry_run else done
    if change.proven:
        state += ", and its tools were listed"
    return Piece(state, "green")


def _conclude(out: Output, outcome: Outcome) -> None:
    if outcome.left_out:
        text = (
            f"{', '.join(outcome.left_out)}. A profile may be a public bot, so name each with --to."
        )
        out.prose(text, Piece("Left out:", "dim"))
    render.next_step(out, outcome.next_step)
