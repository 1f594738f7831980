"""A home of our own, for a machine on which no agent keeps logins itself."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..agents.agent import shared_skills
from ..errors import Finding
from ..files.folder import MIB, File, Folder
from ..files.user_files import absolute
from ..store.home_dir import HomeDir
from ..store.login import Login, Part
from ..store.records import Plan
from .config import KEY_FILE, NAME
from .configured import Configured
from .entry import Entry
from .home import Home, Route, Situation, Wording

_MARK = ".standalone"  # An agent may start the proxy without XDG_STATE_HOME.


def usual_path(environ: Mapping[str, str]) -> Path:
    state = environ.get("XDG_STATE_HOME", "")  # The XDG specification ignores a relative one.
    return absolute(state if os.path.isabs(state) else "~/.local/state", environ) / "mcp-oauth"


def is_at(path: Path, environ: Mapping[str, str]) -> bool:
    return path == usual_path(environ) or os.path.exists(path / _MARK)


class Standalone(Configured):
    """Every agent reaches its logins through the proxy, so only we read its files."""

    words = Wording(
        name="mcp-oauth",
        process="agent",
        config=NAME,
        home_variable="XDG_STATE_HOME",
        key_file=KEY_FILE,
    )
    how_to_reload = "A running agent picks this up by itself."
    how_to_restart = "Restart the agent."
    id = None

    @property
    def skills(self) -> Folder:
        return shared_skills(self.given_environ)

    def make_home(self) -> None:
        super().make_home()
        self.home.edit(_MARK, lambda _: b"", MIB, mode=None)

    def _proxy_for(self, plan: Plan, situation: Situation) -> None:
        return None

    def require_client(self, entry: Entry, client_id: str, secret: str | None) -> None:
        """The stored client is always the one that is used."""

    def profiles(self) -> Sequence[Home]:
        return []

    @property
    def neighbours(self) -> Sequence[HomeDir]:
        return []

    def objection(self, part: Part, file: File) -> None:
        return None

    def findings_of_replacing(self, old: Login, plan: Plan) -> list[Finding]:
        return []

    def how_to_pick_up(self, findings: Sequence[Finding], is_new: bool) -> str:
        return self.how_to_reload

    def may_be_refreshing(self, entry: Entry) -> bool:
        return False

    def route(self, is_remote: bool, has_ssh_terminal: bool) -> Route:
        if is_remote and not has_ssh_terminal:
            steps = "Run `mcp-oauth authorize URL`, send the link, and `exchange` the paste."
            return Route("chat", f"{steps} Then `connect` your agents.")
        return Route("terminal", "Run `mcp-oauth login URL`. Then `connect` your agents.")
