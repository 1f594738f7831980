"""headers and proxy. Another program reads their standard output, so nothing else goes there."""

import json
import sys

import click

from ..codes import Exit
from ..sharing import client_config
from ..sharing import headers as helper
from ..sharing.credential import Credential
from ..sharing.proxy.relay import Relay
from ..sharing.proxy.stdio import Stdio
from .common import Command, Run, duration, example, name_argument, shared

_OPTIONS = ("home", "profile", "timeout", "verbose")

_print_config = click.option(
    "--print-config",
    "client",
    type=click.Choice(["hermes", "codex", "claude-code", "mcp-proxy", "json"]),
    metavar="CLIENT",
    help="Print the entry for hermes, codex, claude-code, mcp-proxy or json.",
)


@click.command(cls=Command, epilog=example("mcp-oauth headers linear --print-config codex"))
@name_argument
@_print_config
@shared(*_OPTIONS)
def headers(run: Run, name: str, client: str | None) -> int:
    """Print NAME's Authorization header as JSON, for another client's header hook.

    This is the one command that prints a secret.
    """
    server = run.roster().known_server(name)
    print(
        client_config.for_headers(server, client) if client else json.dumps(helper.headers(server))
    )
    return Exit.DONE


@click.command(cls=Command, epilog=example("mcp-oauth proxy linear --print-config hermes"))
@name_argument
@_print_config
@click.option(
    "--request-timeout",
    type=duration,
    default="5m",
    metavar="TIME",
    help="Give up on a silent request (5m).",
)
@shared(*_OPTIONS)
def proxy(run: Run, name: str, client: str | None, request_timeout: float) -> int:
    """Be a stdio MCP server that relays to NAME with the stored login."""
    server = run.roster().known_server(name)
    if client:
        print(client_config.for_proxy(server, client))
    else:
        credential = Credential(server)
        output, log = sys.stdout.fileno(), sys.stderr.fileno()
        stdio = Stdio(sys.stdin.buffer, output, log, credential.echoes.mask)
        Relay(credential, request_timeout, stdio).run()
    return Exit.DONE
