"""The lists, in config.yaml and in cron jobs, that allow or forbid a server by its name.

Hermes gives every server to a list that names none, and reads a built-in toolset's name as that
toolset, even if a server has the name too.
"""

from collections.abc import Callable, Set
from functools import cached_property
from typing import Any

from ..files.edits import Changes, KeyPath, at
from ..home.config import SECTION
from ..home.entry import WrittenEntry

_BY_PLATFORM = "platform_toolsets"
_NO_SERVERS = "no_mcp"
# Those of 0.19.0. In a platform's list, one of the first kind does not even count as a server.
_CONFIGURABLE = {
    *("browser", "clarify", "code_execution", "computer_use", "context_engine", "cronjob"),
    *("delegation", "discord", "discord_admin", "file", "homeassistant", "image_gen", "memory"),
    *("session_search", "skills", "spotify", "terminal", "todo", "tts", "video", "video_gen"),
    *("vision", "web", "x_search", "yuanbao"),
}
_OTHER_BUILT_IN = {
    *("coding", "debugging", "feishu_doc", "feishu_drive", "kanban", "project", "safe", "search"),
    *("all", "*", _NO_SERVERS),
}

Words = list[Any]


class Toolsets:
    def __init__(self, document: Any) -> None:
        self._document = document
        by_platform = at(document, ("known_plugin_toolsets",)).values()
        of_plugins = (name for each in by_platform if isinstance(each, list) for name in each)
        self._configurable = _CONFIGURABLE | set(map(str, of_plugins))

    @cached_property
    def _enabled(self) -> Set[str]:
        return {
            str(name)
            for name, raw in at(self._document, (SECTION,)).items()
            if isinstance(raw, dict) and WrittenEntry(raw, {}).is_enabled
        }

    def is_built_in(self, name: str) -> bool:
        return name in self._configurable or name in _OTHER_BUILT_IN or name.startswith("hermes-")

    def after_dropping(self, name: str) -> Changes:
        return self._changes(lambda words, servers: self._dropped(words, name, servers))

    def after_renaming(self, name: str, new_name: str) -> Changes:
        return self._changes(lambda words, servers: self._renamed(words, name, new_name, servers))

    def job_after_dropping(self, words: Words, name: str) -> Words:
        return self._dropped(words, name, self._enabled)

    def job_after_renaming(self, words: Words, name: str, new_name: str) -> Words:
        return self._renamed(words, name, new_name, self._enabled)

    def _dropped(self, words: Words, name: str, servers: Set[str]) -> Words:
        """Give the list once a server is gone. `servers` are those that would limit it."""
        if {*map(str, words)} & {*servers, _NO_SERVERS} != {name}:
            return words
        if self.is_built_in(name):
            return [*words, _NO_SERVERS]
        return [_NO_SERVERS if str(each) == name else each for each in words]

    def _renamed(self, words: Words, name: str, new_name: str, servers: Set[str]) -> Words:
        new_words = {f"mcp-{name}": f"mcp-{new_name}"}
        if self.is_built_in(name):
            words = self._dropped(words, name, servers)
        else:
            new_words[name] = new_name
        return [new_words.get(str(each), each) for each in words]

    def _changes(self, change: Callable[[Words, Set[str]], Words]) -> Changes:
        limiting = self._enabled - self._configurable
        platforms = at(self._document, (_BY_PLATFORM,))
        servers: dict[KeyPath, Set[str]] = {(_BY_PLATFORM, str(p)): limiting for p in platforms}
        servers |= dict.fromkeys([("agent", "disabled_toolsets"), ("toolsets",)], frozenset())
        found = {path: at(self._document, path[:-1]).get(path[-1]) for path in servers}
        return {
            path: changed
            for path, words in found.items()
            if isinstance(words, list) and (changed := change(words, servers[path])) != words
        }
