"""After a login is stored: prove it with a live request, and put it in the agent's config."""

from contextlib import suppress
from dataclasses import replace

from .. import redact
from ..credential.check import Gatherer, judge
from ..credential.evidence import Mode, Purpose, read_settled
from ..errors import Finding, McpOAuthError
from ..home.server import Server
from ..machine.uses import is_proxied
from ..report.findings import Occasion, situation
from ..report.report import Report, report_on

_MODE = Mode(Purpose.NEW_LOGIN, write=True)


def activate(server: Server, findings: list[Finding], ends_a_lapse: bool = True) -> Report:
    # The probe comes first, because it tells which transport the entry needs.
    proving = _as_oauth(server)
    evidence = Gatherer(proving, _MODE, read_settled(proving)).gather()
    plan = evidence.after.plan
    if plan and not plan.options.no_config:
        seen = situation(server, evidence, evidence.disk.journal)
        findings = [*server.home.use_login(plan, seen), *findings]
    current = server.reloaded()
    change = config_change(server, current)
    occasion = Occasion(findings, "login", change is not None, ends_a_lapse)
    if is_proxied(current):
        with suppress(McpOAuthError):
            current.remember_environment()
    if current.uses_key(evidence.after):
        current = _as_oauth(current)
    return replace(report_on(judge(current, _MODE, evidence), occasion), config_change=change)


def config_change(before: Server, after: Server) -> str | None:
    """In words. None where the entry is as it was."""
    name, words = after.name, after.words
    if before.home.written(name) == after.home.written(name):
        return None
    did = "Changed the entry" if before.entry else "Added an entry"
    change = redact.printable(f"{did} for {name} in {after.home.path / words.config}.")
    if after.entry and after.entry.proxied and not (before.entry and before.entry.proxied):
        change += f" It starts our proxy, since {words.name} would not cope with this login alone."
    return change


def _as_oauth(server: Server) -> Server:
    """It is the new token that must be proved, even where the entry still has a key."""
    return server._replace(entry=server.entry and server.entry._replace(uses_oauth=True))
