"""A home: a folder of logins, with the config that names their servers."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from .. import redact
from ..codes import Notice, Reason
from ..errors import Finding, McpOAuthError
from ..files import user_files
from ..files.edits import Changes
from ..files.folder import MIB, File, Folder
from ..mcp.outcome import Dialect
from ..redact import Redactor
from ..store.connections import Connection
from ..store.copies import Neighbours
from ..store.home_dir import HomeDir
from ..store.journal import Journal
from ..store.login import Login, Part
from ..store.records import LoginOptions, Plan
from ..store.store import RECORD_SUFFIXES, Store, stem_of, stems_with_records, stems_with_tokens
from .additions import ChatScheduler, Plugin
from .config import KEY_FILE, NAME, SECTION, Config, by_hand
from .context import Context
from .entry import (
    Entry,
    for_key,
    for_login,
    key_variables,
    variables,
    variables_of,
    variables_within,
)
from .proxied import proxied_by

OWN_MARK = ".standalone"  # An agent may start the proxy without XDG_STATE_HOME.


class Wording(NamedTuple):
    """How our messages speak of a home and of the agent that it belongs to."""

    name: str
    process: str  # What runs it, as in "restart the ...".
    config: str  # The file that holds its entries.
    home_variable: str
    key_file: str  # The file that holds its API keys.


class Situation(NamedTuple):
    """What a home needs to know of a check, to say whether its agent can use the login."""

    name: str
    entry: Entry | None
    login: Login
    journal: Journal
    redactor: Redactor
    now: float
    uses_key: bool = False
    url: str | None = None
    dialect: Dialect | None = None  # The one that the server speaks.
    resource: str | None = None  # The one that the token is for.
    is_keepalive: bool = False
    pass_interval: float | None = None
    is_shared: bool = False  # Another agent uses the login, through the proxy.


class Route(NamedTuple):
    """The best way to log in here."""

    name: str
    advice: str
    dashboard_running: bool = False
    dashboard_url: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Home(HomeDir):
    """A folder of logins, with its config.yaml and .env. It reads those once, when first asked.

    This is a home of our own, which agents reach only through the proxy. One that belongs to an
    agent, as each Hermes profile does, is a subclass.
    """

    context: Context

    words: ClassVar[Wording] = Wording(
        name="mcp-oauth",
        process="agent",
        config=NAME,
        home_variable="XDG_STATE_HOME",
        key_file=KEY_FILE,
    )
    new_entry: ClassVar[Mapping[str, object]] = {}  # What each entry starts out with.

    @classmethod
    def at(cls, place: HomeDir, context: Context) -> Self:
        return cls(place.path, place.flags, place.profile, context=context)

    def reloaded(self) -> Self:
        """Give the same home, with its config as it is now."""
        return replace(self, context=self.context.afresh())

    def create(self) -> None:
        try:
            self.state.make_private()
            self.edit(OWN_MARK, lambda _: b"", MIB)
        except McpOAuthError as error:
            remedy = "Give --home DIR, with a folder that can be written to and that lasts."
            raise replace(error, remedy=remedy) from None

    # Its config.

    @cached_property
    def config(self) -> Config:
        return Config(self, self.context.environ, self._managed_folder, self._built_in)

    @property
    def environ(self) -> Mapping[str, str]:
        """The variables that its agent runs with: the given ones, and those of .env."""
        return self.config.environ

    @property
    def config_error(self) -> McpOAuthError | None:
        """Why its config cannot be read. That must not stand between anyone and a login."""
        return self.config.error

    @property
    def names(self) -> Collection[str]:
        """The names of its entries, in its config's order."""
        return self.config.entries.keys()

    @cached_property
    def names_by_stem(self) -> dict[str, list[str]]:
        """Its names by token file, since two of them can map to one."""
        by_stem: dict[str, list[str]] = {}
        for name in self.names:
            by_stem.setdefault(stem_of(name), []).append(name)
        return by_stem

    def entry(self, name: str) -> Entry | None:
        own = self.config.entries.get(name)
        entry = own.read() if own else None
        if entry and entry.proxied:
            whole = self.config.written(self.written(name)).read()
            entry = whole._replace(proxied=entry.proxied)
        if entry and self.hides(entry.url) and (binding := Store(self, name).binding()):
            entry = entry._replace(url=binding.plan.url)
        return entry

    def has_misplaced(self, name: str) -> bool:
        """Say whether a name that has no entry has one in a wrong place.

        Only one with headers after it counts, since many things may have a server's name.
        """
        key = re.search(rf"(?m)^ *{re.escape(name)} *:", self.config.text)
        return key is not None and "headers" in self.config.text[key.end() :]

    def written(self, name: str) -> Mapping[str, Any]:
        """Give the entry with its variables unexpanded, and with what `connect` took out of it."""
        if (own := self.config.entries.get(name)) is None:
            return {}
        with suppress(McpOAuthError):  # The proxy itself does not start without that record.
            if proxied := own.proxied:
                moved, folder = self._moved(name), proxied.place.get("--home")
                is_here = folder and os.path.realpath(folder) == self.real_path
                is_own = proxied.name == name and (moved or is_here)
                url = {"url": proxied.url} if is_own and proxied.url else {}
                return {**(moved.settings if moved else {}), **url, **own.raw}
        return own.raw

    def variables_for(self, name: str) -> Sequence[str]:
        """List the variables without which the entry reads differently."""
        return variables_of(self.written(name))

    def supplies(self, variable: str) -> bool:
        """Say whether its own files define the variable."""
        return variable in self.config.defined

    def may_be_from_vault(self, variable: str) -> bool:
        """Say whether the value may be one that is meant never to be on the disk."""
        return self._is_hidden(variable) and not self.supplies(variable)

    def login_options(self, name: str) -> LoginOptions:
        """Give the options that the entry sets for a login."""
        return self.config.written(self.written(name)).login_options()

    def require_set(self, *values: object) -> None:
        """Raise if any of these values of an entry refers to a variable that is unset here."""
        if unset := [name for value in values for name in variables(value)]:
            raise self._unset_error(unset)

    def hides(self, *values: object) -> bool:
        """Say whether these values lack only variables that its agent may have from a vault."""
        unset = [name for value in values for name in variables(value)]
        return bool(unset) and all(map(self._is_hidden, unset))

    # Our edits. A config that cannot be edited never costs a credential: it becomes a finding.

    def use_login(self, plan: Plan, situation: Situation) -> list[Finding]:
        """Make the entry use this OAuth login."""

        written, proxy = self.config.entries.get(plan.name), self._proxy_for(plan, situation)
        changes = for_login(written, plan, situation.dialect, proxy)
        if written and (own := self._in_place_of_cloned(plan.name, written.command())):
            changes = {("args",): own[1:]}
        if ("command",) in changes:
            self._keep_url(plan, written.raw if written else {})
        return self._apply(plan.name, changes, situation.redactor)

    def add_server(self, name: str, url: str, options: Mapping[str, str]) -> None:
        """Give a server an entry ahead of its first login, which will have these options."""
        oauth = {"oauth": dict(options)} if options else {}
        entry = {
            "url": url,
            **oauth,
            **self.new_entry,
            **({"auth": "oauth"} if self.agent_id else {}),
        }
        self.config.edit(name, {(): entry}, Redactor())

    def use_key(
        self, name: str, url: str, variable: str, dialect: Dialect | None, redactor: Redactor
    ) -> list[Finding]:
        """Make the entry send the key that is in this variable."""

        written = self.config.entries.get(name)
        return self._apply(name, for_key(written, url, variable, dialect), redactor)

    def variable_for_key(self, name: str, earlier: str | None) -> str:
        """Choose a variable that nothing else uses, and that holds at most the earlier key."""

        own = self.config.entries.get(name)
        header = own.raw_authorization() if own else None
        ours = (earlier, *variables(header[1] if header else None))
        return next(
            each
            for each in chain([earlier] if earlier else (), key_variables(name))
            if (each in ours or each not in self.environ) and not self.is_used_beyond(name, each)
        )

    def is_used_beyond(self, name: str, variable: str) -> bool:
        """Say whether anything in the config but this server's entry refers to the variable."""
        rest = {key: value for key, value in self.config.document.items() if key != SECTION}
        entries = [self.written(each) for each in self.names if each != name]
        return variable in variables_within([rest, entries, self.config.references])

    def unused_keys(self, name: str) -> list[str]:
        """List the variables that are named for this server's key, and that nothing uses."""

        kept = takewhile(self.config.defined.__contains__, key_variables(name))
        own = variables_of(self.written(name))
        return [each for each in kept if each not in own and not self.is_used_beyond(name, each)]

    def rename_entry(self, name: str, new_name: str) -> None:
        self.config.rename(name, new_name, {})

    # Its logins.

    def server_names(self) -> list[str]:
        """List the names of the config in its order, and then those of the other logins."""
        return [*self.names, *self.unlisted()]

    def unlisted(self) -> list[str]:
        """List the names of the logins that have no entry."""
        stems = {*stems_with_tokens(self), *stems_with_records(self, *RECORD_SUFFIXES)}
        return list(map(self._name_of, sorted(stems - self.names_by_stem.keys())))

    def stores_with(self, suffix: str) -> list[Store]:
        """List the stores that have such a record. We can see none of another user's."""
        try:
            return [Store(self, stem) for stem in stems_with_records(self, suffix)]
        except McpOAuthError:
            return []

    # What the agent that it belongs to may add.

    @property
    def agent_id(self) -> str | None:
        """That agent's name for `connect`."""
        return None

    @property
    def skills(self) -> Folder:
        """Where a skill goes by default."""
        return shared_skills(self.context.environ)

    @property
    def version(self) -> str | None:
        return None

    @property
    def plugin(self) -> Plugin | None:
        """Our plugin, if that agent has a chat."""
        return None

    @cached_property
    def cron(self) -> ChatScheduler | None:
        return None

    def usual_homes(self) -> list["Home"]:
        """List the homes in which a portable entry looks for its login. Our own comes first."""
        return [Home(own_path(self.context.environ), context=self.context)]

    def profiles(self) -> Sequence["Home"]:
        """List the homes that a command could have meant in place of this one."""
        return []

    @property
    def neighbours(self) -> Neighbours:
        """The homes in which a copy of one of its logins may be."""
        return Neighbours([])

    def require_client(self, entry: Entry, client_id: str, secret: str | None) -> None:
        """Raise if the agent would use the entry's own client in place of this one."""

    def require_unreserved(self, name: str) -> None:
        """Raise if the agent has something of its own by this name."""

    def objection(self, part: Part, file: File) -> str | None:
        """Say why the agent would ignore or misread one of a login's files."""
        return None

    def findings(self, situation: Situation) -> Iterator[Finding]:
        """Find what keeps the agent from using or renewing the login."""
        if error := self.config_error:
            yield Finding.of(Notice.CONFIG_INVALID, error.message, error.remedy)
        if (entry := situation.entry) is None:
            return
        if not (entry.enabled or situation.is_shared):
            remedy = by_hand(situation.name, {("enabled",): None}, situation.redactor)
            yield Finding.of(Notice.DISABLED, f"The server is switched off in {NAME}.", remedy)
        if unset := [name for name in entry.unset if not self._is_hidden(name)]:
            error = self._unset_error(unset)
            yield Finding.of(Notice.VARIABLE_UNSET, error.message, error.remedy)
        if entry.verify is False:
            message = "ssl_verify is false, so anyone on the network path can take the token."
            yield Finding.of(Notice.TLS_UNVERIFIED, message, "Set ssl_verify to the CA's file.")

    def findings_of_replacing(self, old: Login, plan: Plan) -> list[Finding]:
        """Find what follows for the agent when a new login replaces this one."""
        return []

    @property
    def how_to_reload(self) -> str:
        """A sentence: how the person has the running agent read its config again."""
        return "A running agent picks this up by itself."

    @property
    def how_to_restart(self) -> str:
        return "Restart the agent."

    def how_to_pick_up(self, findings: Sequence[Finding], is_new: bool) -> str:
        """Say what the person does so that the running agent uses a good login.

        `is_new` is whether the agent has been without it until now.
        """
        return self.how_to_reload

    @property
    def takes_lock(self) -> bool:
        """Whether the agent is known to refresh under the login's lock."""
        return False

    def may_be_refreshing(self, entry: Entry) -> bool:
        """Say whether the agent may be refreshing this expired token now, without the lock."""
        return False

    @property
    def is_in_chat(self) -> bool:
        """Whether the agent runs this command for a person in a chat, who may be anywhere."""
        return False

    def route(self, is_remote: bool, has_ssh_terminal: bool) -> Route:
        if is_remote and not has_ssh_terminal:
            steps = "Run `mcp-oauth authorize URL`, send the link, and `exchange` the paste."
            return Route("chat", f"{steps} Then `connect` your agents.")
        return Route("terminal", "Run `mcp-oauth login URL`. Then `connect` your agents.")

    @property
    def _managed_folder(self) -> Path | None:
        return None

    def _built_in(self, variable: str) -> str | None:
        return None

    def _is_hidden(self, variable: str) -> bool:
        return False

    def _proxy_for(self, plan: Plan, situation: Situation) -> Sequence[str] | None:
        """Give the proxy's command line, where the entry for this login has to start it."""
        return None

    def _name_of(self, stem: str) -> str:
        try:
            binding = Store(self, stem).binding()
        except McpOAuthError:
            return stem  # Its own check will say what is wrong with it.
        return binding.plan.name if binding else stem

    def _in_place_of_cloned(self, name: str, command: list[str]) -> list[str] | None:
        """Point a cloned entry's proxy at this home's new login, and not at its original's."""
        proxied = proxied_by(command)
        if not proxied or proxied.name != name or proxied.agent or proxied.only_borrows:
            return None
        theirs = proxied.place.get("--home")
        if theirs is None or os.path.realpath(theirs) == self.real_path:
            return None
        return [str(self.path) if word == theirs else word for word in command]

    def _keep_url(self, plan: Plan, raw: Mapping[str, Any]) -> None:
        """Record the URL, which the proxy's entry lacks and the next login after a logout needs."""

        settings = {"url": raw.get("url") or plan.url, "auth": "oauth"}
        moved = Connection(file=str(self.path / NAME), settings=settings, is_ours_alone=not raw)
        with suppress(McpOAuthError):
            Store(self, plan.name).connections.put(self.agent_id or "", moved)

    def _moved(self, name: str) -> Connection | None:
        return Store(self, name).connections.load().agents.get(self.agent_id or "")

    def _unset_error(self, names: Sequence[str]) -> McpOAuthError:
        unset = [name for name in names if not self._is_hidden(name)]
        refers = f"{NAME} refers to {redact.printable(', '.join(unset or names))}"
        if unset:
            remedy = f"Set it in {self.path / KEY_FILE}."
            return McpOAuthError(Reason.VARIABLE_UNSET, f"{refers}, which is unset.", remedy)
        return McpOAuthError(
            Reason.VARIABLE_HIDDEN,
            f"{refers}, whose value only the {self.words.process} has.",
            "Have the agent run this command, or set the variable in this shell.",
        )

    def _apply(self, name: str, changes: Changes, redactor: Redactor) -> list[Finding]:
        if name not in self.config.entries:
            changes = {**changes, **{(key,): value for key, value in self.new_entry.items()}}
        try:
            if changes:
                self.config.edit(name, changes, redactor)
        except McpOAuthError as error:
            return [Finding.of(Notice.CONFIG_NOT_EDITED, error.message, error.remedy)]
        return []


def shared_skills(environ: Mapping[str, str]) -> Folder:
    return Folder.at(user_files.absolute("~/.agents", environ)) / "skills"


def own_path(environ: Mapping[str, str]) -> Path:
    """Give the place of our own home."""
    state = environ.get("XDG_STATE_HOME", "")  # The XDG specification ignores a relative one.
    usual = state if os.path.isabs(state) else "~/.local/state"
    return user_files.absolute(usual, environ) / "mcp-oauth"
