"""What the proxy needs that no agent's config may hold, and what `connect` took out of those."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from pydantic import Field

from ..codes import Reason
from ..errors import McpOAuthError
from ..files import user_files
from ..files.record import Record
from ..models import Model
from .home_dir import HomeDir
from .secret_file import AGENTS_SUFFIX, SecretFile

_SHORTEST_UNIQUE = 12  # A shorter secret might also be some other word of the record.
_CONNECT_PATIENCE = 120


class Connection(Model):
    """One agent's entry."""

    file: str
    # What it said about reaching the server, in the terms of an entry of config.yaml.
    settings: dict[str, Any] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)  # The values that those refer to.
    # Each key that we changed, with its earlier value or null. None where the entry is new.
    replaced: dict[str, Any] | None = None
    # The same edit as text: what stood there, comments included, and what we wrote.
    splice: tuple[str, str] | None = None
    made_file: bool = False


class Connections(Record):
    environ: dict[str, str] = Field(default_factory=dict)  # What agents do not pass on.
    agents: dict[str, Connection] = Field(default_factory=dict)
    # By agent, the user's own keys of an entry that `disconnect` took out, for the next one.
    set_aside: dict[str, dict[str, Any]] = Field(default_factory=dict)
    # Whether the home's own entry had headers or a query, which may be limits, when last seen.
    entry_has_limits: bool = False


class ConnectionsFile:
    def __init__(self, home: HomeDir, stem: str) -> None:
        self._home = home
        self._lock = partial(home.state.lock, f"{stem}.lock")
        self._file = SecretFile(home, stem + AGENTS_SUFFIX, Connections, _merged, is_of_agents=True)
        self.name = self._file.name
        self._path = str(self._file.folder.path / self.name)

    def load(self) -> Connections:
        """Read it, or raise if it is corrupt: losing an agent's headers could widen its access."""
        if not self._file.exists:
            return Connections()
        if (record := self._file.load()) is None and self._file.exists:
            raise McpOAuthError(
                Reason.FILE_CORRUPT,
                f"Our record {self.name} in {self._home.path} is corrupt.",
                "Restore it. Or delete it, put each agent's headers back, and connect again.",
            )
        return record or Connections()

    def changing(self) -> AbstractContextManager[None]:
        """Lock for a whole `connect` or `disconnect`, whatever the login: they share files."""
        return self._home.state.lock("connect.lock", _CONNECT_PATIENCE)

    def update(self, change: Callable[[Connections], Connections]) -> None:
        if change(before := self.load()) == before:
            return
        with self._lock():
            record = change(self.load())
            if record.environ or record.agents or record.set_aside or record.entry_has_limits:
                self._file.write(record)
            else:
                self._file.remove()

    @property
    def stamp(self) -> object:
        """A value that changes whenever the record does."""
        return user_files.stamp(self._path)

    def move(self) -> None:
        with self._lock():
            self._file.move()

    def replace_secret(self, old: str | None, new: str | None) -> None:
        """Replace a secret in a variable's value, or in the text of an entry to put back."""

        def change(record: Connections) -> Connections:
            before, after = (json.dumps(each)[1:-1] for each in (old, new))
            return Connections.model_validate_json(record.encode().decode().replace(before, after))

        if old and new and len(old) >= _SHORTEST_UNIQUE:
            self.update(change)

    def note_limits(self, entry_has_limits: bool) -> None:
        self.update(lambda record: record.but(entry_has_limits=entry_has_limits))

    def put(self, agent: str, connection: Connection | None) -> None:
        def change(record: Connections) -> Connections:
            others = {name: each for name, each in record.agents.items() if name != agent}
            return record.but(agents=others | ({agent: connection} if connection else {}))

        self.update(change)


def _merged(moved: Connections, unmoved: Connections) -> Connections:
    return Connections(
        environ=moved.environ | unmoved.environ,
        agents=moved.agents | unmoved.agents,
        set_aside=moved.set_aside | unmoved.set_aside,
        entry_has_limits=moved.entry_has_limits,
    )
