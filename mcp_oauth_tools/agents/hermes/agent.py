"""Hermes Agent, as the rest of the code sees it."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from ...codes import Notice
from ...errors import Finding, McpOAuthError
from ...files import user_files
from ...files.folder import File
from ...mcp.outcome import Dialect
from ...redact import Redactor
from ...store.home import Home
from ...store.login import Login, Part, differs
from ...store.options import Options
from ...store.records import Plan
from ..agent import Agent, Route, Situation, Wording
from ..config.entry import variables
from ..config.file import KEY_FILE, NAME, Changes, Config
from ..entry import Entry
from . import findings, homes, token_files


class Hermes(Agent):
    words = Wording(
        name="Hermes",
        client="hermes",
        process="gateway",
        config=NAME,
        home_variable="HERMES_HOME",
        key_file=KEY_FILE,
        reload="Run /reload-mcp in the chat.",
    )

    @cached_property
    def _config(self) -> Config:
        return Config(self.home, self.given_environ)

    @property
    def environ(self) -> Mapping[str, str]:
        return self._config.environ

    @property
    def config_error(self) -> McpOAuthError | None:
        return self._config.error

    @property
    def config_stamp(self) -> object:
        return [user_files.stamp(f"{self.home.path}/{name}") for name in (NAME, KEY_FILE)]

    @property
    def names(self) -> Collection[str]:
        return self._config.entries.keys()

    def entry(self, name: str) -> Entry | None:
        written = self._config.entries.get(name)
        return written.read() if written else None

    def login_options(self, name: str) -> Options:
        written = self._config.entries.get(name)
        return written.login_options() if written else Options()

    def require_set(self, *values: str | None) -> None:
        if unset := [name for value in values for name in variables(value)]:
            raise findings.unset_error(self.home, unset)

    def require_client(self, entry: Entry, client_id: str, secret: str | None) -> None:
        if conflict := findings.client_conflict(entry, client_id, secret):
            raise conflict

    def use_login(self, plan: Plan, dialect: Dialect | None, redactor: Redactor) -> list[Finding]:
        from ..config.changes import for_login

        written = self._config.entries.get(plan.name)
        return self._apply(plan.name, for_login(self.home, written, plan, dialect), redactor)

    def use_key(
        self, name: str, url: str, variable: str, dialect: Dialect | None, redactor: Redactor
    ) -> list[Finding]:
        from ..config.changes import for_key

        written = self._config.entries.get(name)
        return self._apply(name, for_key(written, url, variable, dialect), redactor)

    def store_key(self, name: str, key: str, earlier_variable: str | None) -> str:
        from ..config.changes import key_variable

        variable = key_variable(self._config, name, earlier_variable)
        self._config.assign_variable(variable, key)
        return variable

    def drop_key(self, variable: str) -> None:
        self._config.assign_variable(variable, None)

    def profiles(self) -> list["Hermes"]:
        root = self.home.path if "--home" in self.home.flags else None
        environ = self.given_environ
        return [Hermes(home, environ) for home in homes.every_profile(environ, root)]

    @cached_property
    def neighbours(self) -> list[Home]:
        return homes.neighbours(self.given_environ, self.home)

    def objection(self, part: Part, file: File) -> str | None:
        return token_files.objection(part, file)

    def findings(self, situation: Situation) -> Iterator[Finding]:
        return findings.about(self._config, situation)

    def findings_of_replacing(self, old: Login, plan: Plan) -> list[Finding]:
        if plan.options.needs_proxy or not (old.metadata and differs(old.metadata, plan.metadata)):
            return []
        message = "The issuer or token endpoint changed, and Hermes remembers the old one."
        return [Finding.of(Notice.RESTART_NEEDED, message, "Restart the gateway.")]

    def how_to_pick_up(self, findings: Sequence[Finding]) -> str:
        if any(finding.code is Notice.RESTART_NEEDED for finding in findings):
            return "Restart the gateway: /reload-mcp would keep the old provider's metadata."
        return (
            f"{self.words.reload} Restart the gateway only if a real call still fails after that."
        )

    def may_be_refreshing(self, entry: Entry) -> bool:
        """Hermes keeps gateway.pid while it runs, and the root's gateway can serve every profile.

        The pid itself would say nothing in another container.
        """
        folders = (self.home.path, homes.root_of(self.home.path))
        return entry.is_direct_login and any(
            os.path.lexists(path / "gateway.pid") for path in folders
        )

    def route(self, is_remote: bool, has_ssh_terminal: bool) -> Route:
        from .routes import best_route

        return best_route(self.environ, is_remote, has_ssh_terminal)

    def _apply(self, name: str, wanted: Changes, redactor: Redactor) -> list[Finding]:
        try:
            if wanted:
                self._config.edit(name, wanted, redactor)
        except McpOAuthError as error:
            return [Finding.of(Notice.CONFIG_NOT_EDITED, error.message, error.remedy)]
        return []
