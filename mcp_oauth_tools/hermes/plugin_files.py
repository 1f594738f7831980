"""Puts our plugin into a home, switches it on, and says whether a gateway has loaded it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from ..codes import Notice
from ..errors import Finding, McpOAuthError
from ..files import yaml_text
from ..files.bundle import Bundle, Files, packaged
from ..files.edits import Changes, UnsafeEdit, at
from ..files.record import encode, object_in
from ..home.additions import PluginState
from ..home.home import Home
from ..home.launch import can_run
from ..models import digest
from .release import Release, plugins_report

_PLUGIN = "mcp-oauth"
# The plugin imports nothing of ours, so it has this name too.
_PINNED = "pinned.json"


class PluginFiles:
    def __init__(self, home: Home, release: Release) -> None:
        self._home = home
        self._release = release
        self._folder = home.folder / "plugins" / _PLUGIN

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def state(self) -> PluginState:
        enabled, disabled = _lists(self._home.reloaded().config.document)
        loaded = self._loaded
        return PluginState(
            installed=bool(self._pinned),
            enabled=_PLUGIN in enabled and _PLUGIN not in disabled,
            loaded=loaded is not None,
            off=[name for name in (loaded or {}).get("off", []) if str(name).isidentifier()],
        )

    @property
    def connects_servers(self) -> bool:
        """Whether the running gateway takes up a new login by itself."""
        loaded, program = self._loaded, self._pinned.get("program")
        is_able = loaded is not None and "connecting" not in loaded.get("off", [])
        return is_able and bool(program and can_run(self._home, program[0]))

    @property
    def needs_restart(self) -> bool:
        state, loaded = self.state, self._loaded
        if not (state.installed and state.enabled):
            return state.loaded
        if loaded is None:
            return os.path.lexists(self._home.path / "gateway.pid")
        return loaded.get("edition") != self._pinned.get("edition")

    def findings(self) -> Iterator[Finding]:
        state, program = self.state, self._pinned.get("program")
        if not (program and state.enabled):
            return
        is_gone = not can_run(self._home, program[0])
        if is_gone or Bundle(self._folder).stale(_files(program)):
            fault = "runs a command that is gone" if is_gone else "is of another mcp-oauth version"
            command = self._home.command("setup")
            yield Finding.of(
                Notice.PLUGIN_OUTDATED, f"The plugin {fault}.", "Set it up again.", command
            )
        elif self.needs_restart:
            message = "The gateway has not loaded the plugin that is installed."
            yield Finding.of(
                Notice.PLUGIN_NOT_LOADED, message, "Restart the gateway.", needs_person=True
            )
        if self._is_isolated:
            yield Finding.of(
                Notice.PLUGIN_LIMITED,
                "With `plugins.isolation: host` the plugin runs outside the gateway. It cannot "
                "tell who sends a message, so it logs nobody in, and it mends no call.",
                "Set that to in_process, and restart the gateway. Or log in on the command line.",
                needs_person=True,
            )
        elif state.off:
            message = f"With {self._release.title}, these features are off: {', '.join(state.off)}."
            yield Finding.of(Notice.PLUGIN_LIMITED, message, "The skill still logs in and mends.")

    def install(self, program: list[str], dry_run: bool) -> bool:
        bundle, files = Bundle(self._folder), _files(program)
        is_stale = bool(bundle.stale(files))
        if not dry_run:
            bundle.write(files, program)
        return self._switch(True, dry_run) or is_stale

    def remove(self, dry_run: bool) -> bool:
        was_installed, was_on = bool(self._folder.status()), self._switch(False, dry_run)
        if was_installed and not dry_run:
            Bundle(self._folder).remove(_files([]))
        return was_installed or was_on

    def _switch(self, is_on: bool, dry_run: bool) -> bool:
        """Switch it in the config. `hermes plugins enable` would write the whole file anew."""
        config = self._home.reloaded().config

        def change(data: bytes) -> bytes:
            changes = _changes(yaml_text.load(data.decode("utf-8-sig")), is_on)
            return yaml_text.assign_all(data.decode(), changes).encode()

        try:
            if not (config.error or _changes(config.document, is_on)):
                return False
            config.require_editable(None)
            if not dry_run:
                config.rewrite(change)
        except (UnsafeEdit, yaml.YAMLError) as error:
            how = "added to" if is_on else "taken out of"
            raise config.not_edited(error, f"Have {_PLUGIN} {how} its plugins.enabled.") from None
        return True

    @property
    def _is_isolated(self) -> bool:
        mode = at(self._home.config.document, ("plugins",)).get("isolation")
        return str(mode).strip().lower() == "host"

    @property
    def _pinned(self) -> dict[str, Any]:
        with suppress(McpOAuthError):
            return object_in(self._folder.contents(_PINNED))
        return {}

    @property
    def _loaded(self) -> dict[str, Any] | None:
        return plugins_report(self._home)


def _files(program: list[str]) -> Files:
    files = packaged(resources.files(__package__) / "plugin")
    edition = digest(*files.values(), *program)
    return {**files, _PINNED: encode({"program": program, "edition": edition})}


def _lists(document: object) -> list[list[object]]:
    values = (at(document, ("plugins",)).get(key) for key in ("enabled", "disabled"))
    return [value if isinstance(value, list) else [] for value in values]


def _changes(document: object, is_on: bool) -> Changes:
    enabled, disabled = _lists(document)
    changes: dict[tuple[str, ...], object] = {}
    if is_on and at(document, ("plugins",)).get("enabled") and not enabled:
        raise UnsafeEdit("plugins.enabled is not a list")
    if is_on != (_PLUGIN in enabled):
        others = [name for name in enabled if name != _PLUGIN]
        changes["plugins", "enabled"] = [*others, _PLUGIN] if is_on else (others or None)
    if is_on and _PLUGIN in disabled:
        changes["plugins", "disabled"] = [name for name in disabled if name != _PLUGIN]
    is_all_ours = at(document, ("plugins",)) == {"enabled": [_PLUGIN]}
    return {("plugins",): None} if is_all_ours and not is_on else changes
