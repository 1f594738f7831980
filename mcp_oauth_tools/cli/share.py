"""The `headers` and `proxy` commands. Their standard output is for another program alone."""

import json
import sys

import click

from ..codes import Exit
from ..credential import header_hook
from ..credential.credential import Credential
from ..home.launch import USUAL_REQUEST_TIMEOUT
from ..home.server import Server
from ..machine.lookup import find_server
from .common import Run, duration, name_argument, subcommand
from .output import Output

_OPTIONS = ("home", "profile", "timeout", "verbose")

_print_config = click.option(
    "--print-config",
    "client",
    metavar="CLIENT",
    help="Print the entry for an agent that connect takes, or for mcp-proxy or json.",
)


@subcommand("mcp-oauth headers linear --print-config codex", shares=_OPTIONS)
@name_argument
@_print_config
def headers(run: Run, name: str, client: str | None) -> int:
    """Print NAME's Authorization header as JSON, for another client's header hook.

    This is the one command that prints a secret.
    """
    server = find_server(run.context, name)
    if client:
        return _print_entry(server, client, is_hook=True)
    print(json.dumps(header_hook.headers(server.with_remembered_environment())))
    return Exit.DONE


@subcommand("mcp-oauth proxy linear --print-config json", shares=_OPTIONS)
@name_argument
@_print_config
@click.option(
    "--request-timeout",
    type=duration,
    default=USUAL_REQUEST_TIMEOUT,
    metavar="TIME",
    help="Give up on a silent request (5m).",
)
@click.option("--for", "agent", metavar="AGENT", help="Use the headers that connect kept for it.")
@click.option("--include-tool", multiple=True, metavar="NAME", help="Offer only such tools.")
@click.option("--exclude-tool", multiple=True, metavar="NAME", help="Do not offer this tool.")
def proxy(
    run: Run,
    name: str,
    client: str | None,
    request_timeout: float,
    agent: str | None,
    include_tool: tuple[str, ...],
    exclude_tool: tuple[str, ...],
) -> int:
    """Be a stdio MCP server that relays to NAME with the stored login."""
    server = find_server(run.context, name)
    if client:
        return _print_entry(server, client, is_hook=False)
    from ..proxy.limits import Limits, ToolFilter  # `headers` does not pay for these.
    from ..proxy.relay import Relay
    from ..proxy.stdio import Stdio

    credential = Credential(server.with_remembered_environment())
    limits = Limits(credential, agent, ToolFilter(include_tool, exclude_tool))
    stdio = Stdio(sys.stdin.buffer, sys.stdout.fileno(), sys.stderr.fileno())
    Relay(limits, stdio, request_timeout).run()
    return Exit.DONE


def _print_entry(server: Server, client: str, is_hook: bool) -> int:
    from ..connect.printed import for_headers, for_proxy
    from . import render

    printed = (for_headers if is_hook else for_proxy)(server, client)
    print(printed.text, flush=True)
    notes = Output(sys.stderr)
    notes.prose(printed.note)
    render.findings(notes, printed.findings)
    return Exit.DONE
