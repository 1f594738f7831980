"""Schedules keepalive by a systemd timer of the user's."""

import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from .. import clock, environment
from ..codes import Notice
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..files.user_files import absolute
from ..home.additions import INTERVAL, CronJob
from ..home.programs import run_as_owner
from ..models import digest
from ..results import Finding
from ..store.home_dir import HomeDir

_LINGERING = Path("/var/lib/systemd/linger")


class SystemdTimer:
    name, title = "systemd", "a systemd timer"

    def __init__(self, home: HomeDir, environ: Mapping[str, str]) -> None:
        self._home = home
        self._environ = environ
        config = absolute(environ.get("XDG_CONFIG_HOME") or "~/.config", environ)
        self._folder = Folder.at(config / "systemd/user")
        unit = f"mcp-oauth-{home.profile}-{digest(home.real_path)[:6]}"
        self._service, self._timer = f"{unit}.service", f"{unit}.timer"

    @property
    def path(self) -> Path:
        return self._folder.path / self._timer

    @property
    def is_available(self) -> bool:
        """Root cannot reach another user's systemd."""
        return self._home.folder.guest_of is None and self._says_yes("show-environment")

    @property
    def job(self) -> CronJob | None:
        return CronJob() if os.path.exists(self.path) else None

    def findings(self) -> Iterator[Finding]:
        with suppress(KeyError):
            if not os.path.exists(_LINGERING / pwd.getpwuid(os.geteuid()).pw_name):
                message = "The timer runs only while you are logged in."
                remedy = "To keep it running, run `loginctl enable-linger`."
                yield Finding.of(Notice.NOT_LINGERING, message, remedy)

    def install(self, program: list[str], deliver: str | None, dry_run: bool) -> bool:
        units = self._units(program)
        stale = [
            n for n, text in units.items() if not (f := self._folder.read(n)) or f.data != text
        ]
        if not stale and self._says_yes("is-active", self._timer):
            return False
        if not dry_run:
            for name in stale:
                self._folder.write(name, units[name])  # Private: a proxy's URL may have a password.
            self._systemctl("daemon-reload")
            self._systemctl("enable", "--now", self._timer)
        return True

    def remove(self, dry_run: bool) -> bool:
        if not any(self._service in name or self._timer in name for name in self._folder.names()):
            return False
        if not dry_run:
            if self.job:
                self._systemctl("disable", "--now", self._timer)
            for name in (self._timer, self._service):
                self._folder.remove(name)
            self._systemctl("daemon-reload")
        return True

    def _units(self, program: list[str]) -> dict[str, bytes]:
        """A timer has none of this shell's variables, and may need its proxy and its CA."""
        arguments = [*program[1:], "keepalive", "--home", str(self._home.path)]
        words = [program[0], *(word.replace("$", "$$") for word in arguments)]
        variables = environment.to_remember(self._environ, ())
        service = [
            *("[Unit]", "Description=Keep MCP logins alive", "", "[Service]", "Type=oneshot"),
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
            f"ExecStart={' '.join(map(_quoted, words))}",
            "SuccessExitStatus=4 5 6",
        ]
        timer = [
            "[Timer]",
            f"OnCalendar=*:0/{INTERVAL // clock.MINUTE}",
            "",
            "[Install]",
            "WantedBy=timers.target",
        ]
        texts = {self._service: service, self._timer: timer}
        return {name: "\n".join([*lines, ""]).encode() for name, lines in texts.items()}

    def _systemctl(self, *words: str) -> None:
        run_as_owner(self._home, ["systemctl", "--user", *words], self._environ, {})

    def _says_yes(self, *words: str) -> bool:
        with suppress(McpOAuthError):
            self._systemctl(*words)
            return True
        return False


def _quoted(word: str) -> str:
    """systemd.syntax(7). A percent sign would begin a specifier."""
    escaped = re.sub(r'["\\\n]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%")}"'
