"""register, authorize, exchange and login."""

import sys
from dataclasses import replace
from typing import Any

import click

from .. import redact
from ..check.report import Report
from ..codes import Exit, Failure, Trait
from ..errors import McpOAuthError, NextStep
from ..login import device as device_login
from ..login import paste as finishing
from ..login import start as links
from ..login.plan import make_plan
from ..login.redeem import log_in_unattended
from ..login.start import Started
from ..servers.server import Server
from . import login_options, render
from .common import ONLINE, Run, example, has_terminal, read_input, shared
from .failure import show_error
from .output import Output, Piece, emit_json

_URL = "https://mcp.linear.app/mcp"


@click.command(epilog=example(f"mcp-oauth register linear {_URL}"))
@login_options.interactive
@shared(*ONLINE)
def register(run: Run, name: str, **given: Any) -> int:
    """Register a client for NAME (RFC 7591). The next authorize uses it."""
    server, request = run.roster().server(name), login_options.request(**given)
    with run.waiting("Registering"):
        plan, findings = links.register(server, request)
    step = NextStep("Start the login.", server.command("authorize"))
    client_id, issuer = (
        server.redactor.quote(plan.client.client_id),
        server.redactor.url(plan.metadata.issuer),
    )
    if run.as_json:
        client = {"client_id": redact.printable(plan.client.client_id), "issuer": issuer}
        emit_json(
            {
                "name": name,
                **client,
                "redirect_uri": plan.redirect_uri,
                "findings": findings,
                "next_step": step,
            }
        )
    else:
        run.out.prose(f"{name} has the client {client_id} at {issuer}.")
        render.findings(run.out, findings)
        render.next_step(run.out, step)
    return Exit.DONE


@click.command(epilog=example(f"mcp-oauth authorize linear {_URL}"))
@login_options.interactive
@shared(*ONLINE)
def authorize(run: Run, name: str, **given: Any) -> int:
    """Start a login to NAME, print the link for a person to open, and exit.

    URL and the options default to config.yaml, and then to the last login.
    """
    server, request = run.roster().server(name), login_options.request(**given)
    with run.waiting("Asking the server how to log in"):
        started = links.begin(server, request)
    run.show(started, _show_started)
    return Exit.DONE


@click.command(
    epilog=example(
        "mcp-oauth exchange 'http://127.0.0.1:8765/callback?code=...&state=...'",
        "mcp-oauth exchange --device linear",
    )
)
@click.argument("callback", nargs=-1, metavar="CALLBACK")
@click.option("--device", is_flag=True, help="Finish a device login. The argument is its NAME.")
@click.option(
    "--allow-missing-iss",
    is_flag=True,
    help="Exception: accept a callback without the promised iss.",
)
@shared(*ONLINE)
def exchange(run: Run, callback: tuple[str, ...], device: bool, allow_missing_iss: bool) -> int:
    """Finish a login with the address that the person pasted. - reads standard input."""
    if not callback:
        raise click.UsageError(
            "Give the server's name." if device else "Give the pasted address, or -."
        )
    text = _read_paste() if callback == ("-",) else " ".join(callback)
    wait = has_terminal()
    with run.waiting("Waiting for approval" if device else "Finishing the login"):
        if device:
            report = device_login.finish(run.roster().server(text), wait)
        else:
            report = finishing.finish(run.context.rosters_from_here(), text, allow_missing_iss)
    run.show(report, render.logged_in)
    return report.exit_code


@click.command(
    epilog=example(
        f"mcp-oauth login linear {_URL}",
        "mcp-oauth login linear --add-scope write",
        "mcp-oauth login ci URL --grant client-credentials --client-id ID \\",
        "    --client-secret-stdin < secret.txt",
    )
)
@login_options.interactive
@login_options.unattended
@shared(*ONLINE)
def login(run: Run, name: str, **given: Any) -> int:
    """Log in to NAME. Without a terminal it prints the link and exits with 4.

    URL and the options default to config.yaml, and then to the last login.
    """
    server, request = run.roster().server(name), login_options.request(**given)
    with run.waiting("Asking the server how to log in"):
        plan, findings = make_plan(server, request)
        if plan.options.is_unattended:
            outcome: Report | Started = log_in_unattended(server, plan)
        else:
            outcome = links.begin_planned(server, plan, findings)
    if isinstance(outcome, Started):
        if not has_terminal():
            run.show(outcome, _show_started)
            return Exit.PERSON_NEEDED
        outcome = _wait_for_person(run, server, outcome)
    run.show(outcome, render.logged_in)
    return outcome.exit_code


def _read_paste() -> str:
    if not has_terminal():
        return read_input()
    from .callbacks import one_paste

    Output(sys.stderr).line("Paste the address, and press Enter.")
    return one_paste()


def _show_started(out: Output, started: Started) -> None:
    for line in started.message.split("\n"):
        if " " in line:
            out.prose(line)
        else:
            out.line(line)
    out.line()
    render.findings(out, started.findings)
    render.next_step(out, started.next_step)


def _wait_for_person(run: Run, server: Server, started: Started) -> Report:
    from .callbacks import listening

    out = Output(sys.stderr)

    def invite(instruction: str) -> None:
        render.findings(out, started.findings)
        out.line("Open this link in any browser, and approve:\n")
        out.line(Piece(started.authorize_url, "cyan"), "\n")
        out.prose(instruction)

    if started.redirect_uri is None:
        invite(f"The code is {started.user_code}")
        with run.waiting("Waiting for approval"):
            return device_login.finish(server, wait=True)
    with listening(started.redirect_uri) as arrivals:
        invite(
            "If the page after that fails to load, paste its whole address here and press Enter. "
            "Or stop with Ctrl-C, and give it to `mcp-oauth exchange` later."
        )
        for paste in arrivals:
            out.line()
            try:
                with run.waiting("Finishing the login"):
                    return finishing.finish([run.roster()], paste)
            except McpOAuthError as error:
                if not error.code.has(Trait.PASTE_AGAIN):
                    raise
                show_error(out, replace(error, command=None))
    raise McpOAuthError(
        Failure.NO_CALLBACK,
        "No address was pasted. The link stays good for 24 hours.",
        "If the provider showed an error about the redirect, log in with another --redirect-uri. "
        "Otherwise finish with the address in place of the dash.",
        started.next_step.command,
    )
