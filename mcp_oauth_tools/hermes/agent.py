"""A Hermes profile, as an agent whose config can take an entry for our proxy."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import yaml

from ..agents.agent import Agent, ConfigPlace, Raw, by_reference
from ..files import user_files, yaml_text
from ..files.edits import Changes, Syntax, UnsafeEdit, assigned, at
from ..files.folder import Folder
from ..files.user_files import Rewriter
from ..home.config import NAME, SECTION, SIZE_LIMIT, with_clients_as_typed
from ..home.entry import VARIABLE, WrittenEntry
from ..home.tool_filter import ToolFilter
from .cron import change_toolsets, toolset_changes
from .home import HermesHome
from .toolsets import Toolsets


class HermesAgent(Agent):
    program = "hermes"
    section = (SECTION,)
    over_http, over_sse = {"auth": "oauth"}, {"auth": "oauth", "transport": "sse"}
    login_paths = {
        option: (("oauth", option),)
        for option in ("scope", "client_id", "client_secret", "redirect_uri")
    } | {"port": (("oauth", "redirect_port"),)}
    scope_is_list = False
    tls_keys = {key: key for key in ("ssl_verify", "client_cert", "client_key")}
    new_entry = HermesHome.new_entry
    # Only later releases know patterns, and take an empty list for no tools.
    filter_paths = ("tools", "include"), ("tools", "exclude")
    timeout = ("timeout",), 1
    variable, passes_environment = VARIABLE.pattern, False

    def __init__(self, home: HermesHome) -> None:
        super().__init__(home.context.environ, home.path / NAME)
        self._home = home
        self.pick_up = home.how_to_reload
        self.id, profile = home.agent_id, home.profile
        self.title = "Hermes" if profile == "default" else f"Hermes ({profile})"

    @property
    def environ(self) -> Mapping[str, str]:
        return self._home.environ

    @property
    def skills(self) -> Folder:
        return self._home.skills

    @property
    def version(self) -> str | None:
        return self._home.version

    @property
    def syntax(self) -> Syntax:
        return yaml_text

    @property
    def is_found(self) -> bool:
        return os.path.isdir(self._home.path)

    @cached_property
    def data(self) -> bytes:
        return self._home.read(self.file, SIZE_LIMIT) or b""

    @property
    def entries(self) -> dict[str, Raw]:
        if error := self._home.config_error:
            raise error
        return {name: written.raw for name, written in self._home.config.entries.items()}

    def parse(self, data: bytes) -> Any:
        try:
            return with_clients_as_typed(super().parse(data), data.decode("utf-8-sig"))
        except yaml.YAMLError:
            raise UnsafeEdit("it does not parse") from None

    def require_editable(self, name: str) -> None:
        self._home.config.require_editable(name)
        user_files.require_writable(self._home.folder, NAME)

    def rewrite(self, change: Rewriter) -> None:
        self._home.config.rewrite(change)

    def after_dropping(self, document: Any, name: str) -> Changes:
        return Toolsets(document).after_dropping(name)

    def before_dropping(self, name: str, dry_run: bool) -> list[str]:

        change = partial(Toolsets(self.document).job_after_dropping, name=name)
        lines = toolset_changes(self._home, change)
        if not dry_run:
            change_toolsets(self._home, change)
        return lines

    def name_for(self, login: str) -> str:
        return login

    def at_place(self, place: ConfigPlace) -> Self:
        return self  # Its home may have moved, and our record with it.

    def afresh(self) -> Self:
        return type(self)(self._home.reloaded())

    def started_by(self, raw: Raw) -> list[str]:
        return [] if raw.get("url") else self._home.config.written(raw).command()

    def passing_on(self, raw: Raw, names: Sequence[str]) -> Raw:
        return by_reference(raw, names)

    def tool_filter(self, raw: Raw) -> ToolFilter:
        return WrittenEntry(raw, self.environ).tool_filter

    def enforced_filter(self, raw: Raw) -> ToolFilter:
        asked = self.tool_filter(raw)
        return asked._replace(exclude=tuple(filter(self._knows, asked.exclude)))

    def filtering(self, raw: Raw, wanted: ToolFilter) -> Raw:
        # With both lists only `include` counts, so the proxy is left with the other.
        present = self.tool_filter(raw)
        is_by_include = present.include or (wanted.include and not present.exclude)
        one_list = ToolFilter(wanted.include) if is_by_include else ToolFilter((), wanted.exclude)
        raw = super().filtering(raw, one_list)
        for kind in wanted.beyond(present).withheld:
            raw = at(assigned(raw, ("tools", kind), False), ())
        return raw

    def may_be_from_vault(self, variable: str) -> bool:
        return self._home.may_be_from_vault(variable)

    def is_switched_off(self, raw: Raw) -> bool:
        return not WrittenEntry(raw, self.environ).is_enabled
