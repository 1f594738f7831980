"""The `discover` command."""

from typing import Any

import click

from ..codes import Exit
from ..report.discover import Forecast, discover_login
from ..store.records import LoginOptions
from . import login_options, render
from .common import ONLINE, Run, subcommand
from .output import Output, Piece, emit_json

_CONCLUSIONS = {
    "works": Piece("A headless login should work.", "bold green"),
    "needs_client": Piece(
        "A headless login should work once you have a client for it.", "bold yellow"
    ),
    "unknown": Piece("A login may work, but the metadata does not show that.", "bold yellow"),
    "not_needed": Piece("This server needs no login.", "bold green"),
    "blocked": Piece("A login will not work as things stand.", "bold red"),
}
_REFRESH = {
    "expected": "expect a refresh token",
    "unknown": "the provider does not say whether it issues refresh tokens",
    "unlikely": "expect no refresh token, so the login will end when its token expires",
}
_ROUTES = {
    "paste": "a link and a paste",
    "device": "--device",
    "client-credentials": "--grant client-credentials",
}


@subcommand("mcp-oauth discover https://mcp.linear.app/mcp", shares=ONLINE, only_looks=True)
@click.argument("url")
@login_options.exceptions
def discover(run: Run, url: str, **exceptions: Any) -> int:
    """Walk a server's OAuth metadata, and show what would break a login. Writes nothing."""
    with run.waiting("Reading the server's metadata"):
        forecast = discover_login(run.context, url, LoginOptions(**exceptions))
    if run.as_json:
        emit_json(
            {name: value for name, value in vars(forecast).items() if name != "error" or value}
        )
    else:
        _show(run.out, forecast)
    return Exit.FAILED if forecast.error else Exit.DONE


def _show(out: Output, forecast: Forecast) -> None:
    passed = {step.name for step in forecast.steps if step.outcome == "passed"}
    last = {step.name: step for step in forecast.steps}
    for step in forecast.steps:
        out.line(render.MARKS[step.outcome], " ", Piece(step.name.replace("_", " "), "bold"))
        if step.url:
            out.line("     ", Piece(step.url, "dim"))
        if step.detail:
            out.prose(step.detail, indent=5)
        if step.outcome == "failed" and step.name not in passed and step is last[step.name]:
            out.prose(step.rule, Piece("Rule:", "dim"), 5)
            if step.fix and not forecast.error and forecast.login != "not_needed":
                out.prose(step.fix, Piece("Fix:", "dim"), 5)
    out.line()
    out.line(_CONCLUSIONS[forecast.login])
    facts = {
        "Issuer": forecast.issuer,
        "Resource": forecast.resource,
        "Scope": forecast.issuer and (" ".join(forecast.scopes) or "the provider's default"),
        "Routes": ", or ".join(_ROUTES[route] for route in forecast.routes),
        "Refresh": _REFRESH.get(forecast.refresh_token or ""),
    }
    render.facts(out, facts)
    render.findings(out, forecast.findings)
