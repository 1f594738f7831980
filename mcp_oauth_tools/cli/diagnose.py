"""The `diagnose` command."""

from functools import partial
from pathlib import Path

import click

from .. import urls
from ..codes import Exit
from ..credential import fleet
from ..credential.evidence import Mode
from ..errors import Finding
from ..home.server import Server
from ..machine.lookup import Skipped, Want, find_server, find_servers
from ..provider.connection import connect
from ..report.diagnose import diagnose as check
from ..report.findings import Occasion
from ..report.report import Report
from . import render
from .common import ONLINE, Run, allow_http_option, names_argument, subcommand
from .output import Output, emit_json


@subcommand(
    "mcp-oauth diagnose linear",
    "mcp-oauth diagnose --all --write",
    shares=[*ONLINE, "all-profiles"],
)
@names_argument
@click.option("--all", "everything", is_flag=True, help="Every remote server and stored login.")
@click.option("--write", is_flag=True, help="Save a refreshed token, and mend the login's files.")
@click.option("--no-refresh", is_flag=True, help="Never call the token endpoint.")
@click.option("--take-over", is_flag=True, help="Make this copy of a login its holder.")
@allow_http_option
@click.option("--mcp-url", metavar="URL", help="Send the token to this URL.")
@click.option("--token-endpoint", metavar="URL", help="Refresh at this URL.")
@click.option(
    "--report",
    "report_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write evidence for the provider, with no secret in it.",
)
@click.option("--branch", is_flag=True, help="Add a BRANCH=VERDICT line. No NAME then means --all.")
def diagnose(
    run: Run,
    names: tuple[str, ...],
    everything: bool,
    write: bool,
    no_refresh: bool,
    take_over: bool,
    allow_http: bool,
    mcp_url: str | None,
    token_endpoint: str | None,
    report_file: Path | None,
    branch: bool,
) -> int:
    """Say whether a login works, why not, and what to do next.

    Without --write nothing is repaired. Only a refresh token that the provider rotated is saved,
    since dropping it would destroy the login.
    """
    if (everything and names) or not (everything or names or run.all_profiles or branch):
        raise click.UsageError("Give a server's name, or --all.")
    if (mcp_url or token_endpoint) and (len(names) != 1 or run.all_profiles):
        raise click.UsageError("--mcp-url and --token-endpoint take exactly one server.")
    if report_file and (len(names) != 1 or run.all_profiles):
        raise click.UsageError("--report takes exactly one server.")
    if write and no_refresh:
        raise click.UsageError("--no-refresh changes no file, so it cannot go with --write.")
    if (take_over or allow_http) and (not write or len(names) != 1 or run.all_profiles):
        flag = "--take-over" if take_over else "--allow-http"
        raise click.UsageError(f"{flag} needs --write, and exactly one server.")
    if allow_http:
        _allow_http(
            find_server(run.context, names[0], Want.ITS_LOGIN), mcp_url and urls.as_typed(mcp_url)
        )
    homes, servers, skipped = find_servers(run.context, names, follow=not take_over)
    if report_file and skipped and not servers:
        raise click.UsageError(f"There is nothing to report on: it is {skipped[0].why}.")
    mode = Mode(
        is_one_of_many=len(servers) > 1,
        write=write,
        refresh=not no_refresh,
        mcp_url=mcp_url and urls.as_typed(mcp_url),
        token_endpoint=token_endpoint and urls.as_typed(token_endpoint),
    )
    for typed in filter(None, (mode.mcp_url, mode.token_endpoint)) if servers else ():
        is_allowed = partial(_allows_http, servers[0], mode.mcp_url)
        urls.require_secure(typed, "address", servers[0].redactor, is_allowed)
    with run.waiting("Checking", len(servers)) as count:
        retired = _take_over(servers[0]) if take_over and servers else []
        reports = fleet.each(servers, partial(_check, mode, Occasion(retired), report_file), count)
    if run.as_json:
        emit_json({"servers": reports, "skipped": skipped})
    else:
        _show(run.out, reports, skipped, in_full=len(names) == 1 and len(reports) == 1)
        if sum(each.verdict.needs_login for each in reports) > 1 and not run.all_profiles:
            run.out.line()
            run.out.line("For all the links at once:")
            run.out.command(homes[0].command("login", None, "--all"))
    if report_file and reports:
        run.out.line("\n", f"The evidence is in {report_file}.")
    for report in reports if branch else ():
        run.out.line(f"BRANCH={report.verdict}", f" {report.name}" if len(reports) > 1 else "")
    return Exit.worst(report.exit_code for report in reports)


def _check(mode: Mode, occasion: Occasion, report_file: Path | None, server: Server) -> Report:
    if report_file is None:
        return check(server, mode, occasion)
    from ..report.support_file import diagnose_into

    return diagnose_into(report_file, server, mode, occasion)


def _url_of(server: Server, typed: str | None) -> str:
    return typed or server.configured_url() or server.store.load().url or ""


def _allows_http(server: Server, typed: str | None) -> bool:
    return server.allows_http(_url_of(server, typed))


def _allow_http(server: Server, typed: str | None) -> None:
    if url := _url_of(server, typed):
        with connect(server, url, allow_http=True) as http:
            http.check(url, "server URL")
        server.allow_http(url)


def _take_over(server: Server) -> list[Finding]:
    from ..manage.take_over import take_over

    return take_over(server)


def _show(out: Output, reports: list[Report], skipped: list[Skipped], in_full: bool) -> None:
    if in_full:
        render.report(out, reports[0])
    elif reports:
        render.overview(out, reports)
    else:
        out.line("There is no remote server or stored login to check.")
    if skipped:
        out.line()
        render.skipped(out, skipped)
