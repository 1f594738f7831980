"""A holder that names its servers in config.yaml and keeps their keys in .env."""

import os
import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from .. import redact
from ..codes import Notice, Reason
from ..environment import completed
from ..errors import Finding, McpOAuthError
from ..files import user_files
from ..files.edits import Changes
from ..mcp.outcome import Dialect
from ..redact import Redactor
from ..store.options import LoginOptions
from ..store.records import Plan
from ..store.store import Store
from .config import KEY_FILE, NAME, SECTION, Config, by_hand
from .entry import Entry
from .home import Home, Situation
from .launch import proxied_by
from .written_entry import WrittenEntry, variables, variables_of, variables_within

if TYPE_CHECKING:
    from ..store.connections import Connection


class Configured(Home):
    new_entry: ClassVar[Mapping[str, object]] = {}  # What each entry starts out with.

    @property
    def _managed_folder(self) -> Path | None:
        return None

    def _built_in(self, variable: str) -> str | None:
        return None

    def _is_hidden(self, variable: str) -> bool:
        return False

    @abstractmethod
    def _proxy_for(self, plan: Plan, situation: Situation) -> Sequence[str] | None:
        """The proxy's command line, where the entry for this login has to start it."""

    @cached_property
    def config(self) -> Config:
        return Config(self.home, self.given_environ, self._managed_folder, self._built_in)

    @property
    def environ(self) -> Mapping[str, str]:
        return self.config.environ

    @property
    def config_error(self) -> McpOAuthError | None:
        return self.config.error

    @property
    def config_stamp(self) -> object:
        return [user_files.stamp(f"{self.home.path}/{name}") for name in (NAME, KEY_FILE)]

    @property
    def names(self) -> Collection[str]:
        return self.config.entries.keys()

    def entry(self, name: str) -> Entry | None:
        own = self.config.entries.get(name)
        entry = own.read() if own else None
        if entry and entry.proxied:
            whole = self.config.written(self.written(name)).read()
            entry = whole._replace(proxied=entry.proxied)
        if entry and self.hides(entry.url) and (binding := Store(self.home, name).binding()):
            entry = entry._replace(url=binding.plan.url)
        if self.serving not in (None, self.id) and (served := self._connection(name, self.serving)):
            environ = completed(self.given_environ, served.variables)
            theirs = WrittenEntry(served.settings, environ).read()
            return (entry or Entry(uses_oauth=True)).under(theirs)
        return entry

    def has_misplaced(self, name: str) -> bool:
        """Only one with headers after it counts, since many things may have a server's name."""
        key = re.search(rf"(?m)^ *{re.escape(name)} *:", self.config.text)
        return key is not None and "headers" in self.config.text[key.end() :]

    def written(self, name: str) -> Mapping[str, Any]:
        """An entry that was moved to the proxy is completed by what we took out of it."""
        if (own := self.config.entries.get(name)) is None:
            return {}
        with suppress(McpOAuthError):  # The proxy itself does not start without that record.
            if own.is_proxied and (moved := self._connection(name, self.id)):
                return {**moved.settings, **own.raw}
        return own.raw

    def variables_for(self, name: str) -> Sequence[str]:
        return variables_of(self.written(name))

    def supplies(self, variable: str) -> bool:
        return variable in self.config.defined

    def may_be_from_vault(self, variable: str) -> bool:
        return self._is_hidden(variable) and not self.supplies(variable)

    def login_options(self, name: str) -> LoginOptions:
        return self.config.written(self.written(name)).login_options()

    def require_set(self, *values: object) -> None:
        if unset := [name for value in values for name in variables(value)]:
            raise self._unset_error(unset)

    def hides(self, *values: object) -> bool:
        unset = [name for value in values for name in variables(value)]
        return bool(unset) and all(map(self._is_hidden, unset))

    def make_home(self) -> None:
        self.home.state.make_private()

    def use_login(self, plan: Plan, situation: Situation) -> list[Finding]:
        from .changes import for_login

        written, proxy = self.config.entries.get(plan.name), self._proxy_for(plan, situation)
        changes = for_login(written, plan, situation.dialect, proxy)
        if written and (own := self._in_place_of_cloned(plan.name, written.command())):
            changes = {("args",): own[1:]}
        if ("command",) in changes:
            self._keep_url(plan, written.raw if written else {})
        return self._apply(plan.name, changes, situation.redactor)

    def use_key(
        self, name: str, url: str, variable: str, dialect: Dialect | None, redactor: Redactor
    ) -> list[Finding]:
        from .changes import for_key

        written = self.config.entries.get(name)
        return self._apply(name, for_key(written, url, variable, dialect), redactor)

    def variable_for_key(self, name: str, earlier: str | None) -> str:
        from .changes import key_variables

        own = self.config.entries.get(name)
        header = own.raw_authorization() if own else None
        ours = (earlier, *variables(header[1] if header else None))
        return next(
            each
            for each in chain([earlier] if earlier else (), key_variables(name))
            if (each in ours or each not in self.environ) and not self.is_used_beyond(name, each)
        )

    def store_key(self, variable: str, key: str) -> None:
        self.config.assign_variable(variable, key)

    def is_used_beyond(self, name: str, variable: str) -> bool:
        rest = {key: value for key, value in self.config.document.items() if key != SECTION}
        entries = [self.written(each) for each in self.names if each != name]
        return variable in variables_within([rest, entries, self.config.references])

    def unused_keys(self, name: str) -> list[str]:
        from .changes import key_variables

        kept = takewhile(self.config.defined.__contains__, key_variables(name))
        own = variables_of(self.written(name))
        return [each for each in kept if each not in own and not self.is_used_beyond(name, each)]

    def drop_entry(self, name: str) -> None:
        self.config.edit(name, {(): None}, Redactor())

    def rename_entry(self, name: str, new_name: str) -> None:
        self.config.rename(name, new_name, {})

    def drop_key(self, variable: str) -> None:
        self.config.assign_variable(variable, None)

    def findings(self, situation: Situation) -> Iterator[Finding]:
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

    def _in_place_of_cloned(self, name: str, command: list[str]) -> list[str] | None:
        """A cloned entry starts the proxy for its original's login, and not for this new one."""
        proxied = proxied_by(command)
        if not proxied or proxied.name != name or "--for" in command:
            return None
        theirs = proxied.place.get("--home")
        if theirs is None or os.path.realpath(theirs) == self.home.real_path:
            return None
        return [str(self.home.path) if word == theirs else word for word in command]

    def _keep_url(self, plan: Plan, raw: Mapping[str, Any]) -> None:
        """The proxy's entry has none, and the next login after a logout needs it."""
        from ..store.connections import Connection

        settings = {"url": raw.get("url") or plan.url, "auth": "oauth"}
        moved = Connection(file=str(self.home.path / NAME), settings=settings)
        with suppress(McpOAuthError):
            Store(self.home, plan.name).connections.put(self.id or "", moved)

    def _connection(self, name: str, agent: str | None) -> "Connection | None":
        return Store(self.home, name).connections.load().agents.get(agent or "")

    def _unset_error(self, names: Sequence[str]) -> McpOAuthError:
        unset = [name for name in names if not self._is_hidden(name)]
        refers = f"{NAME} refers to {redact.printable(', '.join(unset or names))}"
        if unset:
            remedy = f"Set it in {self.home.path / KEY_FILE}."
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
