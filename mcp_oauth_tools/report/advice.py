"""The one thing to do next."""

from ..codes import Notice, Reason, Trait, Verdict
from ..credential.case import Check
from ..errors import Finding, NextStep
from ..home.server import Server
from ..machine.agents import agents_found
from ..machine.uses import listed, uses_of

_NEW_SECRET = (
    "Check the client's id and --auth-method at the provider, and log in with its present secret "
    "on standard input."
)
_KEEP_THE_LOGIN = "Do not log in again: nothing shows that the login is at fault."


def next_step(check: Check, findings: list[Finding]) -> NextStep:
    server, ruling, renewal = check.server, check.ruling, check.evidence.renewal
    if ruling.verdict is Verdict.REFRESH_FIXED and renewal and not renewal.installed:
        return NextStep("Apply the fix with --write.", _diagnose(check, "--write"))
    if ruling.verdict.is_good:
        return _for_good_login(server, findings, _is_new_to_agent(check))
    if ruling.reason is Reason.REFRESH_SKIPPED:
        return NextStep("Diagnose with a refresh allowed.", _diagnose(check, "--write"))
    if ruling.verdict is Verdict.INCONCLUSIVE:
        message = f"{ruling.remedy or 'Try again later.'} {_KEEP_THE_LOGIN}"
        return NextStep(message, _diagnose(check))
    if ruling.verdict is Verdict.SETUP_BROKEN:
        for finding in findings:
            if finding.code.value == ruling.reason.value and finding.command:
                return NextStep(finding.remedy, finding.command, finding.needs_person)
        command = _log_in(check) if ruling.reason.has(Trait.MENDED_BY_LOGIN) else None
        return NextStep(
            ruling.remedy, command, needs_person=ruling.reason.has(Trait.NEEDS_JUDGEMENT)
        )
    if ruling.reason is Reason.KEY_REJECTED:
        message = "Make a new key at the provider, and give it to this command on standard input."
        return NextStep(message, server.command("use-key"), needs_person=True)
    if renamed := next((each for each in findings if each.code is Notice.LOGIN_RENAMED), None):
        return NextStep(f"{renamed.remedy} Otherwise log in.", renamed.command, needs_person=True)
    return _new_login(check)


def new_secret_step(server: Server) -> NextStep:
    """For a client that was made by hand, and that the provider now refuses."""
    if server.entry and server.entry.client_secret:
        message = (
            "Check the client's id at the provider, put its present secret where "
            f"{server.words.config} has the old one, and log in."
        )
        return NextStep(message, server.command("login"), needs_person=True)
    return NextStep(
        _NEW_SECRET, server.command("login", "--client-secret-stdin"), needs_person=True
    )


def _is_new_to_agent(check: Check) -> bool:
    """Whether a running agent has been without this login. It follows a refresh by itself."""
    disk = check.evidence.disk
    if check.mode.has_new_entry or any(each.makes_usable for each in check.evidence.repairs):
        return True
    is_back = disk.journal.death_of(disk.login) and not check.journal.dead
    is_proxied = check.server.entry and check.server.entry.proxied
    return bool(check.mode.ends_a_lapse or is_back) and not is_proxied


def _for_good_login(server: Server, findings: list[Finding], is_new: bool) -> NextStep:
    for finding in findings:
        if finding.severity == "error":
            # What matters only at the token's expiry does not keep the agent from connecting.
            is_cut_off = is_new or not finding.code.has(Trait.AT_EXPIRY)
            then = f" Then: {server.home.how_to_reload}" * is_cut_off
            prose, newline, lines = finding.remedy.partition("\n")
            return NextStep(f"{prose}{then}{newline}{lines}", finding.command, finding.needs_person)
    for finding in findings:
        if finding.code.has(Trait.LEADS_ON) and finding.command:
            return NextStep(f"{finding.remedy} Then: {server.home.how_to_reload}", finding.command)
    if not uses_of(server):
        found = agents_found(server.home)
        offer = f"Connect it to {listed(found)}." if found else "Install one, and connect it."
        command = server.command("connect", "--to", "all") if found else server.command("connect")
        return NextStep(f"No agent uses this login yet. {offer}", command, needs_person=True)
    if any(use.id == server.home.agent_id for use in uses_of(server)):
        return NextStep(server.home.how_to_pick_up(findings, is_new))
    return NextStep("Nothing to do. Its agents need no restart.")


def _new_login(check: Check) -> NextStep:
    evidence, ruling = check.evidence, check.ruling
    if ruling.verdict is Verdict.SCOPE_MISSING:
        wanted = evidence.missing_scope
        if wanted and evidence.before.has_asked_for(wanted):
            message = (
                "This login already asked for that scope. Log in again only once the person knows "
                "that their account may have it, and will approve it."
            )
            return NextStep(message, _log_in(check), needs_person=True)
        if wanted:
            message = "Log in again with the missing scope added to the present ones."
            return NextStep(message, _log_in(check, "--add-scope", wanted))
        message = "The server does not name the scope. Look it up, and log in with --add-scope."
        return NextStep(message, needs_person=True)
    plan, entry = evidence.before.plan, check.server.entry
    is_given = (plan and plan.has_given_secret) or (entry and entry.client_secret)
    if ruling.reason is Reason.CLIENT_REFUSED and is_given:
        return new_secret_step(check.server)
    if evidence.before.options.is_unattended:
        message = "Check this client's secret, key or assertion at the provider, then log in again."
        return NextStep(message, _log_in(check), needs_person=True)
    messages = {
        Verdict.NOT_LOGGED_IN: "Log in.",
        Verdict.SESSION_REVOKED: "Log in again. Refreshing cannot help.",
        Verdict.REFRESH_DEAD: "Log in again, or move to an API key with `mcp-oauth use-key`.",
    }
    return NextStep(messages[ruling.verdict], _log_in(check))


def _log_in(check: Check, *more: str) -> str | None:
    server, evidence = check.server, check.evidence
    is_known = evidence.before.plan or (server.entry and server.entry.url)
    url = [evidence.url] if evidence.url and not is_known else []
    return _if_showable(server, "login", url, more)


def _diagnose(check: Check, *more: str) -> str | None:
    given = {"--mcp-url": check.mode.mcp_url, "--token-endpoint": check.mode.token_endpoint}
    flags = [word for flag, url in given.items() if url for word in (flag, url)]
    return _if_showable(check.server, "diagnose", flags, more)


def _if_showable(server: Server, verb: str, urls: list[str], more: tuple[str, ...]) -> str | None:
    return (
        server.command(verb, *urls, *more) if all(map(server.redactor.is_showable, urls)) else None
    )
