"""use-key."""

import click

from ..machine.lookup import Want, find_server
from ..manage.key import switch_to_key
from ..report.report import Report
from . import render
from .common import (
    ONLINE,
    Run,
    Subcommand,
    allow_http_option,
    example,
    name_argument,
    read_secret,
    shared,
)
from .output import Output


@click.command("use-key", cls=Subcommand, epilog=example("mcp-oauth use-key stripe < key.txt"))
@name_argument
@click.argument("url", required=False)
@allow_http_option
@shared(*ONLINE)
def use_key(run: Run, name: str, url: str | None, allow_http: bool) -> int:
    """Prove an API key, store it in .env, and switch NAME to it. login switches back.

    The key is read from standard input, or from a hidden prompt.
    """
    server = find_server(run.context, name, Want.ANYTHING if url else Want.A_SERVER, url)
    key = read_secret("API key")
    with run.waiting("Trying the key"):
        report = switch_to_key(server, url, key, allow_http)
    run.show(report, _show_switch)
    return report.exit_code


def _show_switch(out: Output, report: Report) -> None:
    out.line(f"The key is saved in {report.words.key_file}.")
    render.report(out, report)
