"""The servers of one home: those in its agent's config, and the logins that the config lacks."""

from collections.abc import Sequence
from contextlib import suppress

from .. import redact, urls
from ..codes import Failure
from ..errors import McpOAuthError
from ..home.home import Home
from ..home.server import DEFAULT_TIMEOUT, Server, Trace
from ..redact import Redactor
from ..store.home_dir import HomeDir
from ..store.store import RECORD_SUFFIXES, Store, stems_with_records, stems_with_tokens
from . import known


class Roster:
    def __init__(self, agent: Home, timeout: float, trace: Trace | None) -> None:
        self.agent = agent
        self.home = agent.home
        self.timeout = timeout
        self.trace = trace

    @classmethod
    def of(cls, server: Server) -> "Roster":
        """Of the server's home, with the config as it is now."""
        return cls(server.agent.reloaded(), server.timeout, server.trace)

    @classmethod
    def beside(cls, server: Server, home: HomeDir) -> "Roster":
        """Of another home, as the server's own process sees it."""
        return cls(known.holder(server.agent.given_environ, home.path, None), server.timeout, None)

    def server(self, name: str) -> Server:
        return Server.named(name, self.agent, self.timeout, self.trace)

    def knows(self, name: str) -> bool:
        if name in self.agent.names:
            return True
        store = self.server(name).store
        files = self.home.tokens.status(store.file_name("tokens")) or store.is_mid_write
        return bool(files or store.has_records or store.pending.load().links)

    def leaves_to(self, other: "Roster", name: str) -> bool:
        """Whether it lacks the name, or has only an entry that borrows the other's login."""
        if not self.knows(name):
            return True
        way = (server := self.server(name)).borrowed
        is_theirs = way and (way.keeper.real_path, way.name) == (other.home.real_path, name)
        return bool(is_theirs) and not server.store.token_stamp

    def known_server(self, name: str) -> Server:
        if not self.knows(name):
            raise unknown_server(name, [self])
        return self.server(name)

    def names(self) -> list[str]:
        """Those of the config in its order, then the others."""
        return [*self.agent.names, *self.unlisted()]

    def names_at(self, typed_url: str) -> list[str]:
        """Those of the server at this URL."""
        url, found = urls.as_typed(typed_url), []
        for name in self.names():
            with suppress(McpOAuthError):
                server = self.server(name)
                own = (server.entry and server.entry.url) or server.store.load().url
                found += [name] if own and urls.same_endpoint(own, url) else []
        return found

    def leftovers(self) -> list[Server]:
        with suppress(McpOAuthError):  # Each server's own check says why the folder is unreadable.
            return [server for server in map(self.server, self.unlisted()) if server.is_leftover]
        return []

    def stores_with(self, suffix: str) -> list[Store]:
        """Those that have such a record. Another user's profile has none that we can see."""
        try:
            return [Store(self.home, stem) for stem in stems_with_records(self.home, suffix)]
        except McpOAuthError:
            return []

    def unlisted(self) -> list[str]:
        stems = {*stems_with_tokens(self.home), *stems_with_records(self.home, *RECORD_SUFFIXES)}
        return list(map(self._name_of, sorted(stems - self.agent.names_by_stem.keys())))

    def _name_of(self, stem: str) -> str:
        try:
            binding = Store(self.home, stem).binding()
        except McpOAuthError:
            return stem  # Its own check will say what is wrong with it.
        return binding.plan.name if binding else stem


def unknown_server(name: str, rosters: Sequence[Roster]) -> McpOAuthError:
    from difflib import get_close_matches

    if broken := next(filter(None, (each.agent.config_error for each in rosters)), None):
        return broken
    agent = rosters[0].agent
    message = f"There is no server named {Redactor().quote(name)} in {agent.home.path}."
    for other in agent.profiles():
        with suppress(McpOAuthError):
            if Roster(other, DEFAULT_TIMEOUT, None).knows(name):
                hint = f"The profile {other.home.profile} has one."
                return McpOAuthError(
                    Failure.UNKNOWN_SERVER, message, hint, other.home.command("status", name)
                )
    hint = "See which servers there are, or log in with a name and a URL."
    by_lower = {each.lower(): each for roster in rosters for each in roster.names()}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        hint = f"Did you mean {redact.printable(by_lower[nearest[0]])}?"
    return McpOAuthError(Failure.UNKNOWN_SERVER, message, hint, agent.home.command("status"))
