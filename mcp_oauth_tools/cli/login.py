"""The `register`, `authorize`, `exchange` and `login` commands."""

import sys
from collections.abc import Sequence
from typing import Any

import click
from click.core import ParameterSource

from .. import redact
from ..codes import Exit
from ..errors import McpOAuthError, NextStep, Started
from ..home.server import Server
from ..login.begin import Options, Request, begin, log_in, register_client
from ..login.finish import FailedLogin, PasteTerms, finish_each, finish_with_device
from ..login.invite import Assessment, assess_each, link_message
from ..machine.homes import homes_from_here
from ..machine.lookup import Skipped, Want, find_server, find_servers, name_and_url
from ..report.report import Report, title
from . import login_options, person, render
from .common import ONLINE, Run, has_terminal, name_argument, read_input, subcommand
from .output import Output, emit_json, failure_fields

_URL = "https://mcp.linear.app/mcp"
_NO_NEED = "No login needs a person."


@subcommand(f"mcp-oauth register linear {_URL}", shares=ONLINE)
@name_argument
@login_options.interactive
def register(run: Run, name: str, **given: Any) -> int:
    """Register a client for NAME (RFC 7591). The next authorize uses it."""
    server, request = _server_and_request(run, name, **given)
    with run.waiting("Registering"):
        plan, findings = register_client(server, request)
    step = NextStep("Start the login.", server.command("authorize"))
    client_id = server.redactor.quote(plan.client.client_id)
    issuer = server.redactor.url(plan.metadata.issuer)
    if run.as_json:
        client = {"client_id": redact.printable(plan.client.client_id), "issuer": issuer}
        emit_json(
            {
                "name": server.name,
                **client,
                "redirect_uri": plan.redirect_uri,
                "findings": findings,
                "next_step": step,
            }
        )
    else:
        run.out.prose(f"{server.name} has the client {client_id} at {issuer}.")
        render.findings(run.out, findings)
        render.next_step(run.out, step)
    return Exit.DONE


@subcommand(f"mcp-oauth authorize linear {_URL}", shares=ONLINE)
@login_options.name_or_all
@login_options.interactive
def authorize(run: Run, name: str, everything: bool, **given: Any) -> int:
    """Start a login to NAME, print the link for a person to open, and exit.

    URL alone will do, and so will the NAME of an earlier login or of any agent's entry.
    """
    if _is_for_all(everything, name, given):
        return _start_all(run, waits=False)
    server, request = _server_and_request(run, name, **given)
    with run.waiting("Asking the server how to log in"):
        started = begin(server, request)
    run.show(started, _show_started)
    return Exit.DONE


@subcommand(
    "mcp-oauth exchange 'http://127.0.0.1:8765/callback?code=...&state=...'",
    "mcp-oauth exchange --device linear",
    shares=ONLINE,
)
@click.argument("callback", nargs=-1, metavar="CALLBACK")
@click.option("--device", is_flag=True, help="Finish a device login. The argument is its NAME.")
@click.option(
    "--allow-missing-iss",
    is_flag=True,
    help="Exception: accept a callback without the promised iss.",
)
@login_options.callback_iss
def exchange(
    run: Run,
    callback: tuple[str, ...],
    device: bool,
    allow_missing_iss: bool,
    callback_iss: str | None,
) -> int:
    """Finish a login with the address that the person pasted. - reads standard input.

    One paste may hold the addresses of several logins.
    """
    if not callback:
        raise click.UsageError(
            "Give the server's name." if device else "Give the pasted address, or -."
        )
    text = _read_paste() if callback == ("-",) else " ".join(callback)
    allowed = Options(allow_missing_iss=allow_missing_iss or None, callback_iss=callback_iss)
    outcomes: list[Report | FailedLogin]
    with run.waiting("Waiting for approval" if device else "Finishing the login"):
        if device:
            outcomes = [
                finish_with_device(find_server(run.context, text, Want.ANYTHING), has_terminal())
            ]
        else:
            outcomes = finish_each(homes_from_here(run.context), text, PasteTerms(allowed))
    if len(outcomes) > 1:
        return _show_finished(run, outcomes)
    if isinstance(report := outcomes[0], FailedLogin):
        raise report.error
    run.show(report, render.logged_in)
    return report.exit_code


@subcommand(
    f"mcp-oauth login {_URL}",
    "mcp-oauth login --all",
    "mcp-oauth login linear --add-scope write",
    "mcp-oauth login ci URL --grant client-credentials --client-id ID \\",
    "    --client-secret-stdin < secret.txt",
    shares=ONLINE,
)
@login_options.name_or_all
@login_options.interactive
@login_options.unattended
def login(run: Run, name: str, everything: bool, **given: Any) -> int:
    """Log in to NAME. Without a terminal it prints the link and exits with 4.

    URL alone will do, and so will the NAME of an earlier login or of any agent's entry.
    """
    if _is_for_all(everything, name, given):
        return _start_all(run, waits=True)
    server, request = _server_and_request(run, name, **given)
    with run.waiting("Asking the server how to log in"):
        outcome = log_in(server, request)
    if isinstance(outcome, Started) and has_terminal():
        outcome = person.finish_one(server, outcome, run.waiting)
    if isinstance(outcome, Started):
        run.show(outcome, _show_started)
        return Exit.PERSON_NEEDED
    run.show(outcome, render.logged_in)
    return outcome.exit_code


def _server_and_request(
    run: Run, name: str, url: str | None, **given: Any
) -> tuple[Server, Request]:
    name, url = name_and_url(run.context, name, url)
    server = find_server(run.context, name, Want.ANYTHING, url)
    return server, login_options.request(url, **given)


def _read_paste() -> str:
    if not has_terminal():
        return read_input()
    from .callbacks import one_paste

    Output(sys.stderr).line("Paste the address, and press Enter.")
    return one_paste()


def _is_for_all(everything: bool, name: str | None, given: dict[str, Any]) -> bool:
    source = click.get_current_context().get_parameter_source
    if everything and (name or any(source(each) is ParameterSource.COMMANDLINE for each in given)):
        raise click.UsageError("--all takes no name and no option of a login.")
    if not (everything or name):
        raise click.UsageError("Give a server's name or URL, or --all.")
    return everything


def _start_all(run: Run, waits: bool) -> int:
    """Start each login that needs a person."""
    # With `waits`, as for `login`, a link is no success: it is finished, or a person is needed.
    homes, servers, skipped = find_servers(run.context)
    with run.waiting("Checking"):
        assessments = assess_each(servers)
    links = [each.link for each in assessments if each.link]
    failed = [
        FailedLogin(each.report.name, error) for each in assessments if (error := _obstacle(each))
    ]
    unsure = [
        each.report for each in assessments if not (each.cause or each.report.verdict.is_good)
    ]
    skipped += [Skipped(r.name, r.profile, f"{r.verdict}, {r.reason}") for r in unsure]
    if links and waits and has_terminal():
        outcomes = person.finish_several(homes, links, run.waiting, person.show_outcome)
        return _conclude(run, [*outcomes, *failed], skipped)
    if run.as_json:
        steps = [each.next_step for each in links]
        emit_json(
            {
                "servers": links,
                "errors": list(map(_fields, failed)),
                "skipped": skipped,
                "message": link_message(links) if links else None,
                "next_step": steps[0] if steps else NextStep("There is no link to send."),
            }
        )
    else:
        for each in failed:
            person.show_outcome(run.out, each)
        render.skipped(run.out, skipped)
        _show_links(run.out, links)
        if not (links or failed):
            run.out.line("No other login needs a person." if unsure else _NO_NEED)
    if links and waits:
        return Exit.PERSON_NEEDED
    return Exit.FAILED if failed else Exit.worst(each.exit_code for each in unsure if not links)


def _show_links(out: Output, links: Sequence[Started]) -> None:
    """Show links to the person who is there, or else as a message for an agent to pass on."""
    if has_terminal():
        person.show_links(out, links)
        person.show_how_to_finish(out, links)
    elif links:
        out.line(link_message(links), "\n")
        render.findings(out, [finding for each in links for finding in each.findings])
        for step in dict.fromkeys(each.next_step for each in links):
            render.next_step(out, step)


def _show_started(out: Output, started: Started) -> None:
    _show_links(out, [started])


def _show_finished(run: Run, outcomes: Sequence[Report | FailedLogin]) -> int:
    for each in () if run.as_json else outcomes:
        person.show_outcome(run.out, each)
        run.out.line()
    return _conclude(run, outcomes, [])


def _conclude(run: Run, outcomes: Sequence[Report | FailedLogin], skipped: list[Skipped]) -> int:
    reports = [each for each in outcomes if isinstance(each, Report)]
    failed = [each for each in outcomes if isinstance(each, FailedLogin)]
    if run.as_json:
        emit_json({"servers": reports, "errors": list(map(_fields, failed))})
    else:
        good = [title(each.name, each.profile) for each in reports if each.verdict.is_good]
        left = ", ".join(f"{each.name or 'an address'} ({each.error.code})" for each in failed)
        tally = f"{len(good)} of {len(outcomes)} are logged in."
        run.out.prose(f"{tally} Not finished: {left}." if left else tally)
        render.skipped(run.out, skipped)
    return Exit.FAILED if failed else Exit.worst(each.exit_code for each in reports)


def _fields(failed: FailedLogin) -> dict[str, object]:
    return {"name": failed.name, **failure_fields(failed.error)}


def _obstacle(assessment: Assessment) -> McpOAuthError | None:
    """Say why a login that needs a person has no link, as for a rejected key."""
    if assessment.link or assessment.cause is None:
        return None
    step = assessment.report.next_step
    return assessment.error or McpOAuthError(
        assessment.report.reason, assessment.cause, step.message, step.command, step.needs_person
    )
