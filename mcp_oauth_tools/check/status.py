"""What the files say about each login. It makes no request and writes nothing."""

from contextlib import suppress
from dataclasses import dataclass, field

from .. import scopes
from ..codes import Reason, Verdict
from ..errors import Finding, McpOAuthError, NextStep
from ..servers.server import Gateway, Server
from ..store import pending
from ..store.journal import Event
from . import file_findings, findings
from .disk import offline_evidence
from .evidence import Evidence
from .rules import Ruling, reason_of


@dataclass(frozen=True)
class ReplacedGrant:
    """An earlier login that may still be alive at the provider."""

    replaced_at: float
    issuer: str | None


@dataclass(frozen=True)
class Leftover:
    name: str
    profile: str
    findings: list[Finding]


@dataclass(frozen=True)
class Status:
    name: str
    profile: str
    url: str | None
    credential: str | None
    verdict: Verdict | None  # The latest, or None if the login as it is now was never checked.
    reason: Reason | None
    checked_at: float | None
    written: bool  # False for a REFRESH_FIXED that was found without --write.
    expires_at: float | None
    has_refresh_token: bool
    scope: str | None
    exceptions: dict[str, str | bool]
    replaced_grants: list[ReplacedGrant]
    findings: list[Finding]
    next_step: NextStep
    history: list[Event] = field(default_factory=list)


@dataclass(frozen=True)
class Waiting:
    name: str
    profile: str
    flow: str
    expires_at: float


def status(server: Server, with_history: bool) -> Status:
    evidence = offline_evidence(server)
    login, entry = evidence.before, server.entry
    tokens = None if evidence.uses_key else login.tokens
    url = evidence.url = (entry.url if entry else None) or login.url
    grant = (login.options.grant or "authorization-code") if tokens else None
    reason, checked_at = _known_reason(evidence)
    verdict = reason.verdict if reason else None
    found = findings.collect(evidence, Ruling(reason or Reason.REFRESH_SKIPPED, ""))
    last = evidence.journal.last
    written = not (verdict is Verdict.REFRESH_FIXED and last and last.is_unsaved_fix)
    if verdict and verdict.needs_login and not evidence.uses_key:
        step = NextStep("Log in.", server.command("login"))
    elif not written:
        step = NextStep("The fix is not saved yet.", server.command("diagnose", "--write"))
    else:
        step = NextStep("For the state of it now, diagnose.", server.command("diagnose"))
    return Status(
        name=server.name,
        profile=server.home.profile,
        url=url and server.redactor.url(url),
        credential="key" if evidence.uses_key else grant,
        verdict=verdict,
        reason=reason,
        checked_at=checked_at,
        written=written,
        expires_at=tokens.expires_at if tokens else None,
        has_refresh_token=bool(tokens and tokens.refresh_token),
        scope=scopes.shown(tokens.scope, server.redactor) if tokens else None,
        exceptions={
            name: server.redactor.url(value) if isinstance(value, str) else value
            for name, value in login.options.exceptions.items()
        },
        replaced_grants=_replaced_grants(server, evidence),
        findings=found,
        next_step=step,
        history=list(evidence.journal.events) if with_history else [],
    )


def waiting(gateway: Gateway) -> list[Waiting]:
    """Never the links themselves: status is often shown to others."""
    try:
        files = [store.pending.load() for store in gateway.stores_with(pending.SUFFIX)]
    except McpOAuthError:
        return []  # Each server's own row says why the folder cannot be read.
    latest = (file.live_links[-1] for file in files if file.live_links)
    return [
        Waiting(
            link.plan.name,
            gateway.home.profile,
            "device" if link.user_code else "paste",
            link.expires_at,
        )
        for link in latest
    ]


def leftovers(gateway: Gateway) -> list[Leftover]:
    home = gateway.home
    return [
        Leftover(server.name, home.profile, [file_findings.leftovers(home, server.name)])
        for server in gateway.leftovers()
    ]


def _replaced_grants(server: Server, evidence: Evidence) -> list[ReplacedGrant]:
    current = evidence.journal.lineage.marks(evidence.before)
    with suppress(McpOAuthError):
        return [
            ReplacedGrant(
                each.at, server.redactor.url(each.metadata.issuer) if each.metadata else None
            )
            for each in server.store.replaced.load()
            if not each.was_refused and current.isdisjoint(each.marks)
        ]
    return []


def _known_reason(evidence: Evidence) -> tuple[Reason | None, float | None]:
    login, entry, last = evidence.before, evidence.entry, evidence.journal.last
    if evidence.obstacle:
        return reason_of(evidence.obstacle), None
    if login.corrupt_token_file and not evidence.uses_key:
        return Reason.FILE_CORRUPT, None
    if login.tokens is None and evidence.wants_login:
        return (
            Reason.CONFIG_INVALID if evidence.config_error and not entry else Reason.NO_TOKEN,
            None,
        )
    if last is None:
        return None, None
    # Hermes' own refreshes change the files of a good login. A bad one that changed is unknown.
    was_bad = (
        last.is_unsaved_fix or last.verdict.needs_login or last.verdict is Verdict.SETUP_BROKEN
    )
    is_stale = was_bad and last.fingerprint != login.fingerprint
    return (None, None) if is_stale else (last.reason, last.at)
