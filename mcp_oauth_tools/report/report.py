"""A check's conclusion and the one thing to do next, as data that is safe to print."""

from dataclasses import dataclass, field
from typing import Literal

from .. import redact, scopes
from ..codes import Exit, Notice, Reason, Trait, Verdict
from ..credential.evidence import Evidence, Renewal
from ..credential.rules import Check, diagnose_again, remedy_for
from ..errors import Finding, NextStep
from ..home.home import Wording
from ..home.server import Server
from ..machine.agents import agents_found
from ..machine.uses import listed, users_of, uses_of
from ..mcp.outcome import Probe
from .findings import Occasion, findings_of


@dataclass(frozen=True)
class Step:
    """One thing that a check did."""

    name: str
    """What was tried, such as "stored token" or "refresh"."""
    outcome: Literal["passed", "failed"]
    """Whether it went well."""
    detail: str
    """What happened, in words."""


@dataclass(frozen=True)
class Report:
    """What a check found out about one login."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    verdict: Verdict
    """What to do about the login."""
    reason: Reason
    """Why. It is a stable string, listed in references/verdicts.md."""
    summary: str
    """The reason in words, which may change."""
    next_step: NextStep
    """The one thing to do next."""
    findings: list[Finding]
    """Whatever else there is to know, gravest first."""
    steps: list[Step]
    """What the check did, in order."""
    written: bool
    """Whether a credential or a repair was saved."""
    url: str | None
    """The server's URL, without the parts that may hold a key."""
    scope: str | None
    """The scope of the stored token."""
    expires_at: float | None
    """When the access token expires, in seconds since the epoch."""
    has_refresh_token: bool
    """Whether the login can be renewed."""
    account: str | None
    """Whose login it is, where the provider says. It is outside text, and no proof."""
    agents: list[str]
    """The agents that use it, named as for `connect`."""
    _words: Wording = field(repr=False)
    config_change: str | None = None
    """In words, where a login or a key has just added or changed the server's entry."""

    @property
    def words(self) -> Wording:
        """How to speak of the agent that the findings are about."""
        return self._words

    @property
    def as_whom(self) -> str:
        """The account, as words to put after "logged in". Empty where it is not known."""
        return f' as "{self.account}"' if self.account else ""

    @property
    def exit_code(self) -> Exit:
        """What `diagnose` exits with for this report."""
        return self.verdict.exit(self.written)

    @property
    def blocker(self) -> Finding | None:
        """What keeps the agent from using a login that is good, or from renewing it."""
        errors = (finding for finding in self.findings if finding.severity == "error")
        return next(errors, None) if self.verdict.is_good else None

    @property
    def is_blocked_now(self) -> bool:
        """Whether the login is good, and yet the agent cannot connect with it."""
        errors = (finding.code for finding in self.findings if finding.severity == "error")
        return self.verdict.is_good and not all(code.has(Trait.AT_EXPIRY) for code in errors)


def report_on(check: Check, occasion: Occasion) -> Report:
    server, evidence, ruling = check.server, check.evidence, check.ruling
    found = findings_of(check, occasion)
    tokens = None if evidence.disk.uses_key else evidence.after.tokens
    return Report(
        name=server.name,
        profile=server.home.profile,
        verdict=ruling.verdict,
        reason=ruling.reason,
        summary=check.summary,
        next_step=_advise(check, found, occasion),
        findings=found,
        steps=_steps(evidence),
        written=evidence.has_written or occasion.has_stored is not None,
        url=evidence.url and server.redactor.url(evidence.url),
        scope=scopes.shown(tokens.scope, server.redactor) if tokens else None,
        expires_at=tokens.expires_at if tokens else None,
        has_refresh_token=bool(tokens and tokens.refresh_token),
        account=account.label(server.redactor) if (account := evidence.account) else None,
        agents=users_of(server),
        _words=server.words,
        config_change=occasion.config_change,
    )


def title(name: str, profile: str) -> str:
    return name if profile == "default" else f"{name} ({profile})"


def config_change(before: Server, after: Server) -> str | None:
    """Say what a command did to a server's entry, or give None where it is as it was."""
    name, words = after.name, after.words
    if before.home.written(name) == after.home.written(name):
        return None
    did = "Changed the entry" if before.entry else "Added an entry"
    change = redact.printable(f"{did} for {name} in {after.home.path / words.config}.")
    if after.entry and after.entry.proxied and not (before.entry and before.entry.proxied):
        change += f" It starts our proxy, since {words.name} would not cope with this login alone."
    return change


def _advise(check: Check, findings: list[Finding], occasion: Occasion) -> NextStep:
    """Choose the one thing to do next. A finding may know a better way than the check itself."""
    ruling, renewal = check.ruling, check.evidence.renewal
    if ruling.verdict is Verdict.REFRESH_FIXED and renewal and not renewal.installed:
        return NextStep("Apply the fix with --write.", diagnose_again(check, "--write"))
    if ruling.verdict.is_good:
        return _for_good_login(check.server, findings, _is_new_to_agent(check, occasion))
    for finding in findings:
        is_the_cause = finding.code.value == ruling.reason.value
        if ruling.verdict is Verdict.SETUP_BROKEN and is_the_cause and finding.command:
            return _by(finding, finding.remedy)
        is_for_a_login = ruling.verdict.needs_login and ruling.reason is not Reason.KEY_REJECTED
        if finding.code is Notice.LOGIN_RENAMED and is_for_a_login:
            return _by(finding, f"{finding.remedy} Otherwise log in.")
    return remedy_for(check)


def _is_new_to_agent(check: Check, occasion: Occasion) -> bool:
    """Say whether a running agent has been without this login. It follows a refresh by itself."""
    disk = check.evidence.disk
    is_switched = occasion.config_change or occasion.has_stored == "key"
    if is_switched or any(each.makes_usable for each in check.evidence.repairs):
        return True
    is_back = disk.journal.death_of(disk.login) and not check.journal.dead
    is_proxied = check.server.entry and check.server.entry.proxied
    return bool(occasion.ends_a_lapse or is_back) and not is_proxied


def _for_good_login(server: Server, findings: list[Finding], is_new: bool) -> NextStep:
    for finding in findings:
        if finding.severity == "error":
            # What matters only at the token's expiry does not keep the agent from connecting.
            is_cut_off = is_new or not finding.code.has(Trait.AT_EXPIRY)
            then = f" Then: {server.home.how_to_reload}" if is_cut_off else ""
            prose, newline, lines = finding.remedy.partition("\n")
            return _by(finding, f"{prose}{then}{newline}{lines}")
    leading = [each for each in findings if each.code.has(Trait.LEADS_ON)]
    if first := min(leading, key=lambda each: not each.command, default=None):
        is_of_another_agent = first.code in (Notice.ENTRY_SHADOWED, Notice.ENTRY_AMBIGUOUS)
        needs_reload = first.command and not is_of_another_agent
        then = f" Then: {server.home.how_to_reload}" if needs_reload else ""
        return _by(first, first.remedy + then)
    if not uses_of(server):
        if (binding := server.store.binding()) and binding.plan.adopted_for:
            return NextStep("Move the agents' entries to it.", server.home.command("adopt"))
        found = [each for each in agents_found(server.home) if not each.is_a_bot]
        offer = f"Connect it to {listed(found)}." if found else "Connect one."
        command = server.command("connect", "--to", "all") if found else server.command("connect")
        return NextStep(f"No agent uses this login yet. {offer}", command, needs_person=True)
    if any(use.id == server.home.agent_id for use in uses_of(server)):
        return NextStep(server.home.how_to_pick_up(findings, is_new))
    return NextStep("Nothing to do. Its agents need no restart.")


def _by(finding: Finding, message: str) -> NextStep:
    return NextStep(message, finding.command, finding.needs_person, finding)


def _steps(evidence: Evidence) -> list[Step]:
    steps = [Step("mend", "passed", each.description) for each in evidence.repairs]
    if evidence.stored:
        subject = "stored token" if evidence.before.tokens else "no token"
        steps.append(_of_probe("API key" if evidence.disk.uses_key else subject, evidence.stored))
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
