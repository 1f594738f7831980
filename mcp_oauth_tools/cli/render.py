"""How verdicts, findings and next steps look."""

from collections import Counter
from collections.abc import Mapping, Sequence

from .. import clock
from ..codes import Verdict
from ..errors import Finding, NextStep
from ..machine.lookup import Skipped
from ..report.report import Report, title
from .output import Output, Piece

_SEVERITIES = {
    "error": Piece("Problem:", "bold red"),
    "warning": Piece("Warning:", "bold yellow"),
    "info": Piece("Note:", "dim"),
}
MARKS = {
    "passed": Piece("ok  ", "green"),
    "failed": Piece("FAIL", "red"),
    "not_reached": Piece("--  ", "dim"),
}


def verdict(name: Verdict | None) -> Piece:
    if name is None:
        return Piece("not checked", "dim")
    return Piece(
        name, "green" if name.is_good else "yellow" if name is Verdict.INCONCLUSIVE else "red"
    )


def expiry(expires_at: float | None, verdict: Verdict | None = None) -> str:
    if expires_at is None or (verdict and verdict.is_dead):
        return "-"
    left = expires_at - clock.now()
    return f"in {clock.span(left)}" if left > 0 else f"{clock.span(left)} ago"


def findings(
    out: Output, found: Sequence[Finding], step: NextStep | None = None, indent: int = 0
) -> None:
    for finding in found:
        is_next = step is not None and step.answers(finding)
        text = finding.message if is_next else f"{finding.message} {finding.remedy}"
        out.prose(text, _SEVERITIES[finding.severity], indent)
        if finding.command and not (step and finding.command == step.command):
            out.command(finding.command, indent + 2)


def facts(out: Output, known: Mapping[str, object], indent: int = 2) -> None:
    width = max(map(len, known)) + 1
    for label, fact in known.items():
        if fact:
            out.prose(str(fact), Piece(label.ljust(width), "dim"), indent, hang=True)


def next_step(out: Output, step: NextStep) -> None:
    out.prose(step.message, Piece("Next:", "bold"))
    if step.command:
        out.command(step.command)


def headline(out: Output, found: Report) -> None:
    name = Piece(title(found.name, found.profile), "bold")
    out.line(name, "  ", verdict(found.verdict), Piece(f"  ({found.reason})", "dim"))


def report(out: Output, found: Report) -> None:
    if found.is_blocked_now:
        text = f"The login is good, but {found.words.name} cannot use {found.name} yet."
        out.line(Piece(text, "bold red"))
    elif found.blocker:
        out.line(Piece("The login works for now, but may not last.", "bold red"))
    headline(out, found)
    out.prose(found.summary)
    if found.account:
        out.prose(found.account, Piece("Account:", "dim"))
    if found.agents:
        out.prose(", ".join(found.agents), Piece("Used by:", "dim"))
    if found.steps:
        out.line()
    for step in found.steps:
        out.prose(
            f"{step.name[0].upper()}{step.name[1:]} - {step.detail}",
            MARKS[step.outcome],
            2,
            hang=True,
        )
    _conclusion(out, found)


def logged_in(out: Output, found: Report) -> None:
    if not found.verdict.is_good:
        out.line(Piece("The login is saved, but it is not shown to work.", "bold yellow"))
        report(out, found)
        return
    working_login(out, found)
    _conclusion(out, found)


def working_login(out: Output, found: Report) -> None:
    but = f", but {found.words.name} cannot use it yet" if found.is_blocked_now else ""
    out.line(
        Piece(f"Logged in to {title(found.name, found.profile)}{but}.", "bold"),
        "  ",
        verdict(found.verdict),
    )
    lasts = expiry(found.expires_at) if found.expires_at else "not stated"
    renewal = ", and a refresh token renews it" if found.has_refresh_token else ""
    scope = found.scope or "the provider's default"
    proof = found.steps[-1].detail
    facts(
        out, {"Account": found.account, "Proof": proof, "Scope": scope, "Expires": lasts + renewal}
    )


def overview(out: Output, reports: Sequence[Report]) -> None:
    """Show one row for each server, a count by verdict, and what to do about each bad row."""
    rows = [
        (
            title(r.name, r.profile),
            verdict(r.verdict),
            _why(r),
            expiry(r.expires_at, r.verdict),
            ", ".join(r.agents) or "-",
        )
        for r in reports
    ]
    out.table(("SERVER", "VERDICT", "REASON", "EXPIRES", "USED BY"), rows)
    words, counts = reports[0].words, Counter(each.verdict for each in reports)
    out.line()
    tally = ", ".join(f"{counts[name]} {name}" for name in Verdict if counts[name])
    blocked = sum(each.is_blocked_now for each in reports)
    out.prose(f"{tally}. {words.name} cannot use {blocked} of the good ones." if blocked else tally)
    for each in reports:
        if each.exit_code or any(finding.severity != "info" for finding in each.findings):
            out.line()
            trouble(out, each)
    mended = (each for each in reports if each.written and each.verdict.is_good)
    for step in dict.fromkeys(
        r.next_step for r in mended if not (r.blocker or r.next_step.command)
    ):
        out.line()
        out.prose(step.message, Piece("For what was mended:", "bold"))


def trouble(out: Output, found: Report, titled: bool = True) -> None:
    step, acts = found.next_step, bool(found.exit_code or found.blocker)
    if titled:
        out.prose(found.summary, Piece(f"{title(found.name, found.profile)}:", "bold"))
    else:
        out.prose(found.summary, indent=2)
    worth_telling = [
        f for f in found.findings if f.severity != "info" and f.message != found.summary
    ]
    findings(out, worth_telling, step if acts else None, indent=2)
    if acts:
        out.prose(step.message, indent=2)
        if step.command:
            out.command(step.command, indent=4)


def skipped(out: Output, passed_over: Sequence[Skipped]) -> None:
    if passed_over:
        names = ", ".join(f"{title(each.name, each.profile)} ({each.why})" for each in passed_over)
        out.prose(names + ".", Piece("Passed over:", "dim"))


def _conclusion(out: Output, found: Report) -> None:
    if found.config_change:
        out.line()
        out.prose(found.config_change)
    if found.findings:
        out.line()
    findings(out, found.findings, found.next_step)
    out.line()
    next_step(out, found.next_step)


def _why(found: Report) -> Piece:
    return Piece(f"but {found.blocker.code}", "red") if found.blocker else Piece(found.reason)
