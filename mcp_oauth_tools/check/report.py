"""A check's conclusion, as data that is safe to print."""

from dataclasses import dataclass, field
from typing import Literal

from .. import clock, scopes
from ..codes import Exit, Reason, Trait, Verdict
from ..errors import Finding, NextStep
from ..mcp.outcome import Probe
from . import advice, findings
from . import deaths as history
from .evidence import Evidence, Renewal
from .rules import Ruling


@dataclass(frozen=True)
class Step:
    name: str
    outcome: Literal["passed", "failed"]
    detail: str


@dataclass(frozen=True)
class Report:
    name: str
    profile: str
    verdict: Verdict
    reason: Reason
    summary: str
    next_step: NextStep
    findings: list[Finding] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    written: bool = False
    url: str | None = None
    scope: str | None = None
    expires_at: float | None = None
    has_refresh_token: bool = False

    @property
    def exit_code(self) -> Exit:
        return self.verdict.exit(self.written)

    @property
    def blocker(self) -> Finding | None:
        """What keeps Hermes from using a login that is good, or from renewing it."""
        errors = (finding for finding in self.findings if finding.severity == "error")
        return next(errors, None) if self.verdict.is_good else None

    @property
    def stops_hermes_now(self) -> bool:
        errors = (finding.code for finding in self.findings if finding.severity == "error")
        return self.verdict.is_good and not all(code.has(Trait.AT_EXPIRY) for code in errors)


def title(name: str, profile: str) -> str:
    return name if profile == "default" else f"{name} ({profile})"


def conclude(evidence: Evidence, ruling: Ruling, more: list[Finding] | None = None) -> Report:
    found = findings.collect(evidence, ruling, more or ())
    tokens = None if evidence.uses_key else evidence.after.tokens
    return Report(
        name=evidence.name,
        profile=evidence.home.profile,
        verdict=ruling.verdict,
        reason=ruling.reason,
        summary=ruling.summary + _how_long_it_lasted(evidence, ruling),
        next_step=advice.next_step(evidence, ruling, found),
        findings=found,
        steps=_steps(evidence),
        written=evidence.has_written,
        url=evidence.url and evidence.redactor.url(evidence.url),
        scope=scopes.shown(tokens.scope, evidence.redactor) if tokens else None,
        expires_at=tokens.expires_at if tokens else None,
        has_refresh_token=bool(tokens and tokens.refresh_token),
    )


def _how_long_it_lasted(evidence: Evidence, ruling: Ruling) -> str:
    deaths = history.deaths(evidence.journal.events)
    if not ruling.verdict.is_dead or not deaths or not deaths[-1].lasted:
        return ""
    is_this_login = deaths[-1].at >= (evidence.journal.logged_in_at or 0)
    return f" The login lasted {clock.span(deaths[-1].lasted)}." if is_this_login else ""


def _steps(evidence: Evidence) -> list[Step]:
    steps = [Step("mend", "passed", repair) for repair in evidence.mended]
    if evidence.stored:
        subject = "stored token" if evidence.before.tokens else "no token"
        steps.append(_of_probe("API key" if evidence.uses_key else subject, evidence.stored))
    if evidence.renewal:
        steps.append(_of_renewal(evidence.renewal))
    if evidence.renewed:
        steps.append(_of_probe("new token", evidence.renewed))
    return steps


def _of_probe(name: str, probe: Probe) -> Step:
    return Step(name, "passed" if probe.accepted else "failed", probe.detail)


def _of_renewal(renewal: Renewal) -> Step:
    if renewal.error:
        return Step("refresh", "failed", renewal.error.message)
    if renewal.adopted:
        detail = "Another process had just done it."
    elif renewal.installed:
        detail = "The provider issued a new token, which is saved."
    elif renewal.rotated:
        detail = (
            "The provider issued a new token, which is not saved. It also rotated the refresh "
            "token, and that one is saved, since the old one no longer works."
        )
    else:
        detail = "The provider issued a new token, which is not saved."
    return Step("refresh", "passed", detail)
