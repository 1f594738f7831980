"""What there is to know about an entry that `connect` is about to write."""

import os
from collections.abc import Iterator

from ..agents.agent import Agent
from ..codes import Notice
from ..errors import Finding
from ..files.user_files import is_on_path
from ..home.entry import without_headers
from ..home.launch import if_temporary
from ..home.server import Server
from ..machine.entries import AgentEntry
from ..machine.projects import Planned, Projects
from ..redact import printable
from ..store.home_dir import HomeDir
from ..store.store import Store
from .choice import is_for
from .holder import is_holders_entry
from .proposal import Proposal, from_holders_vault


def cautions(server: Server, url: str, proposal: Proposal) -> list[Finding]:
    entry = proposal.entry
    found = [*_of_neighbours(url, entry), *_of_program(proposal), *_of_team(proposal)]
    if not is_holders_entry(server, entry):
        found += [*_of_limits(server, proposal), *_of_own_login(server, entry)]
    return found


def of_wider_entries(
    server: Server, proposal: Proposal, projects: Projects, planned: Planned
) -> Iterator[Finding]:
    """Find the projects' entries that have this login in place of ours, and lack its limits."""
    config, name, ours = proposal.entry.config, proposal.entry.name, proposal.proxied
    tools = config.tool_filter(proposal.after).both(ours.tools)
    for each in (each for each in projects.over(config, name) if each.place not in planned):
        theirs = AgentEntry.of(each, name)
        lacks_tools = tools.beyond(theirs.tools).options
        lacks_headers = without_headers(ours.headers, theirs.written.headers)
        if (lacks_tools or lacks_headers) and is_for(server, theirs):
            message = f"In {each.project}, {each.file} gives it this login with fewer limits."
            remedy = "Add those that should hold there too."
            yield Finding.of(Notice.FILTER_NOT_CARRIED, printable(message), remedy)


def copy_in(server: Server, agent: Agent) -> HomeDir | None:
    """Give the agent's home, if that has a copy of this login."""
    if not agent.is_profile or (copies := server.copies()).holder:
        return None
    folder = os.path.realpath(agent.file.parent)
    return next((home for home in copies.others if home.real_path == folder), None)


def _of_limits(server: Server, proposal: Proposal) -> Iterator[Finding]:
    agent = proposal.entry.config
    if proposal.carried.had_key:
        message = f"{agent.title} sent a credential of its own. It now uses this login instead."
        yield Finding.of(Notice.KEY_SET_ASIDE, message, "`disconnect` puts it back.")
    if names := ", ".join(from_holders_vault(server)):
        message = printable(f"The entry needs {names}, which is from a vault, and not stored.")
        remedy = f"Start {agent.title} with that set. No call is sent without a header."
        yield Finding.of(Notice.VARIABLE_UNSET, message, remedy, severity="warning")
    if agent.hides_senders:
        message = (
            f"{agent.title} does not say who is talking. When the login dies, anyone in its chats "
            "can log in again, as any account unless the provider shows whose it is."
        )
        yield Finding.of(Notice.NO_SENDER_CHECK, message, "Let only people whom you trust use it.")
    if proposal.connection.is_from_elsewhere and not proposal.earlier:
        message = (
            f"The entry of {agent.title} was made elsewhere. If a record there has headers for "
            "it, such as one that makes it read-only, it has none of them here."
        )
        remedy = "To have them, give it a direct entry with those headers, and connect again."
        yield Finding.of(Notice.FILTER_NOT_CARRIED, message, remedy)
    trust = server.home.written(server.name).get("trust")
    if trust == "untrusted" and proposal.after.get("trust") != trust:
        message = (
            f"{server.words.name} asks before this server's tools write. {agent.title} may not."
        )
        yield Finding.of(Notice.FILTER_NOT_CARRIED, message, "Check its own approval settings.")


def _of_program(proposal: Proposal) -> Iterator[Finding]:
    program, agent = proposal.proxied.program[0], proposal.entry.config
    yield from if_temporary(program)
    if not is_on_path(program, agent.environ):
        message = printable(f"The entry starts {program}, which is not on the PATH here.")
        yield Finding.of(Notice.ENTRY_BROKEN, message, f"Put it on the PATH of {agent.title}.")


def _of_team(proposal: Proposal) -> Iterator[Finding]:
    entry, config = proposal.entry, proposal.entry.config
    is_in_dotfiles = any(map(os.path.islink, (config.file, config.file.parent)))
    if is_in_dotfiles and not (entry.proxied or proposal.proxied.is_portable or config.is_profile):
        message = f"{config.file} is reached by a symlink, and the entry has this machine's paths."
        remedy = "If other machines share that file, connect again with --portable."
        yield Finding.of(Notice.SHARED_WITH_TEAM, printable(message), remedy, severity="info")
    if config.is_shared and not entry.proxied:
        message = (
            f"Teammates get {config.file} too. Each then needs mcp-oauth on the PATH, has these "
            "limits, and logs in with their own account at first use."
        )
        if not config.can_start({"command": "", **config.reaching("", is_sse=False)}):
            message += (
                f" For one whose own config has a direct entry {entry.name}, {config.title} does "
                "not start there until they connect that too."
            )
        remedy = "Tell them before you commit it."
        yield Finding.of(Notice.SHARED_WITH_TEAM, printable(message), remedy)
    if config.is_shared and config.project and not config.reads(config.project):
        message = f"{config.title} reads this file only once you have trusted the project."
        yield Finding.of(Notice.DISABLED, message, "Say yes when it asks.", severity="warning")


def _of_own_login(server: Server, entry: AgentEntry) -> Iterator[Finding]:
    agent, home = entry.config, HomeDir.given_as(entry.config.file.parent)
    own_file = server.store.token_stamp  # Which the profile may reach by a symlink.
    if copy_in(server, agent):
        message = f"{agent.title} had a copy of this login. Connecting it deletes that copy."
        yield Finding.of(Notice.COPY_RETIRED, message, "Nothing is revoked.", severity="info")
    elif agent.is_profile and Store(home, entry.name).token_stamp not in (None, own_file):
        message = f"{agent.title} has a login of its own for {entry.name}, which it no longer uses."
        logout = home.command("logout", entry.name)
        yield Finding.of(Notice.LEFTOVERS, printable(message), "Log that one out.", logout, True)


def _of_neighbours(url: str, entry: AgentEntry) -> Iterator[Finding]:
    config, name = entry.config, entry.name
    for other in (AgentEntry(config, *pair) for pair in config.entries.items()):
        if not entry.raw and other.is_at(url) and not other.proxied:
            message = (
                f"{config.title} has {other.name} here too, whose limits do not hold for {name}."
            )
            remedy = printable(f"Give {name} the same, or disconnect it.")
            yield Finding.of(Notice.FILTER_NOT_CARRIED, printable(message), remedy)
    if config.is_switched_off(entry.raw):
        message = f"The entry is switched off in {config.file}, and stays so."
        yield Finding.of(Notice.DISABLED, message, "Switch it on there.", severity="warning")
    if twin := config.twin_of(name):
        message = f"{config.file} has {'.'.join(twin)} too, which an earlier {config.title} uses."
        yield Finding.of(Notice.ENTRY_SHADOWED, printable(message), "Take that one out.")
