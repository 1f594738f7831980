"""One server of a home: how it signs in, and where its credentials may go."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from .. import environment, redact, scopes, urls
from ..codes import Failure, Reason
from ..errors import McpOAuthError
from ..redact import Redactor, is_secret_name, may_be_secret, printable
from ..store import copies
from ..store.connections import Connections
from ..store.copies import Copies, Holding
from ..store.home_dir import HomeDir
from ..store.login import Login
from ..store.store import Store
from .by_url import logins_for
from .context import NO_HEADERS, OwnHeaders, Trace
from .entry import Entry, WrittenEntry, contested_header
from .home import Home, Wording
from .proxied import Proxied

_LOCK_PATIENCE_IN_TIMEOUTS = 4  # By default 60 s, as long as Hermes waits.


class OAuth:
    """Signing in by a login that this home holds, or would hold."""


class Key(NamedTuple):
    """Signing in with a credential among the entry's headers."""

    entry: Entry


class Nothing(NamedTuple):
    """No signing in: the entry has a URL and no credential, so the server may be open to all."""

    entry: Entry


class Borrowed(NamedTuple):
    """Signing in through our proxy, on a login kept under another name or in another home."""

    name: str
    holder: HomeDir


SignIn = OAuth | Key | Nothing | Borrowed


class Server(NamedTuple):
    """A name in a home, with its entry as the config had it then, and the way to its files."""

    name: str
    home: Home
    entry: Entry | None
    store: Store
    redactor: Redactor

    @classmethod
    def of(cls, home: Home, name: str, redactor: Redactor | None = None) -> "Server":
        if not name.strip() or not name.isprintable() or "://" in name:
            raise McpOAuthError(
                Failure.INVALID_NAME,
                "A server's name is a short word, such as linear. It is not its URL.",
                "Give the name first, and then the URL.",
            )
        entry = home.entry(name)
        redactor = (redactor or Redactor()).including(*(entry.secrets if entry else ()))
        patience = home.context.timeout * _LOCK_PATIENCE_IN_TIMEOUTS
        store = Store(home, name, patience, redactor, home.objection)
        server, own = cls(name, home, entry, store, redactor), home.context.own
        return server if own == NO_HEADERS else server.seen_by(own, store.connections.load())

    def reloaded(self, own: OwnHeaders = NO_HEADERS) -> "Server":
        """Give the same server with the config as it is now, and with a client's `own` headers."""
        context = self.home.context
        context = context.afresh(own=context.own if own == NO_HEADERS else own)
        return self.of(replace(self.home, context=context), self.name, self.redactor)

    def seen_by(self, own: OwnHeaders, record: Connections) -> "Server":
        """Give it with a client's headers on top, and what `connect` has kept for that client."""
        kept = None if own.agent == self.home.agent_id else record.agents.get(own.agent or "")
        if not (kept or own.given):
            return self
        environ = environment.completed(self.home.context.environ, kept.variables if kept else {})
        theirs = WrittenEntry(kept.settings if kept else {}, environ).read()
        self.redactor.add(*theirs.secrets, *(v for n, v in own.given if may_be_secret(n, v)))
        entry = (self.entry or Entry(uses_oauth=True)).under(theirs, dict(own.given))
        return self._replace(entry=entry)

    def public_url(self, url: str) -> str | None:
        """Give its URL less any secret parameter, for a config. None if the rest has a secret."""
        bare, mask = urls.bare(url), self.redactor.mask
        plain = (p for p in urls.params(url) if not p.may_be_secret and mask(p.text) == p.text)
        return urls.with_params(bare, plain) if mask(bare) == bare else None

    @property
    def timeout(self) -> float:
        return self.home.context.timeout

    @property
    def trace(self) -> Trace | None:
        return self.home.context.trace

    @property
    def is_known(self) -> bool:
        """Whether its home has an entry, a login or a link for it."""
        store = self.store
        if self.name in self.home.names or store.token_stamp or store.is_mid_write:
            return True
        return store.has_records or bool(store.pending.load().links)

    @property
    def words(self) -> Wording:
        return self.home.words

    @property
    def entry_url(self) -> str | None:
        """The URL in its entry, unchecked. `configured_url` gives it checked."""
        return self.entry.url if self.entry else None

    def known_url(self) -> str | None:
        """Give the URL in its entry, or else that of its stored login. Neither is checked."""
        return self.entry_url or self.store.load().url

    @property
    def prefers_sse(self) -> bool:
        return self.entry is not None and self.entry.uses_sse

    @property
    def has_limits(self) -> bool:
        """Whether its home's entry has headers or a query, which may limit what a call can do."""
        written = self.home.written(self.name)
        return bool(written.get("headers")) or "?" in str(written.get("url"))

    @property
    def is_leftover(self) -> bool:
        """Whether only our files are left, as an agent removes just the entry and token files."""
        if self.entry or self.home.config_error or self.store.token_stamp:
            return False
        return self.store.has_records and not self.store.is_mid_write

    def command(self, verb: str, *more: str) -> str:
        return self.home.command(verb, self.name, *more)

    def is_same(self, other: "Server") -> bool:
        return (self.home.real_path, self.name) == (other.home.real_path, other.name)

    def with_remembered_environment(self) -> "Server":
        """Give it as a proxy sees it, to which its agent may have passed few variables."""
        context = self.home.context
        environ = environment.completed(context.environ, self.store.connections.load().environ)
        if environ == context.environ:
            return self
        return self.of(replace(self.home, context=context.afresh(environ=environ)), self.name)

    def remember_environment(self, only_adding: bool = False) -> None:
        """Record our variables, so that the proxy gets through wherever this process does."""
        home, wanted = self.home, self.home.variables_for(self.name)
        unkept = {name for name in wanted if home.supplies(name) or home.may_be_from_vault(name)}
        names = [name for name in wanted if name not in unkept]
        live = environment.to_remember(home.context.environ, names)

        def change(record: Connections) -> Connections:
            record = record.but(entry_has_limits=self.has_limits)
            if only_adding:
                earlier = {name: v for name, v in record.environ.items() if name not in unkept}
                return record.but(environ=environment.completed(earlier, live))
            kept = {name: value for name, value in record.environ.items() if name in names}
            return record.but(environ=kept | live)

        self.store.connections.update(change)

    def holding(self) -> Holding:
        return Holding.of(self.store)

    def copies(self, holding: Holding | None = None) -> Copies:
        return copies.find(holding or self.holding(), self.home.neighbours)

    def sign_in(self, login: Login) -> SignIn:
        return sign_in_of(self.home, self.name, self.entry, login)

    def uses_key(self, login: Login) -> bool:
        return isinstance(self.sign_in(login), Key)

    @property
    def borrowed(self) -> Borrowed | None:
        """The login that its entry's proxy serves, if that is another. It may have its own too."""
        way = self.sign_in(Login())
        return way if isinstance(way, Borrowed) else None

    def kept_elsewhere(self, verb: str) -> McpOAuthError | None:
        """Give the error for a name with only a borrowed login, and the command for its holder."""
        way = None if self.store.binding() else self.borrowed
        return login_elsewhere(self.name, way, verb) if way else None

    def allows_http(self, url: str) -> bool:
        return self.store.journal.load().allows_http(self.store.load(), url)

    def allow_http(self, url: str) -> None:
        self.store.journal.update(lambda past: past.but(plain_http_at=urls.root(url)))

    def require_secure(self, url: str) -> str:
        return urls.require_secure(url, "server URL", self.redactor, lambda: self.allows_http(url))

    def configured_url(self) -> str | None:
        url = self.entry_url
        self.home.require_set(url)
        return url and urls.require_web_url(url, f"url of {self.name} in {self.words.config}")

    def destination(self, login: Login) -> str:
        """Give the server's URL, provided that the stored token was issued for it."""
        configured, issued_for, resource = self.configured_url(), login.url, login.resource
        config = self.words.config
        if configured is None and issued_for is None:
            raise self.home.config_error or McpOAuthError(
                Reason.URL_UNKNOWN,
                f"Neither {config} nor the stored login has a URL for {self.name}.",
                f"Add its url to {config}, or log in with one. diagnose also takes --mcp-url.",
            )
        if configured and issued_for and login.tokens and not self.uses_key(login):
            covered = urls.same_server(issued_for, configured) or urls.covers(
                resource or "", configured
            )
            # A hand-made file's `resource` is an identifier, which need not be the exact address.
            if not (covered or (login.plan is None and urls.same_origin(issued_for, configured))):
                raise McpOAuthError(
                    Reason.URL_CHANGED,
                    f"The token was issued for {self.redactor.url(issued_for)}, but {config} has "
                    f"{self.redactor.url(configured)}. It was not sent there.",
                    "Put the old URL back, or log in at the new one.",
                )
        return self.require_secure(configured or issued_for or "")

    def require_plain_name(self) -> None:
        """Raise if agents would fill secrets into this new name, in a proxy's command line."""
        if re.search(r"[${}]", self.name):
            message = "A server's name cannot have a dollar sign or a brace in it."
            raise McpOAuthError(Failure.INVALID_NAME, message, "Choose a plain word.")

    def require_own_files(self, login: Login, writing: bool = False) -> None:
        """Raise if another name maps to its token files, in which nothing says whose they are."""
        owner = login.binding and login.binding.plan.name
        sharers = self.home.names_by_stem.get(self.store.stem, [])
        others = [
            name for name in sharers if name != self.name and (self.home.entry(name) or Entry()).url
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


def sign_in_of(home: Home, name: str, entry: Entry | None, login: Login) -> SignIn:
    if entry is None:
        return OAuth()
    if entry.proxied and not login.binding and (borrowed := _borrowed(home, name, entry.proxied)):
        return borrowed
    if entry.uses_oauth:
        return OAuth()
    if login.tokens:  # Only Authorization itself outranks a stored login.
        return Key(entry) if entry.has_authorization else OAuth()
    if any(map(is_secret_name, entry.headers)):
        return Key(entry)
    return Nothing(entry) if entry.url else OAuth()


def mismatch(server: Server, login: Login, url: str, proxied: Proxied) -> str | None:
    """Say how an entry asks for what the login at this URL cannot keep to."""
    holders = server.entry.headers if server.entry else {}
    if header := contested_header(proxied.headers, holders):
        return f"gives the header {printable(header)} another value than {server.words.config} does"
    public = server.public_url(url) or urls.bare(url)
    differs = urls.contested(urls.params(proxied.url), urls.params(url))
    if proxied.url and (differs or not urls.extends(proxied.url, public)):
        return f"has a URL that does more than add to the query of the login {server.name}"
    if scope := exceeded_scope(server, login, proxied):
        shown = scopes.shown(scope, server.redactor)
        return f'is limited to the scope "{shown}", and the login {server.name} may do more'
    return None


def exceeded_scope(server: Server, login: Login, proxied: Proxied) -> str | None:
    """Give the scope that an entry is limited to, if the login may do more."""
    scope = proxied.login.get("scope")
    is_wider = scope and (server.uses_key(login) or (login.tokens and not login.is_within(scope)))
    return scope if is_wider else None


def login_elsewhere(name: str, way: Borrowed, verb: str, *more: str) -> McpOAuthError:
    return McpOAuthError(
        Failure.LOGIN_ELSEWHERE,
        f"{name} is a proxy for a login that is kept under another name or profile.",
        "Run the command on that login.",
        printable(way.holder.command(verb, way.name, *more)),
    )


def knows(home: Home, name: str) -> bool:
    return name in home.names or Server.of(home, name).is_known


def leftovers_in(home: Home) -> list[Server]:
    """List the servers that the home's agent has removed, and of which we still hold records."""
    with suppress(McpOAuthError):  # Each server's own check says why the folder is unreadable.
        servers = [Server.of(home, name) for name in home.unlisted()]
        return [server for server in servers if server.is_leftover]
    return []


def _borrowed(home: Home, name: str, proxied: Proxied) -> Borrowed | None:
    if proxied.is_portable:
        found = logins_for(home.usual_homes(), proxied)
        if not found and home.profile != "default":  # Its proxy would not look here.
            found = [(home.usual_homes()[0], proxied.name or name)]
        others = (Borrowed(n, h) for h, n in found if (h.real_path, n) != (home.real_path, name))
        return next(others, None)
    folder = os.path.realpath(proxied.place.get("--home", home.path))
    login = proxied.name or name
    if folder == home.real_path and "--profile" not in proxied.place and login == name:
        return None
    flags = tuple(word for pair in proxied.place.items() for word in pair)
    return Borrowed(login, HomeDir(Path(folder), flags))
