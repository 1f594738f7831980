"""Which Hermes is installed, and what that release can do."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import McpOAuthError
from ..files.record import object_in
from ..files.user_files import expand_user
from ..store.home_dir import HomeDir
from . import profiles

# Where its installer puts it for root, and where its Docker image has it.
_SYSTEM_PLACES = ("/usr/local/lib/hermes-agent/venv/bin", "/opt/hermes/.venv/bin")
_NUMBER = r"\d+\.\d+\.\d+"
_UNNUMBERED = "0.0.0"  # The package's version, from a release after all of those below.
_PLUGINS_LOCK = ".plugin.lock"  # The plugin imports nothing of ours, so it has this name too.
_METADATA = "lib/python3*/site-packages/hermes_agent-*.dist-info"


class Ability(NamedTuple):
    last_without: str  # The last release that is known to lack it.
    since: str  # The first that is known to have it.


# Only 0.19.0 was run. The others are dated by the pull requests in Hermes' repository.
EDITOR_VARIABLES = Ability("0.20.0", "0.20.1")
STATELESS_PROTOCOL = Ability("0.20.1", "0.20.5")
SSE_FALLBACK = Ability("0.21.1", "0.21.2")
KEEPS_REFRESH_TOKEN = Ability("0.21.1", "0.21.2")
TAKES_ANY_SUCCESS = Ability("0.19.0", "0.21.2")  # Such as a 201 from the token endpoint.
REFRESH_LOCK = Ability("0.21.2", "0.21.4")


class Release:
    """The installed Hermes. It is looked for only once a finding needs it, and nothing is run."""

    def __init__(self, home: HomeDir, environ: Mapping[str, str]) -> None:
        self._home = home
        self._environ = environ

    @cached_property
    def program(self) -> Path | None:
        return next(self._programs(), None)

    @cached_property
    def version(self) -> str | None:
        """The first program's version, or else the gateway's. Another program may be any age."""
        if self._packaged_as not in (None, _UNNUMBERED):
            return self._packaged_as
        with suppress(McpOAuthError):
            state = self._home.read(profiles.root_of(self._home.path) / "gateway_state.json")
            told = object_in(state).get("code_version")
            if (found := re.match(_NUMBER, str(told))) and found[0] != _UNNUMBERED:
                return found[0]
        return None

    @cached_property
    def _packaged_as(self) -> str | None:
        prefix = self.program and Path(os.path.realpath(self.program)).parent.parent
        names = (path.name for path in prefix.glob(_METADATA)) if prefix else ()
        found = (re.match(rf"hermes_agent-({_NUMBER})", name) for name in names)
        return next((each[1] for each in found if each), None)

    def has(self, ability: Ability) -> bool | None:
        """Say whether it has the ability. None means that this is not known."""
        if (plugins_report(self._home) or {}).get("takes_lock"):  # It is the latest of them.
            return True
        if self.version is None:
            return self._packaged_as == _UNNUMBERED or None
        own, last_without, since = map(_numbers, (self.version, *ability))
        return False if own <= last_without else own >= since or None

    @property
    def title(self) -> str:
        return f"Hermes {self.version}" if self.version else "Hermes"

    def _programs(self) -> Iterator[Path]:
        root = profiles.root_of(self._home.path)
        checkout = [root / "hermes-agent" / name / "bin" for name in ("venv", ".venv")]
        on_path = filter(os.path.isabs, os.get_exec_path(self._environ))
        others = (*on_path, expand_user("~/.local/bin", self._environ), *_SYSTEM_PLACES)
        folders = (*self._of_the_gateway(), *checkout, *map(Path, others))
        programs = (folder / "hermes" for folder in folders)
        return (each for each in programs if os.path.isfile(each) and os.access(each, os.X_OK))

    def _of_the_gateway(self) -> Iterator[Path]:
        """Give the running gateway's program folder, by the command line in gateway.pid."""
        with suppress(McpOAuthError, TypeError, LookupError):
            gateway = object_in(self._home.read(self._home.path / "gateway.pid"))
            started_as = Path(gateway["argv"][0])
            if started_as.is_absolute():
                yield started_as.parent


def plugins_report(home: HomeDir) -> dict[str, Any] | None:
    """Read what the plugin in a running gateway says, in the file that it keeps locked."""
    with suppress(McpOAuthError):
        if home.state.is_locked(_PLUGINS_LOCK):
            return object_in(home.state.contents(_PLUGINS_LOCK))
    return None


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))
