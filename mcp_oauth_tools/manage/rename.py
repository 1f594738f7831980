"""Gives a server another name, and keeps its login and its agents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from .. import redact, urls
from ..agents.agent import Agent
from ..codes import Exit, Failure, Notice, Reason
from ..connect.disconnect import connected, proxied_entries, require_own_login
from ..connect.edit import name_login
from ..connect.outcome import AgentChange, attempted, what_is_left
from ..connect.proposal import require_same_user
from ..errors import Finding, McpOAuthError, NextStep
from ..files.edits import UnsafeEdit
from ..home.server import Server
from ..machine.entries import AgentEntry, kept_for
from ..machine.revocation import sharing_files
from ..machine.uses import config_at, uses_of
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
    agents = {each.place: each for each in (*connected(old), *connected(new))}
    redirects = [_Redirect(old, new, agent) for agent in agents.values()]
    had_login = old.store.token_stamp
    with old.store.connections.changing(), locked_together(old.store, new.store):
        _require_free(old.reloaded(), new.reloaded())
        _rename_entry(old, new)  # It can be refused, so it comes while nothing has changed yet.
        old.store.move_to(new.store, new.name)
        changes = [change for each in redirects for change in each.finish()]
    # The home's own agent may have the token in memory, and would refresh it under the old name.
    first = [old.home.how_to_reload] if old.home.agent_id else []
    step = what_is_left(changes, old.command("rename", new.name), first)
    if old.store.stem != new.store.stem and not any(each.has_failed for each in changes):
        old.store.forget()
    changes += list(_asking_for(new.reloaded(), changes)) if had_login else []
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


def _asking_for(new: Server, done: Sequence[AgentChange]) -> Iterator[AgentChange]:
    """Tell of each entry that names the new name already, and so gets this account unchanged."""
    message = f"This entry asks for a login named {new.name}, and so now acts as this account."
    finding = Finding.of(Notice.WILL_ACT_AS_ACCOUNT, message, "If it may not, disconnect it.")
    redirected = {(each.agent.place, each.entry) for each in done}
    for use in uses_of(new):
        is_holders = (use.id, use.entry) == (new.home.agent_id, new.name)
        is_news = not is_holders and (use.place, use.entry) not in redirected
        if (
            is_news
            and use.proxied
            and use.proxied.name
            and (config := config_at(new.home, use.place))
        ):
            yield AgentChange(config, False, [finding], entry=use.entry, passed_over=True)


def _rename_entry(old: Server, new: Server) -> None:
    try:
        old.home.rename_entry(old.name, new.name)
    except UnsafeEdit as error:
        message = f"{old.home.path / old.words.config} was left as it is. The cause: {error}."
        remedy = "Change the entry's name there yourself, and run this again."
        raise McpOAuthError(Failure.CONFIG_NOT_EDITED, message, remedy) from None


class _Redirect:
    """Points one agent's entries at the new name. They keep their own, which approvals go by."""

    def __init__(self, old: Server, new: Server, agent: Agent) -> None:
        """Find the entries while they still lead to the login."""
        self._old, self._new, self._agent = old, new, agent
        self._entries: list[AgentEntry] = []
        self._failures = attempted(agent, self._find)

    def finish(self) -> list[AgentChange]:
        works = ((each, partial(self._point, each)) for each in self._entries)
        changes = [row for each, work in works for row in attempted(each.config, work, each.name)]
        return [*self._failures, *changes]

    def _find(self) -> list[AgentChange]:
        require_same_user(self._old, self._agent)
        self._entries, left = proxied_entries(self._old, self._agent, self._new)
        message = f"Its entry asks for a login named {self._old.name}, and is a teammate's too."
        finding = Finding.of(Notice.PASSED_OVER, message, "It will offer a new login of that name.")
        named = (each for each in left if each.proxied and each.proxied.name)
        return [
            AgentChange(e.config, False, [finding], entry=e.name, passed_over=True) for e in named
        ]

    def _point(self, entry: AgentEntry) -> list[AgentChange]:
        old, new, config = self._old, self._new, entry.config.afresh()
        if not (proxied := entry.written).name:
            return []
        is_renamed = (config.id, entry.name) == (old.home.agent_id, old.name)
        name = new.name if is_renamed else entry.name
        name_login(new, AgentEntry(config, name, entry.raw), kept_for(new, entry))
        message = (
            "This entry is portable. Wherever else its file is used, it now asks for the new name."
        )
        remedy = "Rename the login there too."
        shared = (
            [Finding.of(Notice.SHARED_WITH_TEAM, message, remedy)] if proxied.is_portable else []
        )
        return [AgentChange(config, True, shared, entry=name)]
