"""The `connect` and `disconnect` commands."""

from contextlib import suppress
from functools import partial
from typing import Any

import click

from ..agents.agent import Agent
from ..agents.coding_agents import KINDS
from ..codes import Exit
from ..connect import connect as connecting
from ..connect.choice import ConnectRequest, config_for, projects_of, rivals
from ..connect.disconnect import connected_in_project
from ..connect.disconnect import disconnect as take_out
from ..connect.outcome import Outcome
from ..errors import McpOAuthError
from ..home.server import Server
from ..home.tool_filter import ToolFilter
from ..machine.agents import ALL, agents_found, chosen, words_of
from ..machine.lookup import Want, find_server
from ..machine.projects import Projects
from ..redact import printable
from . import render
from .changes import show_change, show_diff, state_of
from .common import OFFLINE, Run, has_terminal, name_argument, subcommand
from .output import Output, Piece

_AGENTS = f"hermes, hermes:PROFILE, {', '.join(kind.id for kind in KINDS)} or all"
_dry_run = click.option("--dry-run", is_flag=True, help="Show the change, and make none.")
_project = click.option("--project", is_flag=True, help="For the current folder's project alone.")


@subcommand(
    "mcp-oauth connect linear --to all",
    "mcp-oauth connect linear-work --to claude-code --project --entry linear",
    shares=[*OFFLINE, "folder", "timeout"],
)
@name_argument
@click.option("--to", "named", multiple=True, metavar="AGENT", help=f"{_AGENTS}.")
@click.option("--entry", metavar="NAME", help="The agent's entry to change or make.")
@click.option("--include-tool", multiple=True, metavar="NAME", help="Offer it only such tools.")
@click.option("--exclude-tool", multiple=True, metavar="NAME", help="Do not offer it this tool.")
@_project
@click.option("--portable", is_flag=True, help="Write no path, for a config that machines share.")
@click.option("--unshadow", is_flag=True, help="Change what would win over the entry too.")
@_dry_run
def connect(run: Run, name: str, named: tuple[str, ...], dry_run: bool, **given: Any) -> int:
    """Give agents an entry that uses NAME's login through the proxy, and prove it.

    Without --to it asks on a terminal. Elsewhere it lists the agents, and changes nothing.
    """
    server = find_server(run.context, name)
    agents = chosen(server.home, named) if named else _ask(server) if has_terminal() else []
    if not (named or agents):
        run.show(connecting.survey(server), _show_survey)
        return Exit.DONE
    by_name = chosen(server.home, [each for each in words_of(named) if each != ALL])
    requests = [
        _request(server, agent, not named or agent.id in (each.id for each in by_name), **given)
        for agent in agents
        if agent.id in (each.id for each in by_name) or agent.has_projects or not given["project"]
    ]
    requests = [_with_entry_asked(server, each) if has_terminal() else each for each in requests]
    with run.waiting("Connecting"):
        outcome = connecting.connect(server, requests, dry_run)
    run.show(outcome, partial(_show, "connected"))
    return outcome.exit_code


@subcommand("mcp-oauth disconnect linear --from codex", shares=[*OFFLINE, "folder"])
@name_argument
@click.option("--from", "named", multiple=True, metavar="AGENT", help="As for connect (every).")
@_project
@_dry_run
def disconnect(run: Run, name: str, named: tuple[str, ...], project: bool, dry_run: bool) -> int:
    """Put back the entry that connect replaced, or take ours out. The login stays."""
    server = find_server(run.context, name, Want.A_TRACE)
    agents = None if not named or ALL in words_of(named) else chosen(server.home, named)
    if project:
        agents = connected_in_project(server, agents)
    outcome = take_out(server, agents, dry_run)
    run.show(outcome, partial(_show, "disconnected"))
    return outcome.exit_code


def _request(server: Server, agent: Agent, is_named: bool, **given: Any) -> ConnectRequest:
    entry = given["entry"] and given["entry"].strip()
    if given["project"]:
        agent = projects_of(server, agent).current(entry or server.name)
    tools = ToolFilter(given["include_tool"], given["exclude_tool"])
    return ConnectRequest(agent, entry, tools, is_named, given["portable"], given["unshadow"])


def _with_entry_asked(server: Server, request: ConnectRequest) -> ConnectRequest:
    """Have the person choose, where the agent has this server under another name."""
    config, found = request.config, []
    with suppress(McpOAuthError):  # `connect` says what is wrong with that config.
        url, projects = connecting.url_of(server), projects_of(server, config)
        found = rivals(server, url, request, projects) if request.is_named else []
    if not (by_name := {each.name: each for each in reversed(found)}):
        return request
    new = config.name_for(server.name)
    question = (
        f"{found[0].title} has this server as {', '.join(by_name)}. Type the one that is for "
        f"this account, or {new} to add an entry"
    )
    choices = click.Choice([*by_name, new], case_sensitive=False)
    name = click.prompt(printable(question), type=choices, show_choices=False, err=True)
    if name in by_name and config_for(by_name[name], config) is not config:
        config = Projects(config, by_name[name].config.project).current(name)
    return request._replace(config=config, entry=name)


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
        show_change(out, each, state_of(each, done, outcome.dry_run), outcome.next_step)
        if outcome.dry_run:
            show_diff(out, each)
    if not outcome.agents:
        out.line(f"No agent has an entry of ours for {outcome.name}.")
    out.line()
    _conclude(out, outcome)


def _conclude(out: Output, outcome: Outcome) -> None:
    if outcome.left_out:
        text = (
            f"{', '.join(outcome.left_out)}. A profile may be a public bot, so name each with --to."
        )
        out.prose(text, Piece("Left out:", "dim"))
    render.next_step(out, outcome.next_step)
