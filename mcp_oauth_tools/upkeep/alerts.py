"""Tells the operator of each change of verdict exactly once, in a chat or by their own command."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass

from .. import clock, inert, startup
from ..codes import Code, Failure, Notice, Reason, Verdict
from ..errors import Finding, McpOAuthError, NextStep, Started
from ..home.home import Home
from ..home.server import Server
from ..login.invite import is_for_private_chat, link_for_person
from ..report.findings import account_change
from ..report.report import title
from ..store.journal import Audience, News
from ..wording.for_chat import ask_in_private, with_command
from .visit import VisitResult


@dataclass(frozen=True)
class Change:
    """A change of verdict that keepalive announces."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    at: float
    """When it was seen, in seconds since the epoch."""
    verdict: Verdict
    """The verdict now. Any login that works is TOKEN_OK."""
    previous: Verdict
    """The verdict that was last announced."""
    reason: Notice | Code
    """The verdict's reason, or the finding that puts a good login at risk."""
    message: str
    """Ready to send to a person, with the link in it."""
    next_step: NextStep
    """What to run once the person answers."""
    authorize_url: str | None
    """The link, where a login is needed."""


def announce(
    result: VisitResult, audience: Audience, deliver: Callable[[Change], None]
) -> Change | None:
    """Deliver a change that `audience` has not heard of. If `deliver` raises, it stays unheard."""
    store, news = result.server.store, _news(result)
    if news is None or _is_same(result.journal.told.get(audience, News()), news):
        return None
    with ExitStack() as stack:
        try:
            stack.enter_context(store.home.state.lock(f"{store.stem}.announce.lock", patience=0))
            heard = store.journal.load().told.get(audience, News())
        except McpOAuthError as error:
            if error.code is Reason.LOCK_TIMEOUT:
                return None  # An overlapping pass is announcing it.
            heard = News()  # With nowhere to remember, repeating beats silence.
        if _is_same(heard, news):
            return None
        link, failure = (None, None) if result.is_overtaken() else _link(result)
        if result.is_overtaken():
            return None
        told = news.but(
            lacks_link=failure is not None and failure.is_outage,
            taken_over_at=news.taken_over_at or heard.taken_over_at,
        )
        if _is_same(heard, told):
            return None
        deliver(change := _describe(result, heard, link, failure, audience))
        store.journal.note(lambda past: past.but(told={**past.told, audience: told}))
        return change


def forget_undelivered(home: Home, servers: list[Server]) -> None:
    """Make news again of what the last pass printed, if the agent's cron could not deliver it."""
    with suppress(McpOAuthError):
        job = home.cron.job if home.cron else None
        # With several chats, the others would hear it at every pass.
        if job and job.delivery_error and not re.search(r",|^all$", job.deliver or ""):
            for server in (each for each in servers if each.home is home):
                server.store.journal.note(
                    lambda past: past.but(told={**past.told, "output": News()})
                )


def run_hook(command: str, patience: float, change: Change) -> None:
    """Run the operator's command. The shell sees only that: the event goes to standard input."""
    event = json.dumps(asdict(change, dict_factory=_public)).encode() + b"\n"
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=sys.__stderr__,
        env=startup.environ_for_others(),
        start_new_session=True,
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


def _is_same(heard: News, news: News) -> bool:
    """Say whether the news was heard. A revoked session whose grant then goes is the one death."""
    if heard.verdict.is_dead and news.verdict.is_dead:
        heard = heard.but(verdict=news.verdict)
    return heard.dump() == news.but(taken_over_at=news.taken_over_at or heard.taken_over_at).dump()


def _news(result: VisitResult) -> News | None:
    """Give what there is to tell of a login, if anything."""
    report, journal = result.report, result.journal
    if report.reason in (Reason.INTERRUPTED, Reason.VARIABLE_HIDDEN):
        return None
    if result.alarm:
        return News(finding=result.alarm.code)
    is_unwanted = journal.is_logged_out or any(f.code is Notice.LEFTOVERS for f in report.findings)
    if result.is_blip or (report.verdict is Verdict.NOT_LOGGED_IN and is_unwanted):
        return None
    if report.verdict.is_good:
        # A pass that paused and asked nothing has seen only some findings.
        known = journal.ownership
        taken_over_at = known.since if known and known.taken_from else None
        return News(taken_over_at=taken_over_at) if report.steps else None
    logged_in_at = journal.logged_in_at if report.verdict.needs_login else None
    return News(verdict=report.verdict, logged_in_at=logged_in_at)


def _link(result: VisitResult) -> tuple[Started | None, McpOAuthError | None]:
    if result.alarm or not result.report.verdict.needs_login:
        return None, None
    try:
        return link_for_person(result.server, result.journal.missing_scope), None
    except McpOAuthError as error:
        return None, error


def _account_change(result: VisitResult, heard: News) -> Finding | None:
    known = result.journal.ownership
    if not (known and known.taken_from and result.report.verdict.is_good):
        return None
    is_news = known.since != heard.taken_over_at
    return account_change(result.server, known.taken_from, known.account) if is_news else None


def _describe(
    result: VisitResult,
    heard: News,
    link: Started | None,
    failure: McpOAuthError | None,
    audience: Audience,
) -> Change:
    report, alarm = result.report, result.alarm
    step = link.next_step if link else report.next_step
    if link and audience == "output" and is_for_private_chat(result.server, link):
        link, step = None, NextStep(ask_in_private(report.name), needs_person=True)
    where = title(report.name, report.profile)
    if alarm:
        if alarm is not report.blocker:
            step = NextStep(alarm.remedy, alarm.command, alarm.needs_person)
        state = "has a good login, but there is" if report.verdict.is_good else "has"
        lines = [f"{where} {state} a problem. {alarm.message}", with_command(step)]
    elif change := _account_change(result, heard):
        step = NextStep(change.remedy, change.command, change.needs_person)
        alarm, lines = change, [change.message, with_command(step)]
    elif report.verdict.is_good:
        lines = [f"{where} works again."]
    else:
        lines = [f"{where} is {report.verdict}. {report.summary}"]
        lines += [each.message for each in report.findings if each.code is Notice.KEEPS_REVOKING]
        if failure:
            lines.append(f"No link could be made: {failure.message}")
        lines.append(f"\n{link.message}" if link else with_command(step))
    return Change(
        name=report.name,
        profile=report.profile,
        at=clock.now(),
        verdict=Verdict.TOKEN_OK if report.verdict.is_good else report.verdict,
        previous=heard.verdict,
        reason=alarm.code if alarm else report.reason,
        message=inert.text("\n".join(lines)),
        next_step=step,
        authorize_url=link.authorize_url if link else None,
    )


def _hook_failed(change: Change, how: str) -> McpOAuthError:
    message = f"The --on-change command {how} for {change.name}."
    return McpOAuthError(
        Failure.HOOK_FAILED, message, "Check the command. The next pass runs it again."
    )


def _public(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if not name.startswith("_")}
