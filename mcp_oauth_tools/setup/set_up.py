"""Sets up some homes, or undoes that."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..codes import Failure, Notice
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..home.additions import Plugin
from ..home.home import Home
from ..home.launch import can_run, if_temporary, own_program
from ..machine.agents import agents_found
from ..results import NextStep
from ..skill import install as skill
from . import entries, scheduling
from .outcome import Done, Kind, SetupOutcome, SetupPart, attempted, has_failed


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
        parts.append(attempted("skill", None, partial(_skill, folder, program, options)))
    restarts = [a.how_to_restart for a in homes if a.plugin and a.plugin.needs_restart]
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
    works: dict[Kind, Callable[[], Done]] = {}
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
    parts = [attempted(kind, home.profile, work) for kind, work in works.items()]
    return parts if options.undo else [*parts, *entries.mend(home, options.dry_run)]


def _skill(skills: Folder, program: list[str], options: SetupOptions) -> Done:
    agent = skills / skill.NAME
    if options.undo:
        was_there = skill.uninstall(agent, options.dry_run)
        return Done(agent.path, was_there, "removed" if was_there else "not installed")
    written = skill.install(agent, program=program, dry_run=options.dry_run).written
    return Done(agent.path, bool(written), "installed")


def _plugin(plugin: Plugin, program: list[str], options: SetupOptions) -> Done:
    if options.undo:
        was_there = plugin.remove(options.dry_run)
        return Done(plugin.path, was_there, "removed" if was_there else "not installed")
    return Done(plugin.path, plugin.install(program, options.dry_run), "installed and enabled")


def _next_step(
    homes: list[Home], options: SetupOptions, parts: list[SetupPart], restarts: list[str]
) -> NextStep:
    if options.dry_run and any(part.changed for part in parts):
        return NextStep("Nothing was changed. To go ahead, leave out --dry-run.")
    steps = ["Mend the problems, and run this again."] * has_failed(parts) + restarts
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
