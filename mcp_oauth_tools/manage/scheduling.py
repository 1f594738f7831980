"""Schedules keepalive by the best means that the machine has: an agent's cron, or systemd."""

import os
import pwd
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import clock, environment, redact
from ..codes import Failure, Notice
from ..errors import Finding, McpOAuthError
from ..files.folder import Folder
from ..files.user_files import absolute
from ..home.additions import INTERVAL, NOWHERE, CronJob, Scheduler
from ..home.home import Home
from ..home.launch import run_as_owner
from ..models import digest
from ..store.schedule import Schedule, schedule_file

_LINGERING = Path("/var/lib/systemd/linger")


class PartResult(NamedTuple):
    """What one part of `setup` did."""

    place: Path | None
    changed: bool
    state: str  # In words: how it is now.
    findings: Sequence[Finding] = ()


def add(home: Home, program: list[str], deliver: str | None, dry_run: bool) -> PartResult:
    schedulers = _schedulers(home)
    chosen = next((each for each in schedulers if each.is_available), None)
    if chosen is None:
        _note(home, "cron", dry_run)
        findings = [_line_for_cron(home, program), _of_alerts(False, deliver)]
        return PartResult(None, False, "not scheduled", findings)
    is_changed = chosen.install(program, deliver, dry_run)
    for lesser in schedulers[schedulers.index(chosen) + 1 :]:
        is_changed |= lesser.remove(dry_run)
    job = chosen.job
    is_ours = job is None or job.is_ours
    _note(home, chosen.name if is_ours else None, dry_run)
    how = f"every {clock.span(INTERVAL)}, by {chosen.title}" if is_ours else "by a job of your own"
    alerts = _of_alerts(chosen is home.cron, deliver or (job.deliver if job else None))
    return PartResult(chosen.path, is_changed, f"scheduled {how}", [*chosen.findings(), alerts])


def remove(home: Home, dry_run: bool) -> PartResult:
    removed = [each for each in _schedulers(home) if each.remove(dry_run)]
    is_by_cron = Schedule.of(home).scheduler == "cron"
    if home.state.status() and not dry_run:
        schedule_file(home).update(lambda past: past.but(scheduler=None, gaps=()))
    job = home.cron.job if home.cron else None
    state = "left to a job of your own" if job and not job.is_ours else "unscheduled"
    if is_by_cron:
        state += ". Take its line out of your crontab"
    return PartResult(removed[0].path if removed else None, bool(removed), state)


def test_alert(home: Home, dry_run: bool) -> PartResult:
    job = home.cron.job if home.cron else None
    if dry_run:
        return PartResult(None, False, "not sent in a dry run")
    if not (home.cron and job and job.deliver):
        message = "No alert was sent, since keepalive has no chat to send one to."
        raise McpOAuthError(Failure.ALERT_FAILED, message, "Give --deliver too.")
    if not job.is_ours:
        message = "No alert was sent, since the job's script is your own."
        raise McpOAuthError(
            Failure.ALERT_FAILED, message, f"Delete {home.cron.path}, and run this again."
        )
    home.cron.send_test_alert()
    return PartResult(None, False, f"sent to {job.deliver}")


class _SystemdTimer:
    name, title = "systemd", "a systemd timer"

    def __init__(self, home: Home) -> None:
        self._home = home
        self._environ = environ = home.context.environ
        config = absolute(environ.get("XDG_CONFIG_HOME") or "~/.config", environ)
        self._folder = Folder.at(config / "systemd/user")
        unit = f"mcp-oauth-{home.profile}-{digest(home.real_path)[:6]}"
        self._service, self._timer = f"{unit}.service", f"{unit}.timer"

    @property
    def path(self) -> Path:
        return self._folder.path / self._timer

    @property
    def is_available(self) -> bool:
        """Whether this user's systemd answers. Root cannot reach another user's."""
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
        """Write the units, with our proxy and CA, as a timer has none of this shell's variables."""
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


def _schedulers(home: Home) -> list[Scheduler]:
    timer = _SystemdTimer(home)
    return [home.cron, timer] if home.cron else [timer]


def _note(home: Home, scheduler: str | None, dry_run: bool) -> None:
    if not dry_run and Schedule.of(home).scheduler != scheduler:
        schedule_file(home).update(
            lambda past: past.but(scheduler=scheduler, scheduled_at=clock.now())
        )


def _line_for_cron(home: Home, program: list[str]) -> Finding:
    words = [*program, "keepalive", "--only-changes", "--home", str(home.path)]
    command = shlex.join(words).replace("%", "\\%")  # crontab(5) takes it for a line break.
    line = f"*/{INTERVAL // clock.MINUTE} * * * * {command}"
    message = "This machine has no scheduler that mcp-oauth can set up."
    return Finding.of(Notice.NOT_SCHEDULED, message, f"Add this line with `crontab -e`.\n{line}")


def _of_alerts(has_chat: bool, deliver: str | None) -> Finding:
    if not has_chat:
        message = "Alerts cannot go to a chat, because no agent with a chat runs this schedule."
        remedy = (
            "`mcp-oauth status` shows what needs a person. For more, see keepalive's --on-change."
        )
        return Finding.of(Notice.NO_ALERTS, message, remedy, severity="error" if deliver else None)
    if deliver in (None, NOWHERE):
        remedy = "To hear when a login needs a person, add --deliver with a chat, such as telegram."
        return Finding.of(Notice.NO_ALERTS, "No alert will be sent.", remedy)
    message = (
        f"Alerts go to {redact.printable(deliver or '')}, each with a login link. Whoever "
        "reads that "
        "chat can open the link and connect their own account."
    )
    return Finding.of(Notice.ALERTS_HAVE_LINKS, message, "Use a chat that only the owner reads.")


def _quoted(word: str) -> str:
    """Quote a word as systemd.syntax(7) asks. A percent sign would begin a specifier."""
    escaped = re.sub(r'["\\\n]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%")}"'
