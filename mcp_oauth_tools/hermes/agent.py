"""A Hermes profile, as an agent whose config can take an entry for our proxy."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import yaml

from ..agents.agent import Agent, Raw, by_reference
from ..files import yaml_text
from ..files.edits import Changes, Syntax, UnsafeEdit
from ..files.folder import Folder
from ..files.user_files import Rewriter
from ..home.config import NAME, SECTION, SIZE_LIMIT, with_clients_as_typed
from ..home.entry import REMOTE_KEYS, VARIABLE, WrittenEntry
from .cron import change_toolsets, toolset_changes
from .home import HermesHome
from .toolsets import Toolsets


class HermesAgent(Agent):
    program = "hermes"
    section = (SECTION,)
    remote_keys = REMOTE_KEYS
    new_entry = HermesHome.new_entry
    timeout = "timeout", 1
    variable = VARIABLE.pattern

    def __init__(self, home: HermesHome) -> None:
        self._home = home
        self.pick_up = home.how_to_reload
        self.id, profile = home.agent_id, home.profile
        self.title = "Hermes" if profile == "default" else f"Hermes ({profile})"

    @property
    def environ(self) -> Mapping[str, str]:
        return self._home.environ

    @property
    def file(self) -> Path:
        return self._home.path / NAME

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

    def command_of(self, raw: Raw) -> list[str]:
        return [] if raw.get("url") else WrittenEntry(raw, self.environ).command()

    def passing_on(self, raw: Raw, names: Sequence[str]) -> Raw:
        return by_reference(raw, names)

    def settings_of(self, raw: Raw) -> dict[str, Any]:
        kept = ("headers", "ssl_verify", "client_cert", "client_key")
        return {key: raw[key] for key in kept if key in raw}

    def may_be_from_vault(self, variable: str) -> bool:
        return self._home.may_be_from_vault(variable)

    def is_switched_off(self, raw: Raw) -> bool:
        return not WrittenEntry(raw, self.environ).is_enabled
