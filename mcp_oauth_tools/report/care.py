"""Whether a home is looked after: by the plugin, and by a schedule for keepalive."""

from contextlib import suppress
from dataclasses import dataclass

from .. import clock
from ..codes import Notice
from ..errors import McpOAuthError
from ..home.additions import INTERVAL, CronJob, PluginState
from ..home.home import Home
from ..results import Finding
from ..store.schedule import Schedule

_MISSED_PASSES = 3


@dataclass(frozen=True)
class KeepaliveState:
    """The schedule of keepalive in one home."""

    scheduler: str | None
    """What runs it, where that is known: "hermes", "systemd" or "cron"."""
    deliver: str | None
    """The chat that its alerts go to."""
    last_run_at: float | None
    """When its last pass began, in seconds since the epoch."""
    stopped: bool
    """Whether there is a schedule, and it has missed three passes."""


@dataclass(frozen=True)
class HomeStatus:
    """What looks after the logins of one home."""

    profile: str
    """The profile's name."""
    plugin: PluginState | None
    """None for a home that no agent with a chat has."""
    keepalive: KeepaliveState
    """When keepalive last ran."""
    findings: list[Finding]
    """What is wrong with either."""


def status_of_home(home: Home) -> HomeStatus:
    plugin, cron = home.plugin, home.cron
    schedule, job = Schedule.of(home), None
    findings: list[Finding] = []
    with suppress(McpOAuthError):  # Each server's own row says why the home cannot be read.
        job = cron.job if cron else None
        findings += plugin.findings() if plugin else ()
    interval = INTERVAL if schedule.scheduler else schedule.rhythm
    silence = clock.now() - max(schedule.last_run_at or 0, schedule.scheduled_at)
    state = KeepaliveState(
        scheduler=cron.name if cron and job else schedule.scheduler,
        deliver=job.deliver if job else None,
        last_run_at=schedule.last_run_at,
        stopped=interval is not None and silence > _MISSED_PASSES * max(interval, INTERVAL),
    )
    if state.stopped:
        findings.append(_stopped(home, job, silence))
    if job and job.delivery_error:
        message = f"The last alert was not delivered: {job.delivery_error}."
        command = home.command("setup", None, "--test-alert")
        findings.append(Finding.of(Notice.ALERT_UNDELIVERED, message, "Check its chat.", command))
    return HomeStatus(home.profile, plugin.state if plugin else None, state, findings)


def _stopped(home: Home, job: CronJob | None, silence: float) -> Finding:
    cause = f"Its job runs only while the {home.words.process} does. " if job else ""
    return Finding.of(
        Notice.KEEPALIVE_STOPPED,
        f"keepalive is scheduled, but has not run for {clock.span(silence)}.",
        f"{cause}Check the schedule, or set it up again.",
        home.command("setup"),
    )
