"""What the proxy needs that no agent's config may hold, and what `connect` took out of those."""

import json
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain, count
from typing import Any

from pydantic import Field, field_validator, model_validator

from ..codes import Reason
from ..errors import McpOAuthError
from ..files import user_files
from ..files.record import Record
from ..models import Model
from .home_dir import HomeDir
from .secret_file import AGENTS_SUFFIX, SecretFile

_SHORTEST_UNIQUE = 12  # A shorter secret might also be some other word of the record.
_CONNECT_PATIENCE = 120


class EntryPlace(Model):
    """Where an agent's entry is."""

    file: str
    project: str | None = None
    entry: str | None = None  # Its name. Version 0.5 kept none.


class Connection(EntryPlace):
    """What we keep of one entry: its secrets, and what it takes to undo our change."""

    # What it said about reaching the server, in the terms of an entry of config.yaml.
    settings: dict[str, Any] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)  # The values that those refer to.
    is_needed: bool = True  # The entry names this record, by --for.
    is_from_elsewhere: bool = False  # It did so before we had one, and keeps to it for that place.
    # Each key that we changed, with its earlier value or null. None if there was no direct entry.
    replaced: dict[str, Any] | None = None
    # The same edit as text: what stood there, comments included, and what we wrote.
    splice: tuple[str, str] | None = None
    made_file: bool = False
    is_ours_alone: bool = False  # There was no entry before.
    imposed: tuple[str, ...] = ()  # A proxy's command, with the limits that were not the entry's.
    allowed_in: tuple[EntryPlace, ...] = ()  # The configs whose allow list we put it on.

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        """Tell an entry that was new by its splice."""
        if not isinstance(fields, dict) or fields.get("entry") or fields.get("replaced"):
            return fields
        return {"is_ours_alone": bool(fields.get("splice")), **fields}


class SetAside(EntryPlace):
    """An entry that `disconnect` took out, whose limits and settings the next one gets."""

    agent: str
    raw: dict[str, Any]


class Connections(Record):
    environ: dict[str, str] = Field(default_factory=dict)  # What agents do not pass on.
    # By the agent's id. Any further entry of that agent has a number too, as in codex#2.
    agents: dict[str, Connection] = Field(default_factory=dict)
    set_aside: tuple[SetAside, ...] = ()
    # Whether the home's own entry had headers or a query, which may be limits, when last seen.
    entry_has_limits: bool = False

    @field_validator("set_aside", mode="before")
    @classmethod
    def _from_format_1(cls, kept: Any) -> Any:
        """Read those that were kept by agent, with no place."""
        if not isinstance(kept, dict):
            return kept
        return [{"agent": agent, "file": "", "raw": raw} for agent, raw in kept.items()]

    def serves(self, key: str) -> bool:
        """Say whether it has what a proxy needs that is started `--for` this key."""
        return key in self.agents and self.agents[key].is_needed

    def free_key(self, agent: str, taken: Collection[str]) -> str:
        keys = chain([agent], (f"{agent}#{number}" for number in count(2)))
        return next(key for key in keys if key not in self.agents and key not in taken)


def agent_of(key: str) -> str:
    """Give the id of the agent whose record has this key."""
    return key.partition("#")[0]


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

    def put(self, key: str, connection: Connection | None) -> None:
        def change(record: Connections) -> Connections:
            others = {name: each for name, each in record.agents.items() if name != key}
            return record.but(agents=others | ({key: connection} if connection else {}))

        self.update(change)

    def set_aside(self, entry: SetAside | None, in_place_of: SetAside) -> None:
        """Keep an entry that was taken out, and forget any that was kept for the same place."""

        def change(record: Connections) -> Connections:
            others = (e for e in record.set_aside if e.but(raw={}) != in_place_of.but(raw={}))
            return record.but(set_aside=(*others, *([entry] if entry else [])))

        self.update(change)


def _merged(moved: Connections, unmoved: Connections) -> Connections:
    return Connections(
        environ=moved.environ | unmoved.environ,
        agents=moved.agents | unmoved.agents,
        set_aside=(*moved.set_aside, *(e for e in unmoved.set_aside if e not in moved.set_aside)),
        entry_has_limits=moved.entry_has_limits,
    )
