"""Gives a server another name, and keeps its login and its agents."""

from dataclasses import dataclass
from functools import partial

from .. import redact, urls
from ..agents.agent import Agent, Raw
from ..codes import Exit, Failure, Reason
from ..connect.connect import AgentChange, attempted, what_is_left
from ..connect.disconnect import connected, require_own_login, require_same_file
from ..connect.proposal import require_same_user
from ..connect.text import with_keys
from ..errors import McpOAuthError, NextStep
from ..files.edits import UnsafeEdit
from ..home.proxied import renamed_in
from ..home.server import Server
from ..machine.revocation import sharing_files
from ..machine.uses import proxied_entries
from ..store.store import locked_together


@dataclass(frozen=True)
class Renamed:
    name: str
    profile: str
    agents: list[AgentChange]
    next_step: NextStep

    @property
    def exit_code(self) -> Exit:
        return Exit.FAILED if any(each.has_failed for each in self.agents) else Exit.DONE


def rename(old: Server, new: Server) -> Renamed:
    """Rename a server, skipping each step that an earlier run or an edit of the user's has done."""
    if error := old.home.config_error:
        raise error
    require_own_login(old)
    if new.entry is None:
        new.require_plain_name()
        new.home.require_unreserved(new.name)
    _require_free(old, new)
    agents = connected(old)
    with old.store.connections.changing(), locked_together(old.store, new.store):
        _require_free(old.reloaded(), new.reloaded())
        _rename_entry(old, new)  # It can be refused, so it comes while nothing has changed yet.
        old.store.move_to(new.store, new.name)
        changes = [attempted(agent, partial(_redirect, old, new, agent)) for agent in agents]
    # The home's own agent may have the token in memory, and would refresh it under the old name.
    first = [old.home.how_to_reload] if old.home.agent_id else []
    step = what_is_left(changes, old.command("rename", new.name), first)
    if old.store.stem != new.store.stem and not any(each.has_failed for each in changes):
        old.store.forget()
    return Renamed(new.name, new.home.profile, changes, step)


def _require_free(old: Server, new: Server) -> None:
    login, theirs = old.store.load(), new.store.load()
    old.require_own_files(login)
    url = login.url or old.entry_url
    their_url = new.entry_url or theirs.url
    is_own_file = old.store.stem == new.store.stem
    has_login = not is_own_file and (theirs.spare or new.store.token_stamp)
    sharers = {*new.home.names_by_stem.get(new.store.stem, ())} - {old.name, new.name}
    if (
        (old.entry and new.entry)
        or (has_login and old.store.token_stamp)
        or sharers
        or (url and their_url and not urls.same_server(url, their_url))
        or (new.entry and not (new.entry.url or new.entry.proxied))
    ):
        message = f"The name {new.name} is taken."
        raise McpOAuthError(Failure.NAME_TAKEN, message, "Choose another, or remove that server.")
    if sharer := next(iter(sharing_files(old)), None):
        raise McpOAuthError(
            Failure.LOGIN_ELSEWHERE,
            redact.printable(
                f"{sharer.home.path} has a symlink to the token file, and would lose it."
            ),
            "Have one profile use the other's login through `connect`, and take the symlink away.",
        )
    if copy := next(iter(old.copies().others), None):
        raise McpOAuthError(
            Reason.LOGIN_COPIED,
            redact.printable(f"{copy.path} has this login too, and a new name would hide that."),
            "See to the copy first, as the diagnosis says.",
            old.command("diagnose"),
        )


def _rename_entry(old: Server, new: Server) -> None:
    try:
        old.home.rename_entry(old.name, new.name)
    except UnsafeEdit as error:
        message = f"{old.home.path / old.words.config} was left as it is. The cause: {error}."
        remedy = "Change the entry's name there yourself, and run this again."
        raise McpOAuthError(Failure.CONFIG_NOT_EDITED, message, remedy) from None


def _redirect(old: Server, new: Server, agent: Agent) -> AgentChange:
    """Point an agent's entries at the new name."""
    # Another agent's entry keeps its own name, to which its approvals are tied.
    require_same_user(old, agent)
    require_same_file(old, agent)
    record = new.store.connections

    def change(name: str, keys: Raw, data: bytes) -> bytes:
        edited, connection = with_keys(agent, name, keys, record.load().agents.get(agent.id), data)
        record.put(agent.id, connection)
        return edited

    entries = agent.entries
    for name in proxied_entries(old, agent):
        keys = agent.starting(renamed_in(agent.command_of(entries[name]), new.name))
        is_renamed = agent.id == old.home.agent_id and name == old.name
        agent.require_editable(name)
        agent.rewrite(partial(change, new.name if is_renamed else name, keys))
    return AgentChange(agent, True)
