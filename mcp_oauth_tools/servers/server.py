"""The servers of one home, and where each one's credentials may go."""

import difflib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from .. import redact, urls
from ..agents.hermes.config import Config
from ..agents.hermes.entry import Entry, variables
from ..agents.hermes.homes import Home, every_profile, neighbours
from ..codes import Failure, Reason
from ..errors import McpOAuthError
from ..redact import Redactor
from ..store import copies
from ..store.copies import Copies, Holding
from ..store.login import Login
from ..store.store import RECORD_SUFFIXES, Store, stem_of, stems_in

DEFAULT_TIMEOUT = 15.0
_LOCK_PATIENCE_IN_TIMEOUTS = 4  # By default 60 s, as long as Hermes waits.


@dataclass(frozen=True)
class Gateway:
    home: Home
    timeout: float = DEFAULT_TIMEOUT
    trace: Callable[[str], None] | None = None

    @cached_property
    def config(self) -> Config:
        return Config.load(self.home)

    @cached_property
    def neighbours(self) -> list[Home]:
        return neighbours(self.home)

    def reloaded(self) -> "Gateway":
        return replace(self)

    def server(self, name: str, redactor: Redactor | None = None) -> "Server":
        if not name.strip() or not name.isprintable() or "://" in name:
            raise McpOAuthError(
                Failure.INVALID_NAME,
                "A server's name is a short word, such as linear. It is not its URL.",
                "Give the name first, and then the URL.",
            )
        entry = self.config.entries.get(name)
        redactor = redactor or Redactor()
        redactor.add(*(entry.secrets if entry else ()))
        store = Store(self.home, name, self.timeout * _LOCK_PATIENCE_IN_TIMEOUTS, redactor)
        return Server(self, name, entry, store, redactor)

    def knows(self, name: str) -> bool:
        if name in self.config.entries:
            return True
        store = self.server(name).store
        files = self.home.tokens.status(store.file_name("tokens")) or store.is_mid_write
        return bool(files or store.has_records or store.pending.load().links)

    def known_server(self, name: str) -> "Server":
        if not self.knows(name):
            raise unknown_server(name, [self])
        return self.server(name)

    def names(self) -> list[str]:
        """Those of config.yaml in its order, then logins that it lacks."""
        return [*self.config.entries, *self._unlisted()]

    def leftovers(self) -> list["Server"]:
        with suppress(McpOAuthError):  # Each server's own check says why the folder is unreadable.
            return [server for server in map(self.server, self._unlisted()) if server.is_leftover]
        return []

    def stores_with(self, suffix: str) -> list[Store]:
        """Those that have such a record. Another user's profile has none that we can see."""
        try:
            return [Store(self.home, stem) for stem in stems_in(self.home.state, suffix)]
        except McpOAuthError:
            return []

    @cached_property
    def names_by_stem(self) -> dict[str, list[str]]:
        by_stem: dict[str, list[str]] = {}
        for name in self.config.entries:
            by_stem.setdefault(stem_of(name), []).append(name)
        return by_stem

    def _unlisted(self) -> list[str]:
        stems = {*stems_in(self.home.tokens, ".json"), *stems_in(self.home.state, *RECORD_SUFFIXES)}
        return list(map(self._name_of, sorted(stems - self.names_by_stem.keys())))

    def _name_of(self, stem: str) -> str:
        try:
            binding = Store(self.home, stem).binding()
        except McpOAuthError:
            return stem  # Its own check will say what is wrong with it.
        return binding.plan.name if binding else stem


@dataclass(frozen=True)
class Server:
    gateway: Gateway
    name: str
    entry: Entry | None
    store: Store
    redactor: Redactor

    @property
    def home(self) -> Home:
        return self.gateway.home

    @property
    def prefers_sse(self) -> bool:
        return self.entry is not None and self.entry.uses_sse

    @property
    def is_leftover(self) -> bool:
        """`hermes mcp remove` deletes the entry and Hermes' files, and leaves ours."""
        if self.entry or self.gateway.config.error or self.store.token_stamp:
            return False
        return self.store.has_records and not self.store.is_mid_write

    def command(self, verb: str, *more: str) -> str:
        return self.home.command(verb, self.name, *more)

    def reloaded(self) -> "Server":
        return self.gateway.reloaded().server(self.name, self.redactor.including())

    def holding(self) -> Holding:
        return Holding(self.store, self.store.load(), self.store.journal.load().lineage)

    def copies(self, holding: Holding | None = None) -> Copies:
        return copies.find(holding or self.holding(), self.gateway.neighbours)

    def uses_key(self, login: Login) -> bool:
        return self.entry is not None and self.entry.uses_key(login.tokens is not None)

    def kept_elsewhere(self, verb: str) -> McpOAuthError | None:
        """The error for an entry that only borrows a login, with the command for its keeper."""
        if not (self.entry and self.entry.proxied) or self.store.binding():
            return None
        name, place = self.entry.proxied
        folder = os.path.realpath(place.get("--home", self.home.path))
        is_here = folder == os.path.realpath(self.home.path) and "--profile" not in place
        if is_here and name == self.name:
            return None
        keeper = Home(Path(folder), tuple(word for pair in place.items() for word in pair))
        return McpOAuthError(
            Failure.LOGIN_ELSEWHERE,
            f"{self.name} is a proxy for a login that is kept under another name or profile.",
            "Run the command on that login.",
            redact.printable(keeper.command(verb, name)),
        )

    def configured_url(self) -> str | None:
        url = self.entry.url if self.entry else None
        self.require_set(url)
        return url and urls.require_secure(url, f"url of {self.name} in config.yaml", self.redactor)

    def require_set(self, *values: str | None) -> None:
        if unset := [name for value in values for name in variables(value)]:
            raise McpOAuthError(
                Reason.VARIABLE_UNSET,
                f"config.yaml refers to {redact.printable(', '.join(unset))}, which is unset.",
                f"Set it in {self.home.path / '.env'}.",
            )

    def destination(self, login: Login) -> str:
        """The server's URL, provided that the stored token was issued for it."""
        configured, issued_for, resource = self.configured_url(), login.url, login.resource
        if configured is None and issued_for is None:
            raise self.gateway.config.error or McpOAuthError(
                Reason.URL_UNKNOWN,
                f"Neither config.yaml nor the stored login has a URL for {self.name}.",
                "Add its url to config.yaml, or log in with one. diagnose also takes --mcp-url.",
            )
        if configured and issued_for and login.tokens and not self.uses_key(login):
            covered = urls.same_server(issued_for, configured) or urls.covers(
                resource or "", configured
            )
            # A hand-made file's `resource` is an identifier, which need not be the exact address.
            if not (covered or (login.plan is None and urls.same_origin(issued_for, configured))):
                raise McpOAuthError(
                    Reason.URL_CHANGED,
                    f"The token was issued for {self.redactor.url(issued_for)}, but "
                    "config.yaml has "
                    f"{self.redactor.url(configured)}. It was not sent there.",
                    "Put the old URL back, or log in at the new one.",
                )
        return configured or urls.require_secure(issued_for or "", "login's URL", self.redactor)

    def require_own_files(self, login: Login, writing: bool = False) -> None:
        """Two names can map to one file, and nothing in Hermes' files says whose they are."""
        owner = login.binding and login.binding.plan.name
        sharers = self.gateway.names_by_stem.get(self.store.stem, [])
        others = [
            name for name in sharers if name != self.name and self.gateway.config.entries[name].url
        ]
        if owner and owner != self.name and login.tokens:
            others.append(owner)
        if others and (writing or owner != self.name):
            raise McpOAuthError(
                Reason.NAME_COLLISION,
                f"{self.name} and {redact.printable(others[0])} would share the file "
                f"{self.store.file_name('tokens')}.",
                "Give one of them a name that differs in more than punctuation.",
            )


def unknown_server(name: str, gateways: list[Gateway]) -> McpOAuthError:
    if broken := next((each.config.error for each in gateways if each.config.error), None):
        return broken
    home = gateways[0].home
    message = f"There is no server named {Redactor().quote(name)} in {home.path}."
    for other in every_profile(home.path if "--home" in home.flags else None):
        with suppress(McpOAuthError):
            if Gateway(other).knows(name):
                hint = f"The profile {other.profile} has one."
                return McpOAuthError(
                    Failure.UNKNOWN_SERVER, message, hint, other.command("status", name)
                )
    hint = "See which servers there are, or log in with a name and a URL."
    by_lower = {each.lower(): each for gateway in gateways for each in gateway.names()}
    if nearest := difflib.get_close_matches(name.lower(), by_lower, n=1):
        hint = f"Did you mean {redact.printable(by_lower[nearest[0]])}?"
    return McpOAuthError(Failure.UNKNOWN_SERVER, message, hint, home.command("status"))
