"""The `status` and `env` commands, which need no network."""

import click

from .. import clock
from ..codes import Exit, Notice, Reason
from ..home.additions import PluginState
from ..home.home import Home
from ..machine.homes import home_elsewhere, home_for
from ..report.environment import AgentFound, Environment, inspect
from ..report.report import title
from ..report.status import HomeStatus, KeepaliveState, Overview, Status, overview
from ..store.health import Event
from . import render
from .common import OFFLINE, Run, has_terminal, server_names, subcommand
from .output import Output, Piece, emit_json

_WARNINGS_TO_LIST = (
    Notice.ENTRY_BROKEN,
    Notice.ENTRY_SHADOWED,
    Notice.ENTRY_AMBIGUOUS,
    Notice.ACCOUNT_CHANGED,
)
_EVENTS = {
    "login": "logged in",
    "refresh": "refreshed",
    "restore": "erased refresh token put back",
    "key": "moved to an API key",
    "logout": "logged out",
}


@subcommand(
    "mcp-oauth status",
    "mcp-oauth status linear",
    shares=[*OFFLINE, "all-profiles"],
    only_looks=True,
)
@click.argument("name", required=False, shell_complete=server_names)
def status(run: Run, name: str | None) -> int:
    """List each login with its expiry and last verdict, offline. With NAME, its history too."""
    found = overview(run.context, name)
    if run.as_json:
        emit_json(found)
    elif found.servers or found.pending or found.leftovers or found.skipped:
        _show(run.out, found, in_full=bool(name))
    else:
        _welcome(run.out, home_for(run.context))
    if not (run.as_json or name):
        _show_homes(run.out, found.homes)
    return found.exit_code


@subcommand("mcp-oauth env", shares=OFFLINE, only_looks=True)
def env(run: Run) -> int:
    """Say whether this machine is remote, what is set up, and how best to log in."""
    run.show(inspect(home_for(run.context), has_terminal()), _show_environment)
    return Exit.DONE


def _welcome(out: Output, home: Home) -> None:
    out.line(f"There are no logins in {home.path} yet. To make one:")
    out.command(home.command("login", "URL"))
    if not home.owner and (elsewhere := home_elsewhere(home)):
        render.findings(out, [elsewhere])


def _show(out: Output, found: Overview, in_full: bool) -> None:
    for row in found.servers if in_full else ():
        _show_one(out, row)
    if found.servers and not in_full:
        _show_all(out, found.servers)
    for each in found.pending:
        text = f"{title(each.name, each.profile)}, by {each.flow}; the link expires "
        out.prose(f"{text}{render.expiry(each.expires_at)}.", Piece("Pending:", "yellow"))
    for leftover in found.leftovers:
        out.line(Piece(f"{title(leftover.name, leftover.profile)}:", "bold"))
        render.findings(out, leftover.findings, indent=2)
    render.skipped(out, found.skipped)


def _show_homes(out: Output, homes: list[HomeStatus]) -> None:
    for home in homes:
        out.line()
        if len(homes) > 1:
            out.line(Piece(home.profile, "bold"))
        render.facts(out, _home_facts(home.plugin, home.keepalive), indent=0)
        render.findings(out, home.findings)


def _show_all(out: Output, rows: list[Status]) -> None:
    out.table(
        ("SERVER", "LAST VERDICT", "CHECKED", "EXPIRES", "USED BY"),
        [
            (
                title(r.name, r.profile),
                render.verdict(r.verdict),
                _ago(r.checked_at),
                render.expiry(r.expires_at, r.verdict),
                ", ".join(r.agents) or "-",
            )
            for r in rows
        ],
    )
    for row in rows:
        lead = Piece(f"{title(row.name, row.profile)}:", "bold")
        if not row.written or row.reason is Reason.LOGIN_GONE:
            out.prose(row.next_step.message, lead)
        if row.account:
            out.prose(f'logged in as "{row.account}"', lead)
        if row.exceptions:
            out.prose(f"allowed {_exceptions(row)}", lead)
        if row.replaced_grants:
            out.prose(_replaced(row), lead)
        for finding in row.findings:
            if finding.severity == "error" or finding.code in _WARNINGS_TO_LIST:
                out.prose(finding.message, lead)


def _show_one(out: Output, row: Status) -> None:
    checked = Piece(
        f"  ({row.reason}, checked {_ago(row.checked_at)})" if row.checked_at else "", "dim"
    )
    out.line(
        Piece(title(row.name, row.profile), "bold"),
        "  ",
        render.verdict(row.verdict),
        checked,
    )
    is_dead = row.verdict and row.verdict.is_dead
    renewal = ", with a refresh token" if row.has_refresh_token and not is_dead else ""
    facts = {
        "URL": row.url,
        "Login": row.credential and row.credential + renewal,
        "Account": row.account,
        "Scope": row.scope,
        "Expires": not is_dead and row.expires_at and render.expiry(row.expires_at),
        "Used by": ", ".join(row.agents) or "no agent",
        "Allowed": _exceptions(row),
        "Replaced": row.replaced_grants and _replaced(row),
    }
    render.facts(out, facts)
    if row.history:
        out.line()
    for event in row.history:
        out.line("  ", Piece(clock.stamp(event.at), "dim"), "  ", _describe(event))
    out.line()
    render.findings(out, row.findings, row.next_step)
    render.next_step(out, row.next_step)


def _describe(event: Event) -> Piece:
    if event.kind == "verdict":
        return render.verdict(event.verdict)._replace(text=f"{event.verdict} ({event.reason})")
    if event.account:
        return Piece(f'{_EVENTS[event.kind]} as "{event.account}"')
    return Piece(
        _EVENTS[event.kind] + (f" {event.count} times, last then" if event.count > 1 else "")
    )


def _exceptions(row: Status) -> str:
    flags = ((f"--{name.replace('_', '-')}", value) for name, value in row.exceptions.items())
    return ", ".join(flag if value is True else f"{flag} {value}" for flag, value in flags)


def _replaced(row: Status) -> str:
    count = len(row.replaced_grants)
    grants = "1 earlier grant" if count == 1 else f"{count} earlier grants"
    return f"{grants} may still be alive at the provider, until logout."


def _show_environment(out: Output, found: Environment) -> None:
    owner = f"owned by {found.token_folder_owner}" if found.token_folder_owner else "not made yet"
    owner += ", which the home's owner cannot read" if found.gateway_can_read is False else ""
    address = f"at {found.dashboard_url}" if found.dashboard_url else "with no public address"
    facts = {
        "Machine": f"remote ({', '.join(found.signs)})" if found.remote else "desktop",
        "Home": found.home,
        "Profile": found.profile,
        "Tokens": f"{found.token_folder}, {owner}",
        "Dashboard": found.dashboard_running and f"running, {address}",
        "Route": found.route,
        "Agents": ", ".join(map(_agent, found.agents)) or "none found",
        **_home_facts(found.plugin, found.keepalive),
    }
    render.facts(out, facts, indent=0)
    render.findings(out, found.findings)
    out.line()
    render.next_step(out, found.next_step)


def _agent(found: AgentFound) -> str:
    skill = "(with the skill)" if found.skill else None
    return " ".join(filter(None, (found.agent, found.version, skill)))


def _ago(moment: float | None) -> str:
    return f"{clock.span(clock.now() - moment)} ago" if moment else "-"


def _home_facts(plugin: PluginState | None, keepalive: KeepaliveState) -> dict[str, str | None]:
    ran = (
        f"last ran {_ago(keepalive.last_run_at)}"
        if keepalive.last_run_at
        else "no run is on record"
    )
    by = f"scheduled by {keepalive.scheduler}, " if keepalive.scheduler else ""
    if keepalive.scheduler == "cron" and not keepalive.last_run_at:
        by = "left to your crontab, "  # We only printed its line.
    alerts = f", alerts go to {keepalive.deliver}" if keepalive.deliver else ""
    return {"Plugin": _plugin(plugin) if plugin else None, "Keepalive": by + ran + alerts}


def _plugin(state: PluginState) -> str:
    if state.loaded:
        return "loaded"
    if not state.installed:
        return "not installed (see `mcp-oauth setup`)"
    return "installed, not loaded" if state.enabled else "installed, switched off"
