"""Tells the operator of each change of verdict exactly once."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass

from .. import clock
from ..check.report import title
from ..codes import Failure, Notice, Reason, Verdict
from ..errors import McpOAuthError, NextStep
from ..login.start import Started, link_for_person
from .outcome import Upkeep

_ALL_WELL = Verdict.TOKEN_OK.value
_LINK_OWED = " without a link"


@dataclass(frozen=True)
class Change:
    name: str
    profile: str
    at: float
    verdict: str
    previous: str
    reason: str
    message: str  # Ready to send to a person.
    next_step: NextStep
    authorize_url: str | None


def announce(upkeep: Upkeep, audience: str, deliver: Callable[[Change], None]) -> None:
    """Delivers a change that `audience` has not heard of. If `deliver` raises, it stays unheard."""
    store, news = upkeep.server.store, _news(upkeep)
    if news is None or _is_same(upkeep.journal.announced.get(audience, _ALL_WELL), news):
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(store.home.state.lock(f"{store.stem}.announce.lock", patience=0))
            heard = store.journal.load().announced.get(audience, _ALL_WELL)
        except McpOAuthError as error:
            if error.code is Reason.LOCK_TIMEOUT:
                return  # An overlapping pass is announcing it.
            heard = _ALL_WELL  # With nowhere to remember, repeating beats silence.
        if _is_same(heard, news):
            return
        link, failure = _link(upkeep)
        told = news + _LINK_OWED if failure and failure.is_outage else news
        if not _is_same(heard, told):
            deliver(_describe(upkeep, heard.split()[0], link, failure))
            with suppress(McpOAuthError):
                store.journal.update(
                    lambda past: past.but(announced={**past.announced, audience: told})
                )


def _is_same(heard: str, news: str) -> bool:
    """A revoked session whose grant then goes too is still the one death."""
    return (
        len({each.replace(Verdict.SESSION_REVOKED, Verdict.REFRESH_DEAD) for each in (heard, news)})
        == 1
    )


def _news(upkeep: Upkeep) -> str | None:
    """A verdict, and whatever makes the same verdict news again. None is nothing to tell."""
    report, journal = upkeep.report, upkeep.journal
    if report.reason is Reason.INTERRUPTED:
        return None
    if upkeep.alarm:
        return f"{_ALL_WELL} {upkeep.alarm.code}"
    is_unwanted = journal.is_logged_out or any(f.code is Notice.LEFTOVERS for f in report.findings)
    if upkeep.is_blip or (report.verdict is Verdict.NOT_LOGGED_IN and is_unwanted):
        return None
    if report.verdict.is_good:
        # A pass that paused and asked nothing has seen only some findings.
        return _ALL_WELL if report.steps else None
    if report.verdict.needs_login:  # A new login may have died between two passes.
        return f"{report.verdict} {journal.logged_in_at}"
    return report.verdict.value


def _link(upkeep: Upkeep) -> tuple[Started | None, McpOAuthError | None]:
    if upkeep.alarm or not upkeep.report.verdict.needs_login:
        return None, None
    try:
        return link_for_person(upkeep.server, upkeep.missing_scope), None
    except McpOAuthError as error:
        return None, error


def _describe(
    upkeep: Upkeep, previous: str, link: Started | None, failure: McpOAuthError | None
) -> Change:
    report, alarm = upkeep.report, upkeep.alarm
    step = link.next_step if link else report.next_step
    where = title(report.name, report.profile)
    if alarm:
        if alarm is not report.blocker:
            step = NextStep(alarm.remedy, alarm.command, alarm.needs_person)
        state = "has a good login, but there is" if report.verdict.is_good else "has"
        lines = [f"{where} {state} a problem. {alarm.message}", step.message]
    elif report.verdict.is_good:
        lines = [f"{where} works again."]
    else:
        lines = [f"{where} is {report.verdict}. {report.summary}"]
        lines += [each.message for each in report.findings if each.code is Notice.KEEPS_REVOKING]
        if failure:
            lines.append(f"No link could be made: {failure.message}")
        lines.append(link.message if link else report.next_step.message)
    return Change(
        name=report.name,
        profile=report.profile,
        at=clock.now(),
        verdict=_ALL_WELL if report.verdict.is_good else report.verdict,
        previous=previous,
        reason=alarm.code if alarm else report.reason,
        message="\n".join(lines),
        next_step=step,
        authorize_url=link.authorize_url if link else None,
    )


def run_hook(command: str, patience: float, change: Change) -> None:
    """The shell sees only the operator's own command. The event goes to its standard input."""
    event = json.dumps(asdict(change)).encode() + b"\n"
    with subprocess.Popen(
        command, shell=True, stdin=subprocess.PIPE, stdout=sys.__stderr__, start_new_session=True
    ) as hook:
        try:
            hook.communicate(event, timeout=patience)
        except subprocess.TimeoutExpired:
            raise _hook_failed(change, f"did not finish within {patience:g} s") from None
        finally:
            if hook.returncode is None:
                os.killpg(hook.pid, signal.SIGKILL)
    if hook.returncode:
        raise _hook_failed(change, f"exited with {hook.returncode}")


def _hook_failed(change: Change, how: str) -> McpOAuthError:
    message = f"The --on-change command {how} for {change.name}."
    return McpOAuthError(
        Failure.HOOK_FAILED, message, "Check the command. The next pass runs it again."
    )
