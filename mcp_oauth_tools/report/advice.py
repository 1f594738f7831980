"""The one thing to do next."""

from ..codes import Notice, Reason, Trait, Verdict
from ..credential.remedies import diagnose_again, remedy_for
from ..credential.rules import Check
from ..home.server import Server
from ..machine.agents import agents_found
from ..machine.uses import listed, uses_of
from ..results import Finding, NextStep
from .findings import Occasion


def advise(check: Check, findings: list[Finding], occasion: Occasion) -> NextStep:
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
    """Whether a running agent has been without this login. It follows a refresh by itself."""
    disk = check.evidence.disk
    if occasion.has_new_entry or any(each.makes_usable for each in check.evidence.repairs):
        return True
    is_back = disk.journal.death_of(disk.login) and not check.journal.dead
    is_proxied = check.server.entry and check.server.entry.proxied
    return bool(occasion.ends_a_lapse or is_back) and not is_proxied


def _for_good_login(server: Server, findings: list[Finding], is_new: bool) -> NextStep:
    for finding in findings:
        if finding.severity == "error":
            # What matters only at the token's expiry does not keep the agent from connecting.
            is_cut_off = is_new or not finding.code.has(Trait.AT_EXPIRY)
            then = f" Then: {server.home.how_to_reload}" * is_cut_off
            prose, newline, lines = finding.remedy.partition("\n")
            return _by(finding, f"{prose}{then}{newline}{lines}")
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


def _by(finding: Finding, message: str) -> NextStep:
    return NextStep(message, finding.command, finding.needs_person, finding.code)
