"""Installs the skill, the plugin and keepalive's schedule in some homes, or undoes that."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from ..codes import Exit, Failure, Notice
from ..connect.choice import ConnectRequest
from ..connect.connect import connect
from ..connect.outcome import AFTER_A_DRY_RUN, RUN_AGAIN
from ..errors import Finding, McpOAuthError, NextStep
from ..files.folder import Folder
from ..home.additions import Plugin
from ..home.home import Home
from ..home.launch import can_run, if_temporary, is_gone, own_program
from ..home.server import Server
from ..machine.agents import agents_for, agents_found
from ..machine.entries import AgentEntry, every_entry
from ..skill import install as skill
from ..store.connections import agent_of
from . import scheduling
from .scheduling import PartResult

Kind = Literal["skill", "plugin", "keepalive", "alert", "entry"]


@dataclass(frozen=True)
class SetupPart:
    part: Kind
    profile: str | None  # None for a skill that other agents read.
    place: str | None
    changed: bool
    state: str
    findings: list[Finding]


@dataclass(frozen=True)
class SetupOutcome:
    dry_run: bool
    parts: list[SetupPart]
    restart_needed: bool
    findings: list[Finding]
    next_step: NextStep

    @property
    def exit_code(self) -> Exit:
        return Exit.FAILED if _has_failed(self.parts) else Exit.DONE


class SetupOptions(NamedTuple):
    deliver: str | None = None
    test_alert: bool = False
    undo: bool = False
    dry_run: bool = False


def set_up(homes: list[Home], options: SetupOptions) -> SetupOutcome:
    first = homes[0]
    program = own_program(first, first.context.environ)
    findings = [] if options.undo else if_temporary(program[0])
    for home in homes if not options.undo else ():
        _require_home(home, program)
    parts = [part for home in homes for part in _of_home(home, program, options)]
    # A profile may be a public bot, and has no say in what the user's other agents read.
    others = agents_found(first) if first.profile == "default" else []
    for folder in dict.fromkeys(each.skills for each in others if not each.is_profile):
        parts.append(_attempted("skill", None, partial(_skill, folder, program, options)))
    restarts = [home.how_to_restart for home in homes if home.plugin and home.plugin.needs_restart]
    step = _next_step(homes, options, parts, restarts)
    return SetupOutcome(options.dry_run, parts, bool(restarts), findings, step)


def _require_home(home: Home, program: list[str]) -> None:
    if home.agent_id and home.owner is None:
        remedy = f"Check --home and {home.words.home_variable}, or run {home.words.name} once."
        raise McpOAuthError(Failure.NO_HOME, f"There is no home at {home.path}.", remedy)
    if not can_run(home, program[0]):
        message = f"The owner of {home.path} cannot run {program[0]}."
        remedy = "Install mcp-oauth where that user can run it, and run setup from there."
        raise McpOAuthError(Failure.SETUP_FAILED, message, remedy)


def _of_home(home: Home, program: list[str], options: SetupOptions) -> list[SetupPart]:
    works: dict[Kind, Callable[[], PartResult]] = {}
    if not (options.undo or options.dry_run):
        home.create()
    if home.agent_id:
        works["skill"] = partial(_skill, home.skills, program, options)
    if home.plugin:
        works["plugin"] = partial(_plugin, home.plugin, program, options)
    if options.undo:
        works["keepalive"] = partial(scheduling.remove, home, options.dry_run)
    else:
        works["keepalive"] = partial(
            scheduling.add, home, program, options.deliver, options.dry_run
        )
    if options.test_alert:
        works["alert"] = partial(scheduling.test_alert, home, options.dry_run)
    parts = [_attempted(kind, home.profile, work) for kind, work in works.items()]
    return parts if options.undo else [*parts, *_mend_entries(home, options.dry_run)]


def _skill(skills: Folder, program: list[str], options: SetupOptions) -> PartResult:
    folder = skills / skill.NAME
    if options.undo:
        was_there = skill.uninstall(folder, options.dry_run)
        return PartResult(folder.path, was_there, "removed" if was_there else "not installed")
    written = skill.install(folder, program=program, dry_run=options.dry_run).written
    return PartResult(folder.path, bool(written), "installed")


def _plugin(plugin: Plugin, program: list[str], options: SetupOptions) -> PartResult:
    if options.undo:
        was_there = plugin.remove(options.dry_run)
        return PartResult(plugin.path, was_there, "removed" if was_there else "not installed")
    return PartResult(
        plugin.path, plugin.install(program, options.dry_run), "installed and enabled"
    )


def _next_step(
    homes: list[Home], options: SetupOptions, parts: list[SetupPart], restarts: list[str]
) -> NextStep:
    if options.dry_run and any(part.changed for part in parts):
        return AFTER_A_DRY_RUN
    steps = [RUN_AGAIN] if _has_failed(parts) else []
    steps += restarts
    if any(part.part == "entry" and part.changed for part in parts):
        steps.append("Restart each agent whose entry was changed.")
    if any(f.code is Notice.NOT_SCHEDULED for part in parts for f in part.findings):
        steps.append("Add the line to your crontab.")
    chats = [home for home in homes if home.plugin and home.plugin.state.enabled]
    if chats and not (options.undo or steps):
        is_running = all(home.plugin and home.plugin.state.loaded for home in chats)
        process = chats[0].words.process
        steps.append(
            "No restart is needed."
            if is_running
            else f"Start the {process}, which loads the plugin and runs the schedule."
        )
        steps.append("To add a server, send /mcp-login NAME URL in the chat.")
    return NextStep(" ".join(steps) or "Nothing to do.", needs_person=bool(restarts))


def _mend_entries(home: Home, dry_run: bool) -> list[SetupPart]:
    """Mend the entries whose paths broke when a home or our own program was moved."""
    parts: list[SetupPart] = []
    for name in home.server_names():
        with suppress(McpOAuthError):  # Its own diagnosis says what is wrong with it.
            home = home.reloaded() if parts else home
            parts += _mend(Server.of(home, name), dry_run)
    return parts


def _mend(server: Server, dry_run: bool) -> list[SetupPart]:
    """Connect again the broken agents that our record names, since that travels with the home."""
    recorded = set(map(agent_of, server.store.connections.load().agents))
    agents = [each for each in (agents_for(server.home) if recorded else ()) if each.id in recorded]
    broken = [
        ConnectRequest(entry.config, entry.name)
        for entry in every_entry(agents, server.home.context)
        if _is_broken(server, entry) and not entry.config.is_shared
    ]
    return [
        SetupPart(
            "entry",
            server.home.profile,
            str(each.agent.file),
            each.changed,
            "failed" if each.has_failed else f"connected to {server.name} here",
            each.findings,
        )
        for each in (connect(server, broken, dry_run).agents if broken else ())
    ]


def _is_broken(server: Server, entry: AgentEntry) -> bool:
    if (proxied := entry.proxied) is None or proxied.name != server.name:
        return False
    folder = proxied.place.get("--home", server.home.path)
    is_here = os.path.realpath(folder) == server.home.real_path
    return not os.path.lexists(folder) or (is_here and is_gone(server.home, proxied.program[0]))


def _attempted(kind: Kind, profile: str | None, work: Callable[[], PartResult]) -> SetupPart:
    """Do one part, with a failure as a finding, so that it costs no other."""
    try:
        done = work()
    except McpOAuthError as error:
        done = PartResult(None, False, "failed", [error.as_finding()])
    return SetupPart(
        kind,
        profile,
        str(done.place) if done.place else None,
        done.changed,
        done.state,
        [*done.findings],
    )


def _has_failed(parts: list[SetupPart]) -> bool:
    return any(finding.severity == "error" for part in parts for finding in part.findings)
