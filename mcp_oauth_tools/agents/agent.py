"""The interface to an agent whose config can take an entry for our proxy."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ..codes import Reason
from ..errors import McpOAuthError
from ..files import user_files
from ..files.edits import Changes, KeyPath, Syntax, Unparsable, at
from ..files.folder import MIB, Folder
from ..files.user_files import Rewriter
from ..home.home import shared_skills

Raw = Mapping[str, Any]  # An entry, as its file has it.

_SIZE_LIMIT = 32 * MIB


class Agent(ABC):
    """A program that uses a login, and the way to read and edit its config."""

    title: str
    id: str
    program: ClassVar[str]
    section: ClassVar[KeyPath]  # Where its entries are.
    remote_keys: ClassVar[tuple[str, ...]]  # They are about reaching a remote server.
    pick_up: str  # A sentence: how a running one comes to see a changed entry.
    new_entry: ClassVar[Raw] = {}
    unless_set: ClassVar[Raw] = {}  # What it takes to have the tools in the first turn.
    env_key: ClassVar[str] = "env"
    filter_paths: ClassVar[tuple[KeyPath | None, KeyPath | None]] = (None, None)  # Allow, deny.
    hides_senders: ClassVar[bool] = False  # It is a chat bot, and we cannot tell who is talking.
    takes_patterns: ClassVar[bool] = False  # In its tool filter.
    timeout: ClassVar[tuple[str, float]] = ("timeout", 0.001)  # Of a call: its key and its unit.
    # A variable in one of its values: the name, and perhaps a default.
    variable: ClassVar[str] = r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}"

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    @property
    def environ(self) -> Mapping[str, str]:
        return self._environ

    @property
    def label(self) -> str:
        """Its id, as a person would type it."""
        return self.id.removesuffix(":default")

    @property
    def is_profile(self) -> bool:
        """Whether it is one of several of its kind, each with a home that can hold logins."""
        return ":" in self.id

    @property
    @abstractmethod
    def file(self) -> Path: ...

    @property
    @abstractmethod
    def syntax(self) -> Syntax: ...

    @property
    def is_found(self) -> bool:

        path = os.pathsep.join(os.get_exec_path(self.environ))
        return os.path.exists(self.file) or shutil.which(self.program, path=path) is not None

    @property
    def version(self) -> str | None:
        return None

    @property
    def skills(self) -> Folder:
        """The folder in which it looks for the user's skills."""
        return shared_skills(self.environ)

    # Its file.

    @cached_property
    def data(self) -> bytes:
        return user_files.read(Folder.at(self.file.parent), self.file, _SIZE_LIMIT) or b""

    @cached_property
    def document(self) -> Any:
        return self.parse(self.data)

    @property
    def entries(self) -> dict[str, Raw]:
        listed = at(self.document, self.section)
        return {str(name): raw for name, raw in listed.items() if isinstance(raw, dict)}

    def local_entries(self) -> Iterator[tuple[str, str, Raw]]:
        """Give the folder, name and entry of each that holds in one folder only, and wins there."""
        return iter(())

    def parse(self, data: bytes) -> Any:
        try:
            document = self.syntax.load(data.decode("utf-8-sig"))
            for depth, key in enumerate(("its top level", *self.section)):
                value = at(document, self.section[: depth - 1]).get(key) if depth else document
                if not isinstance(value, dict | None):
                    raise Unparsable(f"{key} is not a mapping")
        except (UnicodeDecodeError, Unparsable) as error:
            fault = error if isinstance(error, Unparsable) else "it is not saved as UTF-8"
            message = f"{self.file} does not parse: {fault}."
            raise McpOAuthError(Reason.CONFIG_INVALID, message, "Correct it.") from None
        return document

    def require_editable(self, name: str) -> None:
        """Raise UnsafeEdit where the file is not ours to change."""
        return

    def rewrite(self, change: Rewriter) -> None:
        user_files.rewrite(Folder.at(self.file.parent), self.file.name, change, _SIZE_LIMIT)

    def finished(self, text: str, starts_us: bool) -> str:
        """Give the text with any setting outside the entries that ours need, while there is one."""
        return text

    def after_dropping(self, document: Any, name: str) -> Changes:
        """Give the changes needed outside an entry that goes, so that no limit goes with it."""
        return {}

    def before_dropping(self, name: str, dry_run: bool) -> list[str]:
        """Make the changes of `after_dropping` in its other files, and give a diff's lines."""
        return []

    # Its entries.

    def name_for(self, login: str) -> str:
        """Name a new entry. Codex and Claude Code take no other characters."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", login)

    def command_of(self, raw: Raw) -> list[str]:
        """Give an entry's command line, which is empty for a remote one."""
        args = raw.get("args", [])
        words = [raw["command"], *args] if "command" in raw and isinstance(args, list) else []
        return [] if self.written_url(raw) else list(map(str, words))

    def written_url(self, raw: Raw) -> str | None:
        url = raw.get("url")
        return url if isinstance(url, str) else None

    def remote_url(self, raw: Raw) -> str | None:
        """Give the `written_url`, or that of an entry that gets there through mcp-remote."""
        command = self.command_of(raw)
        is_bridged = any(re.search(r"(?:^|/)mcp-remote(?:@|$)", word) for word in command)
        bridged = (word for word in command if is_bridged and word.startswith("http"))
        return self.written_url(raw) or next(bridged, None)

    def starting(self, command: Sequence[str]) -> Raw:
        """Give the keys by which an entry starts this command."""
        return {"command": command[0], "args": list(command[1:])}

    def passing_on(self, raw: Raw, names: Sequence[str]) -> Raw:
        """Give the keys that pass these variables on, for an agent that would not by itself."""
        return {}

    def settings_of(self, raw: Raw) -> dict[str, Any]:
        """Give an entry's headers and TLS settings, in the terms of config.yaml."""
        return {"headers": at(raw, ("headers",))}

    def obstacle(self, raw: Raw) -> str | None:
        """Name a setting that the proxy could not keep."""
        return None

    def is_switched_off(self, raw: Raw) -> bool:
        return raw.get("enabled") is False

    def may_be_from_vault(self, variable: str) -> bool:
        return False

    def expanded(self, text: str) -> str:
        """Fill in the variables. One that is unset stays as it is."""
        return re.sub(self.variable, lambda found: self.value_of(found) or found[0], text)

    def value_of(self, reference: re.Match[str]) -> str | None:
        return self.environ.get(reference["name"]) or reference.groupdict().get("default")

    def _path(self, variable: str, usual: str) -> Path:
        return user_files.absolute(self.environ.get(variable) or usual, self.environ)


def by_reference(raw: Raw, names: Sequence[str]) -> Raw:
    """Do `passing_on` for an agent that expands variables in an entry's `env`."""
    return {"env": {**{name: f"${{{name}}}" for name in names}, **at(raw, ("env",))}}
