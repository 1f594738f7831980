"""After a login is stored: prove it with a live request, and put it in config.yaml."""

from dataclasses import replace

from .. import urls
from ..diagnosis.report import Report
from ..errors import Finding, McpOAuthError
from ..hermes.config import Changes
from ..hermes.entry import variables
from ..hermes.records import Plan
from ..probe.outcome import Dialect
from .diagnose import Policy, gather, report_on
from .gateway import Server, launch_command

TIMEOUTS: Changes = {("timeout",): 180, ("connect_timeout",): 60}

# What a failed edit already says, together with its cause.
_IMPLIED_BY_NOT_EDITED = ("not_in_config", "config_invalid", "auth_missing", "transport_mismatch")


def activate(server: Server, findings: list[Finding]) -> Report:
    # The probe comes first, because it tells which transport the entry needs.
    evidence = gather(_as_oauth(server), Policy(write=True, is_new_login=True))
    plan = evidence.after.plan
    if plan and not plan.options.no_config:
        dialect = evidence.latest.dialect if evidence.latest else None
        findings = [*edit_config(server, _changes(server, plan, dialect)), *findings]
    current = server.reloaded()
    evidence.entry, evidence.config_error = current.entry, current.gateway.config.error
    if current.uses_key(evidence.after):
        evidence.entry = _as_oauth(current).entry
    return without_implied(report_on(server, evidence, findings))


def edit_config(server: Server, changes: Changes) -> list[Finding]:
    """A config that cannot be edited never costs a credential: it becomes a finding."""
    try:
        if changes:
            server.gateway.config.edit(server.name, changes)
    except McpOAuthError as error:
        return [Finding("config_not_edited", "error", error.message, error.remedy)]
    return []


def without_implied(report: Report) -> Report:
    if all(finding.code != "config_not_edited" for finding in report.findings):
        return report
    return replace(
        report, findings=[f for f in report.findings if f.code not in _IMPLIED_BY_NOT_EDITED]
    )


def _as_oauth(server: Server) -> Server:
    """It is the new token that must be proved, even where the entry still has a key."""
    entry = server.entry
    return replace(server, entry=entry and replace(entry, raw={**entry.raw, "auth": "oauth"}))


def _changes(server: Server, plan: Plan, dialect: Dialect | None) -> Changes:
    entry = server.entry
    if entry and not entry.url and "command" in entry.raw:
        return {}
    changes: dict[tuple[str, ...], object] = {}
    if plan.options.needs_proxy:
        program, *args = launch_command(server.home, "proxy", server.name)
        changes |= {("command",): program, ("args",): args}
        changes |= {(key,): None for key in ("url", "auth") if entry and key in entry.raw}
    else:
        if not (entry and entry.url and urls.same_server(entry.url, plan.url)):
            changes[("url",)] = plan.url
        if not (entry and entry.uses_oauth):
            changes[("auth",)] = "oauth"
        if dialect == "sse" and not server.prefers_sse:
            changes[("transport",)] = "sse"
    # A key that is written out in the file exists nowhere else, so that one stays.
    if entry and (header := entry.raw_authorization()) and variables(header[1]):
        changes[("headers", header[0])] = None
    return changes if entry else {**changes, **TIMEOUTS}
