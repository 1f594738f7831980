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
from ..diagnosis.verdicts import GOOD, NEEDS_LOGIN, Verdict
from ..errors import McpOAuthError, NextStep
from .keepalive import Upkeep
from .links import link_for_person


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
    store, report = upkeep.server.store, upkeep.report
    verdict = Verdict.TOKEN_OK.value if report.verdict in GOOD else report.verdict.value
    # A new login that dies between two passes is news, though the verdict is the same.
    news = f"{verdict} {upkeep.journal.logged_in_at}" if verdict in NEEDS_LOGIN else verdict
    if upkeep.is_blip or upkeep.journal.announced.get(audience, Verdict.TOKEN_OK) == news:
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(store.home.state.lock(f"{store.stem}.announce.lock", patience=0))
            heard = store.journal.load().announced.get(audience, Verdict.TOKEN_OK.value)
        except McpOAuthError as error:
            if error.code == "lock_timeout":
                return  # An overlapping pass is announcing it.
            heard = Verdict.TOKEN_OK.value  # With nowhere to remember, repeating beats silence.
        if heard != news:
            deliver(_describe(upkeep, verdict, previous=heard.split()[0]))
            with suppress(McpOAuthError):
                store.journal.update(
                    lambda past: past.but(announced={**past.announced, audience: news})
                )


def _describe(upkeep: Upkeep, verdict: str, previous: str) -> Change:
    report = upkeep.report
    link = link_for_person(upkeep.server, upkeep.missing_scope) if verdict in NEEDS_LOGIN else None
    where = report.name if report.profile == "default" else f"{report.name} ({report.profile})"
    if verdict in GOOD:
        lines = [f"{where} works again."]
    else:
        lines = [f"{where} is {verdict}. {report.summary}"]
        lines += [
            finding.message for finding in report.findings if finding.code == "keeps_revoking"
        ]
        lines.append(link.message if link else report.next_step.message)
    step = link.next_step if link else report.next_step
    url = link.authorize_url if link else None
    return Change(
        report.name,
        report.profile,
        clock.now(),
        verdict,
        previous,
        report.reason,
        "\n".join(lines),
        step,
        url,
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
    return McpOAuthError("hook_failed", message, "Check the command. The next pass runs it again.")
