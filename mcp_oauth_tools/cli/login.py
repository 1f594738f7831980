"""register, authorize, exchange and login."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click

from .. import clock, redact
from ..codes import Exit
from ..errors import McpOAuthError, NextStep
from ..login.device import finish_with_device
from ..login.log_in import log_in
from ..login.naming import server_to_log_in
from ..login.options import Options
from ..login.paste import finish_with_paste
from ..login.plan import Request
from ..login.start import Started, begin, register_client
from ..servers.server import Server
from . import login_options, render
from .common import ONLINE, Command, Run, example, has_terminal, read_input, shared
from .failure import show_error
from .output import Output, Piece, emit_json

_URL = "https://mcp.linear.app/mcp"


@click.command(cls=Command, epilog=example(f"mcp-oauth register linear {_URL}"))
@login_options.interactive
@shared(*ONLINE)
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


@click.command(cls=Command, epilog=example(f"mcp-oauth authorize linear {_URL}"))
@login_options.interactive
@shared(*ONLINE)
def authorize(run: Run, name: str, **given: Any) -> int:
    """Start a login to NAME, print the link for a person to open, and exit.

    URL alone will do, and so will the NAME of an earlier login or of any agent's entry.
    """
    server, request = _server_and_request(run, name, **given)
    with run.waiting("Asking the server how to log in"):
        started = begin(server, request)
    run.show(started, _show_started)
    return Exit.DONE


@click.command(
    cls=Command,
    epilog=example(
        "mcp-oauth exchange 'http://127.0.0.1:8765/callback?code=...&state=...'",
        "mcp-oauth exchange --device linear",
    ),
)
@click.argument("callback", nargs=-1, metavar="CALLBACK")
@click.option("--device", is_flag=True, help="Finish a device login. The argument is its NAME.")
@click.option(
    "--allow-missing-iss",
    is_flag=True,
    help="Exception: accept a callback without the promised iss.",
)
@login_options.callback_iss
@shared(*ONLINE)
def exchange(
    run: Run,
    callback: tuple[str, ...],
    device: bool,
    allow_missing_iss: bool,
    callback_iss: str | None,
) -> int:
    """Finish a login with the address that the person pasted. - reads standard input."""
    if not callback:
        raise click.UsageError(
            "Give the server's name." if device else "Give the pasted address, or -."
        )
    text = _read_paste() if callback == ("-",) else " ".join(callback)
    wait = has_terminal()
    with run.waiting("Waiting for approval" if device else "Finishing the login"):
        if device:
            report = finish_with_device(run.roster(text).server(text), wait)
        else:
            allowed = Options(
                allow_missing_iss=allow_missing_iss or None, callback_iss=callback_iss
            )
            report = finish_with_paste(run.context.rosters_from_here(), text, allowed)
    run.show(report, render.logged_in)
    return report.exit_code


@click.command(
    cls=Command,
    epilog=example(
        f"mcp-oauth login {_URL}",
        "mcp-oauth login linear --add-scope write",
        "mcp-oauth login ci URL --grant client-credentials --client-id ID \\",
        "    --client-secret-stdin < secret.txt",
    ),
)
@login_options.interactive
@login_options.unattended
@shared(*ONLINE)
def login(run: Run, name: str, **given: Any) -> int:
    """Log in to NAME. Without a terminal it prints the link and exits with 4.

    URL alone will do, and so will the NAME of an earlier login or of any agent's entry.
    """
    server, request = _server_and_request(run, name, **given)
    outcome = log_in(server, request, _AtTheTerminal() if has_terminal() else None, run.waiting)
    if isinstance(outcome, Started):
        run.show(outcome, _show_started)
        return Exit.PERSON_NEEDED
    run.show(outcome, render.logged_in)
    return outcome.exit_code


def _server_and_request(
    run: Run, name: str, url: str | None, **given: Any
) -> tuple[Server, Request]:
    server, url = server_to_log_in(run.context, name, url)
    return server, login_options.request(url, **given)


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


class _AtTheTerminal:
    def __init__(self) -> None:
        self._out = Output(sys.stderr)

    def show_code(self, started: Started) -> None:
        self._invite(started, f"The code is {started.user_code}")

    @contextmanager
    def pastes(self, started: Started) -> Iterator[Iterator[str]]:
        from .callbacks import listening

        with listening(started.redirect_uri or "") as arrivals:
            self._invite(
                started,
                "If the page after that fails to load, paste its whole address here and press "
                "Enter. Or stop with Ctrl-C, and give it to `mcp-oauth exchange` later.",
            )
            yield self._each_on_a_new_line(arrivals)

    def show_mistake(self, error: McpOAuthError) -> None:
        show_error(self._out, replace(error, command=None))

    def _invite(self, started: Started, instruction: str) -> None:
        render.findings(self._out, started.findings)
        left = started.link_expires_at - clock.now()
        soon = f" within {clock.span(left)}" * (left < clock.HOUR)
        self._out.line(f"Open this link in any browser{soon}, and approve:\n")
        self._out.line(Piece(started.authorize_url, "cyan"), "\n")
        self._out.prose(instruction)

    def _each_on_a_new_line(self, arrivals: Iterator[str]) -> Iterator[str]:
        for paste in arrivals:
            self._out.line()
            yield paste
