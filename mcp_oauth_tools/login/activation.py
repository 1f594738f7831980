"""After a login is stored: prove it with a live request, and put it in config.yaml."""

from dataclasses import replace

from ..agents.hermes import changes as entries
from ..check.gather import gather, report_on
from ..check.mode import Policy
from ..check.report import Report
from ..errors import Finding
from ..servers.server import Server


def activate(server: Server, findings: list[Finding]) -> Report:
    # The probe comes first, because it tells which transport the entry needs.
    evidence = gather(_as_oauth(server), Policy(write=True, is_new_login=True))
    plan = evidence.after.plan
    if plan and not plan.options.no_config:
        dialect = evidence.latest.dialect if evidence.latest else None
        findings = [*entries.apply(server, entries.for_login(server, plan, dialect)), *findings]
    current = server.reloaded()
    evidence.entry, evidence.config_error = current.entry, current.gateway.config.error
    if current.uses_key(evidence.after):
        evidence.entry = _as_oauth(current).entry
    return report_on(server, evidence, findings)


def _as_oauth(server: Server) -> Server:
    """It is the new token that must be proved, even where the entry still has a key."""
    entry = server.entry
    return replace(server, entry=entry and replace(entry, raw={**entry.raw, "auth": "oauth"}))
