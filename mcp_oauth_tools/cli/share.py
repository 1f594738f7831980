"""The `headers` and `proxy` commands. Their standard output is for another program alone."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Any

import click

from .. import urls
from ..codes import Exit
from ..credential import header_hook
from ..credential.credential import Credential
from ..home.entry import contested_header
from ..home.launch import USUAL_REQUEST_TIMEOUT
from ..home.proxied import LOGIN_OPTIONS, Proxied, headers_in
from ..home.server import Server
from ..home.tool_filter import EXTRAS, ToolFilter
from ..machine.lookup import find_by_url, find_server
from .common import Run, duration, name_argument, server_names, subcommand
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


@subcommand(
    "mcp-oauth proxy https://mcp.linear.app/mcp",
    "mcp-oauth proxy linear --print-config json",
    shares=_OPTIONS,
)
@click.argument("name", metavar="NAME|URL", shell_complete=server_names)
@click.option("--url", metavar="URL", help="NAME's URL. It may add to the query.")
@_print_config
@click.option(
    "--request-timeout",
    type=duration,
    default=USUAL_REQUEST_TIMEOUT,
    metavar="TIME",
    help="Give up on a silent request (5m).",
)
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="Send this header too.")
@click.option("--for", "agent", metavar="AGENT", help="Use the secrets that connect kept for it.")
@click.option("--include-tool", multiple=True, metavar="NAME", help="Offer only such tools.")
@click.option("--exclude-tool", multiple=True, metavar="NAME", help="Do not offer this tool.")
@click.option("--no-prompts", is_flag=True, help="Offer no prompts.")
@click.option("--no-resources", is_flag=True, help="Offer no resources.")
@click.option("--scope", metavar="SCOPES", help="Use only a login that is within these.")
@click.option("--client-id", metavar="ID", help="The app for a first login.")
@click.option("--redirect-uri", metavar="URI", help="That app's callback.")
@click.option("--no-login", is_flag=True, help="Offer no link and no login tool.")
@click.option("--in-chat", is_flag=True, help="Offer no device code, which others may read.")
def proxy(run: Run, name: str, client: str | None, request_timeout: float, **given: Any) -> int:
    """Be a stdio MCP server that relays to a remote one with the stored login.

    Given a URL that has no login yet, it offers the agent a tool to log in with.
    """
    asked = _asked(name, **given)
    server = find_by_url(run.context, asked) if asked.url else find_server(run.context, name)
    if client:
        return _print_entry(server, client, is_hook=False)
    from ..proxy.limits import Limits  # `headers` does not pay for these.
    from ..proxy.relay import Relay
    from ..proxy.stdio import Stdio

    limits = Limits(Credential(server.with_remembered_environment()), asked)
    stdio = Stdio(sys.stdin.buffer, sys.stdout.fileno(), sys.stderr.fileno())
    Relay(limits, stdio, request_timeout).run()
    return Exit.DONE


def _asked(name: str, url: str | None, **given: Any) -> Proxied:
    if url is None and urls.is_address(name):
        name, url = "", name
    withheld = tuple(each for each in EXTRAS if given[f"no_{each}"])
    return Proxied(
        name=name,
        url=None if url is None else urls.as_typed(url),
        agent=given["agent"],
        headers=_headers(given["header"]),
        tools=ToolFilter(given["include_tool"], given["exclude_tool"], withheld),
        login={option: given[option] for option in LOGIN_OPTIONS if given[option]},
        only_borrows=given["no_login"],
        is_in_chat=given["in_chat"],
    )


def _headers(lines: Sequence[str]) -> dict[str, str]:
    """Read each --header. A message never shows one, whose value may be a secret."""
    if not all(re.fullmatch(r"\s*[\w!#$%&'*+.^`|~-]+\s*:[ -~]*", line, re.ASCII) for line in lines):
        raise click.UsageError("Give a header as 'Name: value', in plain ASCII on one line.")
    headers = headers_in(lines)
    if "authorization" in map(str.lower, headers):
        raise click.UsageError("The login is the Authorization header. For a key, see use-key.")
    if any(contested_header(headers_in([line]), headers) for line in lines):
        raise click.UsageError("A header is given twice, with different values.")
    return headers


def _print_entry(server: Server, client: str, is_hook: bool) -> int:
    from ..connect.printed import for_headers, for_proxy
    from . import render

    printed = (for_headers if is_hook else for_proxy)(server, client)
    print(printed.text, flush=True)
    notes = Output(sys.stderr)
    notes.prose(printed.note)
    render.findings(notes, printed.findings)
    return Exit.DONE
