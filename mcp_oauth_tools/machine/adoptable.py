"""The remote servers that agents reach by themselves, sorted into those that can share a login."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .. import scopes, urls
from ..errors import Finding, McpOAuthError
from ..home.home import Home
from ..models import digest
from .agents import agents_for
from .entries import AgentEntry, every_entry, login_of, logins_of
from .first_login import EntryLogin, login_by
from .lookup import name_after


class RemoteServer(NamedTuple):
    """Entries that agree in name, URL, scope and app."""

    name: str
    url: str | None  # None where a variable hides it.
    entries: list[AgentEntry]
    mark: str  # A digest of what they agree in.

    def mark_of(self, entry: AgentEntry) -> str:
        return digest(self.mark, *entry.config.place, entry.name)


def remote_servers(home: Home) -> list[RemoteServer]:
    """List them. An entry of ours counts only if it is portable, and has never had a login here."""
    agents = [each for each in agents_for(home) if not each.is_profile]
    groups: dict[str, list[AgentEntry]] = defaultdict(list)
    seen = set()
    for entry in every_entry(agents, home.context):
        place = entry.config.file, entry.config.project, entry.name  # Several may read one file.
        if place not in seen and entry.url and (not entry.proxied or _awaits_login(home, entry)):
            groups[_mark(home, entry)].append(entry)
        seen.add(place)
    return [
        RemoteServer(_name_of(home, entries[0]), entries[0].plain_url, entries, mark)
        # A portable entry names its login, and so has the first claim to that name.
        for mark, entries in sorted(groups.items(), key=lambda g: not any(e.proxied for e in g[1]))
    ]


def unreadable_configs(home: Home) -> Iterator[Finding]:
    """Find the user's configs whose servers cannot be seen."""
    for agent in (each for each in agents_for(home) if not each.is_profile):
        try:
            agent.parse(agent.data)
        except McpOAuthError as error:
            yield error.as_finding()


def _awaits_login(home: Home, entry: AgentEntry) -> bool:
    if not (entry.proxied and entry.proxied.is_portable and entry.plain_url):
        return False
    if (server := login_of(home, entry)) is None:
        return not logins_of(home.context, entry.proxied)
    with suppress(McpOAuthError):
        return not (server.store.token_stamp or server.store.journal.load().logged_in_at)
    return False


def _name_of(home: Home, entry: AgentEntry) -> str:
    if (proxied := entry.proxied) is None:
        return entry.name
    server = login_of(home, entry)
    return server.name if server else proxied.name or name_after(entry.plain_url or "")


def _mark(home: Home, entry: AgentEntry) -> str:
    login, url = EntryLogin(), entry.plain_url
    with suppress(McpOAuthError):  # Its own login will say what is wrong.
        login = login_by(entry)
    scope = sorted(scopes.split(scopes.without_offline(login.options.scope)))
    # A portable entry adds its own query to that of any login.
    query = [] if entry.proxied else sorted(each[:2] for each in urls.params(url))
    place = (
        (*urls.origin(url), urls.bare(url).removeprefix(urls.root(url)).rstrip("/"))
        if url
        else entry.remote.url
    )
    return digest(
        _name_of(home, entry).lower(), repr((place, query, scope)), login.options.client_id
    )
