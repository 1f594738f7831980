"""The one thing to do next."""

from .. import scopes
from ..codes import Notice, Reason, Trait, Verdict
from ..errors import Finding, NextStep
from .evidence import Evidence
from .rules import Ruling

RELOAD = "Run /reload-mcp in the chat."
NEW_SECRET = (
    "Check the client's id and --auth-method at the provider, and log in with its present secret "
    "on standard input."
)
_RESTART_IF = "Restart the gateway only if a real call still fails after that."
_KEEP_THE_LOGIN = "Do not log in again: nothing shows that the login is at fault."


def missing_scope(evidence: Evidence) -> str | None:
    probe = evidence.latest
    refused = probe is not None and probe.code is Reason.INSUFFICIENT_SCOPE
    return (
        scopes.shown(probe.challenge.get("scope"), evidence.redactor) if probe and refused else None
    )


def next_step(evidence: Evidence, ruling: Ruling, findings: list[Finding]) -> NextStep:
    home, name, renewal = evidence.home, evidence.name, evidence.renewal
    if ruling.verdict is Verdict.REFRESH_FIXED and renewal and not renewal.installed:
        message = f"Apply the fix with --write. Then: {RELOAD}"
        return NextStep(message, _diagnose(evidence, "--write"))
    if ruling.verdict.is_good:
        return for_good_login(findings)
    if ruling.reason is Reason.REFRESH_SKIPPED:
        return NextStep("Diagnose with a refresh allowed.", _diagnose(evidence, "--write"))
    if ruling.verdict is Verdict.INCONCLUSIVE:
        message = f"{ruling.remedy or 'Try again later.'} {_KEEP_THE_LOGIN}"
        return NextStep(message, _diagnose(evidence))
    if ruling.verdict is Verdict.SETUP_BROKEN:
        for finding in findings:
            if finding.code.value == ruling.reason.value and finding.command:
                return NextStep(finding.remedy, finding.command, finding.needs_person)
        command = _log_in(evidence) if ruling.reason.has(Trait.MENDED_BY_LOGIN) else None
        return NextStep(
            ruling.remedy, command, needs_person=ruling.reason.has(Trait.NEEDS_JUDGEMENT)
        )
    if ruling.reason is Reason.KEY_REJECTED:
        message = "Make a new key at the provider, and give it to this command on standard input."
        return NextStep(message, home.command("use-key", name), needs_person=True)
    return _new_login(evidence, ruling)


def for_good_login(findings: list[Finding]) -> NextStep:
    if any(finding.code is Notice.RESTART_NEEDED for finding in findings):
        finish = "Restart the gateway: /reload-mcp would keep the old provider's metadata."
    else:
        finish = f"{RELOAD} {_RESTART_IF}"
    for finding in findings:
        if finding.severity == "error":
            prose, newline, lines = finding.remedy.partition("\n")
            message = f"{prose} Then: {finish}{newline}{lines}"
            return NextStep(message, finding.command, finding.needs_person)
    for finding in findings:
        if finding.code is Notice.HERMES_REFRESH_RISK and finding.command:
            return NextStep(f"{finish} {finding.remedy}", finding.command)
    return NextStep(finish)


def _new_login(evidence: Evidence, ruling: Ruling) -> NextStep:
    if ruling.verdict is Verdict.SCOPE_MISSING:
        wanted = missing_scope(evidence)
        if wanted and evidence.before.has_asked_for(wanted):
            message = (
                "This login already asked for that scope. Log in again only once the person knows "
                "that their account may have it, and will approve it."
            )
            return NextStep(message, _log_in(evidence), needs_person=True)
        if wanted:
            message = "Log in again with the missing scope added to the present ones."
            return NextStep(message, _log_in(evidence, "--add-scope", wanted))
        message = "The server does not name the scope. Look it up, and log in with --add-scope."
        return NextStep(message, needs_person=True)
    plan = evidence.before.plan
    if ruling.reason is Reason.CLIENT_REFUSED and plan and plan.has_given_secret:
        return NextStep(NEW_SECRET, _log_in(evidence, "--client-secret-stdin"), needs_person=True)
    if evidence.before.options.is_unattended:
        message = "Check this client's secret, key or assertion at the provider, then log in again."
        return NextStep(message, _log_in(evidence), needs_person=True)
    messages = {
        Verdict.NOT_LOGGED_IN: "Log in.",
        Verdict.SESSION_REVOKED: "Log in again. Refreshing cannot help.",
        Verdict.REFRESH_DEAD: "Log in again, or move to an API key with `mcp-oauth use-key`.",
    }
    return NextStep(messages[ruling.verdict], _log_in(evidence))


def _log_in(evidence: Evidence, *more: str) -> str | None:
    known = evidence.before.plan or (evidence.entry and evidence.entry.url)
    url = [evidence.url] if evidence.url and not known else []
    command = evidence.home.command("login", evidence.name, *url, *more)
    return command if all(map(evidence.redactor.is_showable, url)) else None


def _diagnose(evidence: Evidence, *more: str) -> str | None:
    given = {
        "--mcp-url": evidence.url if evidence.url_was_named else None,
        "--token-endpoint": evidence.named_token_endpoint,
    }
    flags = [word for flag, url in given.items() if url for word in (flag, url)]
    command = evidence.home.command("diagnose", evidence.name, *flags, *more)
    return command if all(map(evidence.redactor.is_showable, flags)) else None
