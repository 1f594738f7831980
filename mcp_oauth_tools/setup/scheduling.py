"""Schedules keepalive by the best means that the machine has."""

import shlex

from .. import clock, redact
from ..codes import Failure, Notice
from ..errors import McpOAuthError
from ..home.additions import INTERVAL, NOWHERE, Scheduler
from ..home.home import Home
from ..results import Finding
from ..store.schedule import Schedule, schedule_file
from .outcome import Done
from .systemd import SystemdTimer


def add(home: Home, program: list[str], deliver: str | None, dry_run: bool) -> Done:
    schedulers = _schedulers(home)
    chosen = next((each for each in schedulers if each.is_available), None)
    if chosen is None:
        _note(home, "cron", dry_run)
        findings = [_line_for_cron(home, program), _of_alerts(False, deliver)]
        return Done(None, False, "not scheduled", findings)
    is_changed = chosen.install(program, deliver, dry_run)
    for lesser in schedulers[schedulers.index(chosen) + 1 :]:
        is_changed |= lesser.remove(dry_run)
    job = chosen.job
    is_ours = job is None or job.is_ours
    _note(home, chosen.name if is_ours else None, dry_run)
    how = f"every {clock.span(INTERVAL)}, by {chosen.title}" if is_ours else "by a job of your own"
    alerts = _of_alerts(chosen is home.cron, deliver or (job.deliver if job else None))
    return Done(chosen.path, is_changed, f"scheduled {how}", [*chosen.findings(), alerts])


def remove(home: Home, dry_run: bool) -> Done:
    removed = [each for each in _schedulers(home) if each.remove(dry_run)]
    is_by_cron = Schedule.of(home).scheduler == "cron"
    if home.state.status() and not dry_run:
        schedule_file(home).update(lambda past: past.but(scheduler=None, gaps=()))
    job = home.cron.job if home.cron else None
    state = "left to a job of your own" if job and not job.is_ours else "unscheduled"
    state += ". Take its line out of your crontab" * is_by_cron
    return Done(removed[0].path if removed else None, bool(removed), state)


def test_alert(home: Home, dry_run: bool) -> Done:
    job = home.cron.job if home.cron else None
    if dry_run:
        return Done(None, False, "not sent in a dry run")
    if not (home.cron and job and job.deliver):
        message = "No alert was sent, since keepalive has no chat to send one to."
        raise McpOAuthError(Failure.ALERT_FAILED, message, "Give --deliver too.")
    if not job.is_ours:
        message = "No alert was sent, since the job's script is your own."
        raise McpOAuthError(
            Failure.ALERT_FAILED, message, f"Delete {home.cron.path}, and run this again."
        )
    home.cron.send_test_alert()
    return Done(None, False, f"sent to {job.deliver}")


def _schedulers(home: Home) -> list[Scheduler]:
    timer = SystemdTimer(home, home.context.environ)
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
