"""What the files say about each login and home. It makes no request and writes nothing."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from .. import clock, scopes
from ..codes import Exit, Notice, Reason, Verdict
from ..credential.evidence import Evidence, Mode, OnDisk, read_disk
from ..credential.rules import Check, Ruling, known_reason
from ..errors import Finding, McpOAuthError, NextStep
from ..home.additions import INTERVAL, CronJob, PluginState
from ..home.context import Context
from ..home.home import Home
from ..home.server import Server, leftovers_in
from ..machine.adoptable import remote_servers
from ..machine.homes import home_for
from ..machine.lookup import Skipped, find_servers
from ..machine.uses import by_login, listed, users_of
from ..redact import printable
from ..store.health import Event
from ..store.schedule import Schedule
from ..store.secret_file import PENDING_SUFFIX
from .findings import Occasion, findings_of, of_leftovers, with_stranded_agents

_MISSED_PASSES = 3


@dataclass(frozen=True)
class KeepaliveState:
    """The schedule of keepalive in one home."""

    scheduler: str | None
    """What runs it, where that is known: "hermes", "systemd" or "cron"."""
    deliver: str | None
    """The chat that its alerts go to."""
    last_run_at: float | None
    """When its last pass began, in seconds since the epoch."""
    stopped: bool
    """Whether there is a schedule, and it has missed three passes."""


@dataclass(frozen=True)
class HomeStatus:
    """What looks after the logins of one home."""

    profile: str
    """The profile's name."""
    plugin: PluginState | None
    """None for a home that no agent with a chat has."""
    keepalive: KeepaliveState
    """When keepalive last ran."""
    findings: list[Finding]
    """What is wrong with either."""


@dataclass(frozen=True)
class ReplacedGrant:
    """An earlier login that may still be alive at the provider."""

    replaced_at: float
    """When a later login replaced it, in seconds since the epoch."""
    issuer: str | None
    """Who granted it."""


@dataclass(frozen=True)
class Status:
    """One login, as its files and its last check describe it."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    url: str | None
    """The server's URL, without the parts that may hold a key."""
    credential: str | None
    """The grant, such as "authorization-code", or "key". None where nothing is stored."""
    verdict: Verdict | None
    """The latest verdict, or None if the login as it is now was never checked."""
    reason: Reason | None
    """That verdict's reason."""
    checked_at: float | None
    """When that check was, in seconds since the epoch."""
    written: bool
    """False for a REFRESH_FIXED that was not saved."""
    expires_at: float | None
    """When the access token expires, in seconds since the epoch."""
    has_refresh_token: bool
    """Whether the login can be renewed."""
    scope: str | None
    """The scope of the stored token."""
    account: str | None
    """Whose login it is, where the provider says. It is outside text, and no proof."""
    agents: list[str]
    """The agents that use it, named as for `connect`."""
    exceptions: dict[str, str | bool]
    """The security exceptions that were allowed for it."""
    replaced_grants: list[ReplacedGrant]
    """The earlier logins that `logout` would revoke too."""
    findings: list[Finding]
    """What the files show besides, gravest first."""
    next_step: NextStep
    """The one thing to do next."""
    history: list[Event]
    """Its events, oldest first. Empty unless it was asked for by name."""


@dataclass(frozen=True)
class Waiting:
    """A login that was started, and awaits a person."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    flow: Literal["paste", "device"]
    """How the person finishes it."""
    expires_at: float
    """When its link expires, in seconds since the epoch."""


@dataclass(frozen=True)
class Leftover:
    """What we still hold of a server that its agent has removed."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    findings: list[Finding]
    """What to do about it."""


@dataclass(frozen=True)
class Overview:
    """What `status` shows."""

    servers: list[Status]
    """Each login, in the config's order."""
    pending: list[Waiting]
    """The logins that await a person."""
    leftovers: list[Leftover]
    """The removed servers whose grants may be alive."""
    skipped: list[Skipped]
    """The entries that have no login to speak of."""
    homes: list[HomeStatus]
    """For each home, whether the plugin is loaded and when keepalive last ran."""

    @property
    def exit_code(self) -> Exit:
        """What `status` exits with: the worst of the last verdicts."""
        return Exit.worst(row.verdict.exit(row.written) for row in self.servers if row.verdict)


def overview(context: Context, name: str | None) -> Overview:
    first = home_for(context, name)
    is_first_visit = first.agent_id is None and not (name or first.flags or first.owner)
    if is_first_visit and not by_login(first):
        return Overview([], [], [], [], [_offering_adopt(first)])
    homes, servers, skipped = find_servers(context, [name] if name else [], follow=True)
    removed = [] if name else [server for home in homes for server in leftovers_in(home)]
    shown = {(server.name, server.home.profile) for server in removed}
    return Overview(
        [_status(server, with_history=bool(name)) for server in servers],
        [each for home in homes for each in _waiting(home) if name in (None, each.name)],
        [Leftover(each.name, each.home.profile, [of_leftovers(each)]) for each in removed],
        [each for each in skipped if (each.name, each.profile) not in shown],
        [status_of_home(h) if servers or h is not homes[0] else _offering_adopt(h) for h in homes],
    )


def status_of_home(home: Home) -> HomeStatus:
    plugin, cron = home.plugin, home.cron
    schedule, job = Schedule.of(home), None
    findings: list[Finding] = []
    with suppress(McpOAuthError):  # Each server's own row says why the home cannot be read.
        job = cron.job if cron else None
        findings += plugin.findings() if plugin else ()
    interval = INTERVAL if schedule.scheduler else schedule.rhythm
    silence = clock.now() - max(schedule.last_run_at or 0, schedule.scheduled_at)
    state = KeepaliveState(
        scheduler=cron.name if cron and job else schedule.scheduler,
        deliver=job.deliver if job else None,
        last_run_at=schedule.last_run_at,
        stopped=interval is not None and silence > _MISSED_PASSES * max(interval, INTERVAL),
    )
    if state.stopped:
        findings.append(_stopped(home, job, silence))
    if job and job.delivery_error:
        message = f"The last alert was not delivered: {job.delivery_error}."
        command = home.command("setup", None, "--test-alert")
        findings.append(Finding.of(Notice.ALERT_UNDELIVERED, message, "Check its chat.", command))
    return HomeStatus(home.profile, plugin.state if plugin else None, state, findings)


def _offering_adopt(home: Home) -> HomeStatus:
    """Give the status of a home with no logins, and say what agents have that could be some."""
    status = status_of_home(home)
    found = [] if home.flags else remote_servers(home)
    if entries := [entry for server in found for entry in server.entries if not entry.has_key]:
        names = ", ".join(dict.fromkeys(each.name for each in entries))
        message = printable(
            f"These remote servers are in {listed([e.config for e in entries])}: {names}."
        )
        remedy = "One command logs in to them all, and moves those entries to the proxy."
        status.findings.append(
            Finding.of(Notice.NOT_ADOPTED, message, remedy, home.command("adopt"), True)
        )
    return status


def _status(server: Server, with_history: bool) -> Status:
    disk = with_stranded_agents(server, read_disk(server))
    login, journal = disk.login, disk.journal
    tokens = None if disk.uses_key else login.tokens
    url = server.entry_url or login.url
    grant = (login.options.grant or "authorization-code") if tokens else None
    reason, checked_at = known_reason(server, disk)
    verdict = reason.verdict if reason else None
    ruling = Ruling(reason or Reason.REFRESH_SKIPPED, "")
    seen = Evidence(disk, login, url)
    found = findings_of(Check(server, Mode(), seen, ruling, journal), Occasion())
    last, options = journal.last, login.options.but(allow_http=journal.allows_http(login, url))
    written = not (verdict is Verdict.REFRESH_FIXED and last and last.is_unsaved_fix)
    if verdict and verdict.needs_login and not disk.uses_key:
        step = NextStep("Log in.", server.command("login"))
    elif reason is Reason.LOGIN_GONE and disk.error:
        step = NextStep(f"{disk.error.message} {disk.error.remedy}")
    elif not written:
        step = NextStep("The fix is not saved yet.", server.command("diagnose", "--write"))
    else:
        step = NextStep("For the state of it now, diagnose.", server.command("diagnose"))
    return Status(
        name=server.name,
        profile=server.home.profile,
        url=url and server.redactor.url(url),
        credential="key" if disk.uses_key else grant,
        verdict=verdict,
        reason=reason,
        checked_at=checked_at,
        written=written,
        expires_at=tokens.expires_at if tokens else None,
        has_refresh_token=bool(tokens and tokens.refresh_token),
        scope=scopes.shown(tokens.scope, server.redactor) if tokens else None,
        account=account.label(server.redactor) if (account := seen.account) else None,
        agents=users_of(server),
        exceptions={
            name: server.redactor.url(value) if isinstance(value, str) else value
            for name, value in options.exceptions.items()
        },
        replaced_grants=_replaced_grants(server, disk),
        findings=found,
        next_step=step,
        history=list(journal.events) if with_history else [],
    )


def _waiting(home: Home) -> list[Waiting]:
    """List the logins that await a person, without their links: status is often shown to others."""
    try:
        files = [store.pending.load() for store in home.stores_with(PENDING_SUFFIX)]
    except McpOAuthError:
        return []  # Each server's own row says why the folder cannot be read.
    latest = (file.live_links[-1] for file in files if file.live_links)
    return [
        Waiting(
            link.plan.name,
            home.profile,
            "device" if link.user_code else "paste",
            link.last_moment_to_open,
        )
        for link in latest
    ]


def _replaced_grants(server: Server, disk: OnDisk) -> list[ReplacedGrant]:
    current = disk.journal.lineage.marks(disk.login)
    with suppress(McpOAuthError):
        return [
            ReplacedGrant(
                each.at, server.redactor.url(each.metadata.issuer) if each.metadata else None
            )
            for each in server.store.replaced.load()
            if not each.was_refused and current.isdisjoint(each.marks)
        ]
    return []


def _stopped(home: Home, job: CronJob | None, silence: float) -> Finding:
    cause = f"Its job runs only while the {home.words.process} does. " if job else ""
    return Finding.of(
        Notice.KEEPALIVE_STOPPED,
        f"keepalive is scheduled, but has not run for {clock.span(silence)}.",
        f"{cause}Check the schedule, or set it up again.",
        home.command("setup"),
    )
