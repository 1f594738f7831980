"""One entry of an agent's config: the server that it leads to, and the login that it uses."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from .. import redact, urls
from ..agents.agent import Agent, Raw
from ..agents.remote import RemoteEntry
from ..errors import McpOAuthError
from ..home.by_url import Named, logins_for
from ..home.context import Context
from ..home.home import Home
from ..home.proxied import Proxied, proxied_by
from ..home.server import Server
from ..home.tool_filter import ToolFilter
from ..store.connections import Connection, Connections, agent_of
from .homes import home_at, homes_by_url
from .projects import Projects, entries_of


class AgentEntry(NamedTuple):
    """A name in one of an agent's configs, and what stands there."""

    config: Agent
    name: str
    raw: Raw  # Empty where there is none yet.

    @classmethod
    def of(cls, config: Agent, name: str) -> "AgentEntry":
        return cls(config, name, config.entries.get(name, {}))

    @property
    def proxied(self) -> Proxied | None:
        return self.config.proxied(self.raw)

    @property
    def written(self) -> Proxied:
        """Its proxy's options with no variable filled in. Another kind of entry has none."""
        return proxied_by(self.config.command_of(self.raw)) or Proxied()

    @property
    def tools(self) -> ToolFilter:
        """The filter that its own keys and its proxy's options make together."""
        return self.config.tool_filter(self.raw).both(self.written.tools)

    @property
    def remote(self) -> RemoteEntry:
        return self.config.remote(self.raw)

    @property
    def url(self) -> str | None:
        """Its server's URL, as the agent fills it in. It may hold a secret."""
        written = self.remote.url
        return written and self.config.expanded(written).strip()

    @property
    def plain_url(self) -> str | None:
        """The same, unless a variable would bring in more than a default or a base address."""
        for found in re.finditer(self.config.variable, self.remote.url or ""):
            value = self.config.environ.get(found["name"])
            if value and not (found.start() == 0 and _is_base_address(value)):
                return None
        url = self.url
        return url if url and urls.is_web_url(url) and not self.config.would_expand(url) else None

    @property
    def has_key(self) -> bool:
        """Whether it sends a credential of its own."""
        in_headers = any(map(redact.is_secret_name, self.remote.headers))
        return in_headers or bool(urls.keys_in(self.url or ""))

    @property
    def title(self) -> str:
        return self.config.place.titled(self.config.title)

    def is_at(self, url: str) -> bool:
        """Say whether it leads to this server, whatever the query."""
        return urls.same_server(self.url or "", url)


class Kept(NamedTuple):
    """Our record of one entry, and the login whose record that is."""

    server: Server
    key: str
    connection: Connection


def every_entry(agents: Sequence[Agent], context: Context) -> Iterator[AgentEntry]:
    """Give the entries of these agents, with those in each project that we can see."""
    for agent in agents:
        for config in (agent, *Projects(agent, context.working_folder).configs):
            yield from (AgentEntry(config, *pair) for pair in entries_of(config).items())


def logins_of(context: Context, proxied: Proxied) -> list[Named]:
    """List the logins that an entry's proxy arrives at. It serves one, and fails with several."""
    folder, profile = proxied.place.get("--home"), proxied.place.get("--profile")
    if proxied.is_portable or not proxied.name:
        return logins_for(homes_by_url(context, folder, profile), proxied)
    return [(home_at(context, folder, profile), proxied.name)]


def login_of(home: Home, entry: AgentEntry) -> Server | None:
    """Give the one login that an entry's proxy or header hook serves, as seen from this home."""
    if proxied := entry.proxied or entry.remote.hook:
        with suppress(McpOAuthError):
            if entry.config.id == home.agent_id and not (proxied.place or proxied.url):
                return Server.of(home, proxied.name)
            found = logins_of(home.context, proxied)
            return Server.of(*found[0]) if len(found) == 1 else None
    return None


def keepers(server: Server, entry: AgentEntry) -> list[Server]:
    """List the logins that may have a record of an entry: the one that it uses now, and this."""
    theirs = login_of(server.home, entry)
    is_same_users = theirs and theirs.home.folder.guest_of == server.home.folder.guest_of
    return [theirs, server] if theirs and is_same_users else [server]


def kept_for(server: Server, entry: AgentEntry) -> Kept | None:
    for each in keepers(server, entry):
        record = each.store.connections.load()
        if key := _key_in(record, entry):
            return Kept(each, key, record.agents[key])
    return None


def _key_in(record: Connections, entry: AgentEntry) -> str | None:
    config, proxied = entry.config, entry.proxied
    here = {
        key: each.entry
        for key, each in record.agents.items()
        if agent_of(key) == config.id
        and each.project == config.place.project
        # Dotfiles move, and so does a profile.
        and (each.file == str(config.file) or config.is_profile or not os.path.exists(each.file))
    }
    named = [key for key, name in here.items() if name == entry.name]
    # The user may have renamed the entry, and version 0.5 kept no name.
    unclaimed = [key for key, name in here.items() if proxied and name not in config.entries]
    meant = [key for key in unclaimed if proxied and proxied.agent in (None, key)]
    return next(iter([*named, *meant]), None)


def _is_base_address(value: str) -> bool:
    is_bare = urls.is_web_url(value) and urls.bare(value) == value
    return is_bare and redact.are_plain_words(value.removeprefix(urls.root(value)))
