"""Takes over the remote servers in agents' configs: a link for each, and then each entry."""

import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from .. import urls
from ..codes import Exit, Failure, Notice, Reason
from ..connect.choice import ConnectRequest
from ..connect.connect import connect
from ..connect.edit import name_login
from ..connect.outcome import AFTER_A_DRY_RUN, RUN_AGAIN, AgentChange, attempted, how_to_go_on
from ..credential import fleet
from ..credential.evidence import Mode
from ..errors import Finding, McpOAuthError, NextStep, Started
from ..files.edits import parsing_once
from ..home.context import Context
from ..home.home import Home
from ..home.server import Server, knows
from ..login.begin import Request, begin
from ..login.invite import link_message
from ..machine.adoptable import RemoteServer, remote_servers, unreadable_configs
from ..machine.agents import agents_for
from ..machine.entries import AgentEntry, every_entry, kept_for, login_of
from ..machine.first_login import login_by
from ..machine.homes import homes_by_url
from ..machine.uses import listed, uses_of
from ..redact import Redactor, printable
from ..report.diagnose import diagnose
from ..report.entries import connect_command
from ..store.store import migrate
from .adopt_logins import is_unused, login_for, made_for, reason_to_leave

_NEEDS_NO_LOGIN_OF_OURS = (Reason.NO_LOGIN_NEEDED, Reason.INSECURE_URL)


@dataclass(frozen=True)
class Adopted:
    """What became of one server's entries."""

    name: str  # That of its login.
    url: str | None
    agents: list[AgentChange]
    findings: list[Finding]
    link: Started | None = None
    awaits_consent: bool = False  # To use a login that `adopt` did not make for these entries.

    @property
    def needs_person(self) -> bool:
        is_asked = any(f.needs_person and f.severity == "error" for f in self.findings)
        return self.link is not None or self.awaits_consent or is_asked

    @property
    def has_failed(self) -> bool:
        is_stopped = any(finding.severity == "error" for finding in self.findings)
        return is_stopped or any(each.has_failed for each in self.agents)

    def dump(self) -> dict[str, object]:
        link = {"authorize_url": self.link.authorize_url} if self.link else {}
        return {
            "name": self.name,
            "url": self.url,
            "agents": self.agents,
            **link,
            "findings": self.findings,
        }


@dataclass(frozen=True)
class Adoption:
    dry_run: bool
    servers: list[Adopted]
    message: str | None  # With every link, ready to send.
    findings: list[Finding]  # Of the configs that could not be read.
    next_step: NextStep

    @property
    def links(self) -> list[Started]:
        return [each.link for each in self.servers if each.link]

    @property
    def exit_code(self) -> Exit:
        if any(each.needs_person for each in self.servers) and not self.dry_run:
            return Exit.PERSON_NEEDED
        has_failed = self.findings or any(each.has_failed for each in self.servers)
        return Exit.FAILED if has_failed else Exit.DONE


@dataclass
class Candidate:
    """A remote server, the login that it is to have, and how far it has come."""

    remote: RemoteServer
    server: Server
    entries: list[AgentEntry]  # Those that can move.
    rows: list[AgentChange]  # For the others.
    unasked: list[AgentEntry]  # Those among them that its login was not made for.
    preview: list[AgentChange] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    link: Started | None = None
    is_ready: bool = False

    @property
    def question(self) -> str:
        binding = self.server.store.binding()
        account = binding.account if binding else None
        whom = f' as "{account.label(self.server.redactor)}"' if account else ""
        login = printable(f"{self.server.name} in {self.server.home.path}")
        return f"There is a login {login}{whom}. May {listed(self.unasked)} use it?"


def candidates(
    context: Context, names: Sequence[str], declined: Collection[str] = ()
) -> list[Candidate]:
    """Find each server and choose its login. Those of the `declined` marks get a new one."""
    homes = homes_by_url(context, context.folder, context.profile)
    found: list[Candidate] = []
    for remote in remote_servers(homes[0]):
        taken = [each.server.name for each in found]
        found.append(_candidate(homes, remote, taken, may_borrow=remote.mark not in declined))
    known = {name.lower() for each in found for name in (each.remote.name, each.server.name)}
    for name in names:
        if name.lower() not in known and not any(knows(home, name) for home in homes):
            message = f"No agent has a remote server named {Redactor().quote(name)}."
            command = homes[0].command("adopt", None, "--dry-run")
            raise McpOAuthError(Failure.UNKNOWN_SERVER, message, "See which they have.", command)
    wanted = {name.lower() for name in names}
    return [
        e for e in found if not names or {e.remote.name.lower(), e.server.name.lower()} & wanted
    ]


@parsing_once()
def adopt(
    context: Context, found: Sequence[Candidate], allowed: Collection[str], dry_run: bool
) -> Adoption:
    """Move the entries whose login works, and start the others'.

    Of the logins that were made for something else, only those with `allowed` names are used.
    """
    for each in found:
        if each.server.name.lower() in map(str.lower, allowed):
            each.unasked = []
        each.entries = [entry for entry in each.entries if entry not in each.unasked]
        _preview(each)
    going = [each for each in found if each.entries and not dry_run]
    for home in {each.server.home.path: each.server.home for each in going}.values():
        migrate(home)
    by_url = _entries_by_url(going[0].server.home) if going else []
    fleet.each(going, _prepare)
    _keep_urls_apart(by_url, [each for each in going if each.link])
    servers = [_concluded(each, dry_run) for each in found]
    links = [each.link for each in servers if each.link]
    unread = list(unreadable_configs(homes_by_url(context, context.folder, context.profile)[0]))
    step = (
        NextStep(RUN_AGAIN)
        if unread and not links
        else _next_step(context, servers, allowed, dry_run)
    )
    return Adoption(dry_run, servers, link_message(links) if links else None, unread, step)


def _candidate(
    homes: Sequence[Home], remote: RemoteServer, taken: Collection[str], may_borrow: bool
) -> Candidate:
    reasons = [(each, reason_to_leave(each)) for each in remote.entries]
    entries = [entry for entry, reason in reasons if reason is None]
    server = login_for(homes, remote, taken, may_borrow)
    marks, is_new = made_for(server), is_unused(server, remote)
    unasked = [each for each in entries if not (is_new or remote.mark_of(each) in marks)]
    rows = [_passed_over(server, entry, *reason) for entry, reason in reasons if reason]
    return Candidate(remote, server, entries, rows, unasked)


def _passed_over(server: Server, entry: AgentEntry, cause: str, can_connect: bool) -> AgentChange:
    remedy, command = "Log in with its URL, and connect it.", None
    if can_connect:
        log_in = _login_command(server, entry)
        first = "" if server.store.token_stamp else f" That needs its login first: `{log_in}`."
        remedy = printable(f"The command moves it too.{first}")
        command = connect_command(
            server, entry.config.place, entry.name, names_it=bool(entry.remote.hook)
        )
    finding = Finding.of(Notice.PASSED_OVER, f"This entry {cause}.", remedy, command, True)
    return AgentChange(entry.config, False, [finding], entry=entry.name, passed_over=True)


def _preview(candidate: Candidate) -> None:
    """Try the change before anyone is asked, and leave out the entries that it would fail for."""
    if not candidate.entries:
        return
    rows = connect(candidate.server, _requests(candidate), True, candidate.remote.url).agents
    failed = {(row.agent.place, row.entry): row for row in rows if row.has_failed}
    # A project's entry that is in the way has a command, which needs the login.
    hopeless = {key for key, row in failed.items() if row.findings[0].code != Notice.ENTRY_SHADOWED}
    candidate.rows += [failed[key] for key in failed if key in hopeless]
    candidate.entries = [e for e in candidate.entries if (e.config.place, e.name) not in hopeless]
    candidate.preview = [row for row in rows if (row.agent.place, row.entry) not in hopeless]


def _requests(candidate: Candidate) -> list[ConnectRequest]:
    return [ConnectRequest(each.config, each.name) for each in candidate.entries]


def _prepare(candidate: Candidate) -> None:
    """See whether its login works, and otherwise get a link for it."""
    server = candidate.server
    try:
        if server.store.token_stamp or server.uses_key(server.store.load()):
            report = diagnose(server, Mode(write=True, prove=False))
            candidate.is_ready, step = report.verdict.is_good, report.next_step
            if not (candidate.is_ready or report.verdict.needs_login):
                raise McpOAuthError(report.reason, report.summary, step.message, step.command)
        if not candidate.is_ready:
            candidate.link = _link(candidate)
    except McpOAuthError as error:
        candidate.findings.append(_instead_of_a_link(candidate, error))


def _instead_of_a_link(candidate: Candidate, error: McpOAuthError) -> Finding:
    server = candidate.server
    if error.code in _NEEDS_NO_LOGIN_OF_OURS:
        return Finding.of(Notice.PASSED_OVER, error.message, "Its entries stay as they are.")
    if error.is_outage or server.store.token_stamp:
        return error.as_finding()
    then = f"{error.remedy} Then run `{_adopt_command(server.home.context, [server.name])}`."
    command = error.command or _login_command(server, candidate.entries[0])
    return replace(error.as_finding(), remedy=then, command=command)


def _login_command(server: Server, entry: AgentEntry) -> str:
    """Give it without the URL's query, and without a URL whose path may be a key."""
    url = urls.bare(entry.plain_url) if entry.plain_url else "URL"
    return printable(server.command("login", "URL" if urls.random_words(url) else url))


def _link(candidate: Candidate) -> Started:
    server, remote, asked = candidate.server, candidate.remote, login_by(candidate.entries[0])
    options = (
        asked.options.but(no_config=True)
        if server.home.agent_id and not server.entry
        else asked.options
    )
    # A portable entry adds its own query, which must limit no other that finds this login.
    is_portable = any(each.proxied for each in candidate.entries)
    url = None if server.entry_url else urls.bare(remote.url or "") if is_portable else remote.url
    marks = (remote.mark, *map(remote.mark_of, candidate.entries))
    started = _begun(server, Request(url, options, asked.client_secret, marks))
    shared = (e for e in remote.entries if e.proxied)  # A teammate's entry finds it by itself.
    users = listed([*candidate.entries, *shared, *uses_of(server)])
    who = Finding.of(
        Notice.WILL_ACT_AS_ACCOUNT,
        f"{users} will act as the account that approves.",
        "Check whose that is.",
    )
    return replace(started, findings=[who])


def _begun(server: Server, request: Request) -> Started:
    """Start a login, by the device flow if the provider has no other."""
    try:
        return begin(server, request)
    except McpOAuthError as error:
        if error.code is Failure.FLOW_UNSUPPORTED:
            with suppress(McpOAuthError):
                return begin(server, replace(request, options=request.options.but(device=True)))
        raise


def _entries_by_url(home: Home) -> list[tuple[AgentEntry, Server | None]]:
    """List the user's entries that give only a URL, each with the login that it has now."""
    entries = (e for e in every_entry(agents_for(home), home.context) if not e.config.is_shared)
    return [(e, login_of(home, e)) for e in entries if e.written.url and not e.written.name]


def _keep_urls_apart(
    by_url: Sequence[tuple[AgentEntry, Server | None]], linked: Sequence[Candidate]
) -> None:
    """Put its login's name in each such entry that another's new login would fit too.

    It would otherwise fail, or act as an account that was approved for others.
    """
    for entry, login in by_url:
        fitting = [each for each in linked if entry.is_at(each.remote.url or "")]
        place = entry.config.place, entry.name
        own = (c.server for c in fitting if place in ((e.config.place, e.name) for e in c.entries))
        if meant := next(own, login):
            for other in [each for each in fitting if not meant.is_same(each.server)][:1]:
                other.rows += attempted(entry.config, partial(_named, meant, entry), entry.name)


def _named(server: Server, entry: AgentEntry) -> list[AgentChange]:
    name_login(server, entry, kept_for(server, entry))
    message = f"This entry gave only a URL. It now names {server.name}, and so keeps to that login."
    finding = Finding.of(Notice.ENTRY_AMBIGUOUS, message, "Nothing to do.", severity="info")
    return [AgentChange(entry.config, True, [finding], entry=entry.name)]


def _concluded(candidate: Candidate, dry_run: bool) -> Adopted:
    server, url, findings = candidate.server, candidate.remote.url, candidate.findings
    rows, waiting = candidate.preview if dry_run else [], candidate.unasked
    rows = rows if server.store.token_stamp else [*map(_ahead_of_its_login, rows)]
    if candidate.is_ready:
        rows = connect(server.reloaded(), _requests(candidate), dry_run=False).agents
    elif not dry_run:
        waiting = [*candidate.entries, *waiting]
    is_left = any(each.code is Notice.PASSED_OVER for each in findings)
    rows = [
        *map(_as_left_to_the_person, rows),
        *(AgentChange(e.config, False, entry=e.name, passed_over=is_left) for e in waiting),
    ]
    if candidate.unasked:
        remedy = "If so, name it. If not, log in under another name, and connect with --entry."
        command = _adopt_command(server.home.context, [server.name])
        findings = [
            *findings,
            Finding.of(Notice.NOT_ADOPTED, candidate.question, remedy, command, True),
        ]
    shown = url and server.redactor.including(*urls.random_words(url)).url(url)
    return Adopted(
        server.name, shown, rows + candidate.rows, findings, candidate.link, bool(candidate.unasked)
    )


def _ahead_of_its_login(row: AgentChange) -> AgentChange:
    """Withhold the commands that mend a shadowed entry, since they need the login."""
    remedy = "If that is still so after the login, `adopt` gives the command that mends it."
    findings = [
        replace(f, remedy=remedy, command=None)
        if f.code == Notice.ENTRY_SHADOWED and f.command
        else f
        for f in row.findings
    ]
    return replace(row, findings=findings)


def _as_left_to_the_person(row: AgentChange) -> AgentChange:
    """Pass over an entry that can move only together with a project's shared one."""
    if row.has_failed and row.findings[0].code == Notice.ENTRY_SHADOWED:
        return replace(
            row, findings=[replace(row.findings[0], severity="warning")], passed_over=True
        )
    return row


def _adopt_command(context: Context, names: Collection[str]) -> str:
    given = (("--home", context.folder), ("--profile", context.profile))
    return shlex.join(
        ["mcp-oauth", "adopt", *names, *(str(w) for pair in given if pair[1] for w in pair)]
    )


def _next_step(
    context: Context, servers: Sequence[Adopted], names: Collection[str], dry_run: bool
) -> NextStep:
    if not servers:
        return NextStep("No agent has a remote server that is left to adopt.")
    if steps := list(dict.fromkeys(each.link.next_step for each in servers if each.link)):
        first, *others = sorted(steps, key=lambda step: not step.needs_person)
        devices = [
            f"For a device code, run `{each.command}` once it is approved." for each in others
        ]
        last = f"Last, run `{_adopt_command(context, names)}` again."
        return replace(first, message=" ".join([first.message, *devices, last]))
    rows = [row for each in servers for row in each.agents]
    if dry_run:
        return (
            AFTER_A_DRY_RUN
            if any(row.has_succeeded for row in rows)
            else NextStep("Nothing to do.")
        )
    step = how_to_go_on(rows, dry_run)
    found = (
        finding
        for each in servers
        if each.needs_person or each.has_failed
        for finding in each.findings
    )
    if finding := next(found, None):
        done = [step.message] if any(row.changed for row in rows) and not step.command else []
        return NextStep(
            " ".join([*done, finding.message, finding.remedy]),
            finding.command,
            finding.needs_person,
        )
    return step
