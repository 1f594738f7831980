"""What `setup` adds to an agent or to the machine: a plugin, and a schedule for keepalive."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from .. import clock
from ..errors import Finding

INTERVAL = 5 * clock.MINUTE  # Of the schedules that we make.
NOWHERE = "local"  # As the chat for alerts.


@dataclass(frozen=True)
class PluginState:
    """Whether the plugin is in the agent's chat."""

    installed: bool
    """Whether its files are in the home."""
    enabled: bool
    """Whether the config switches it on."""
    loaded: bool
    """Whether a gateway that is running now has it."""
    off: list[str]
    """The features that this version of the agent does not allow."""


class Plugin(Protocol):
    """Our plugin in an agent. `install` and `remove` say whether there was anything to change."""

    @property
    def path(self) -> Path: ...

    @property
    def state(self) -> PluginState: ...

    @property
    def needs_restart(self) -> bool:
        """Whether the running agent has another plugin than the home has, or none."""

    def findings(self) -> Iterator[Finding]: ...

    def install(self, program: list[str], dry_run: bool) -> bool: ...

    def remove(self, dry_run: bool) -> bool: ...


class CronJob(NamedTuple):
    deliver: str | None = None  # Where its alerts go.
    delivery_error: str | None = None  # Of its last run, in the scheduler's words.
    is_ours: bool = True  # Made by `setup`, and not by hand.


class Scheduler(Protocol):
    """What runs keepalive. `install` and `remove` say whether there was anything to change."""

    name: str
    title: str

    @property
    def path(self) -> Path: ...

    @property
    def is_available(self) -> bool: ...

    @property
    def job(self) -> CronJob | None: ...

    def findings(self) -> Iterator[Finding]: ...

    def install(self, program: list[str], deliver: str | None, dry_run: bool) -> bool: ...

    def remove(self, dry_run: bool) -> bool: ...


class ChatScheduler(Scheduler, Protocol):
    """An agent's own scheduler, which can deliver what keepalive prints."""

    def send_test_alert(self) -> None: ...
