"""The entry that connects another client to a login, for a person to paste."""

import json
import re
import shlex
from typing import NamedTuple

from .. import urls
from ..agents.agent import Raw
from ..codes import Failure, Notice
from ..credential.credential import Credential
from ..credential.header_hook import require_bearer
from ..errors import Finding, McpOAuthError
from ..files.edits import UnsafeEdit, as_json, assigned, at
from ..home.launch import own_program
from ..home.proxied import Proxied, masked
from ..home.server import Server
from ..home.tool_filter import ToolFilter
from ..machine.agents import ALL, PROFILED, absent_profile, agents_for, chosen
from ..redact import MASK
from .cautions import cautions
from .choice import ConnectRequest, entries_to_change, projects_of
from .connect import url_of
from .holder import holders_filter, is_holders_entry
from .outcome import as_error
from .proposal import Proposal, propose

_PLAIN_JSON = ("json", "mcp-proxy")
_HOOK_KEYS = {"codex": "http_headers_helper", "claude-code": "headersHelper"}


class PrintedEntry(NamedTuple):
    text: str
    note: str  # Where it goes.
    findings: list[Finding]


def for_proxy(server: Server, client: str) -> PrintedEntry:
    home = server.home
    if client in _PLAIN_JSON:
        known = server.known_url()
        program, *args = Proxied(
            name=server.name,
            url=server.public_url(known) if known and urls.is_web_url(known) else None,
            place={"--home": str(home.path)},
            tools=holders_filter(server),
            program=tuple(own_program(home, home.context.environ)),
        ).command
        return _plain(server, {"command": program, "args": args}, [])
    proposal, findings = _proposal(server, client)
    config, connection, entry = proposal.entry.config, proposal.connection, _masked(proposal)
    more = f"Or have it done for you: {server.command('connect', '--to', config.id)}"
    if is_holders_entry(server, proposal.entry):
        # What is printed has no header, so the record has to have them.
        moved = {key: proposal.entry.raw[key] for key in config.remote_keys if key in entry}
        entry = {key: value for key, value in entry.items() if key not in moved}
        connection = connection.but(settings={**connection.settings, **as_json(moved)})
        if connection.replaced is not None and not proposal.entry.proxied:
            connection = connection.but(replaced={**as_json(moved), **connection.replaced})
        more = f"Another home of {server.words.name} can take it too. {more}"
    server.store.connections.put(proposal.key, connection)
    server.remember_environment(only_adding=True)
    return _for_agent(proposal, entry, more, findings)


def for_headers(server: Server, client: str) -> PrintedEntry:
    if client not in (*_HOOK_KEYS, "json"):
        return for_proxy(server, client)
    credential = Credential(server)
    url, helper = credential.url, shlex.join(_hook_command(server))
    require_bearer(credential)
    if not server.redactor.is_showable(url):
        raise McpOAuthError(
            Failure.URL_HAS_SECRET,
            "The entry would show this server's URL, whose query or path may hold a key.",
            "Use the proxy, whose entry has no URL.",
            server.command("proxy", "--print-config", client),
        )
    if client == "json":
        args = ["-y", "mcp-remote", url, "--header-command", helper, "--no-oauth"]
        return _plain(
            server, {"command": "npx", "args": args}, _lost(holders_filter(server), "the client")
        )
    proposal, findings = _proposal(server, client)
    server.remember_environment(only_adding=True)
    of_stdio = ("type", "command", "args", "env", "env_vars", "cwd")
    kept = {key: value for key, value in _masked(proposal).items() if key not in of_stdio}
    kind = {"type": "http"} if "type" in proposal.after else {}
    entry = {**kind, "url": proposal.proxied.url or url, _HOOK_KEYS[client]: helper, **kept}
    findings += _lost(proposal.proxied.tools, proposal.entry.config.title)
    more = "Keep any headers that the old one has, but for Authorization."
    return _for_agent(proposal, entry, more, findings)


def _hook_command(server: Server) -> list[str]:
    """Give the command of a header hook. Its agent passes few variables, so it names the home."""
    name, options = server.name, ("--home", str(server.home.path))
    words = [*options, "--", name] if name.startswith("-") else [name, *options]
    return [*own_program(server.home, server.home.context.environ), "headers", *words]


def _lost(tools: ToolFilter, client: str) -> list[Finding]:
    message = f"A header hook cannot limit this server's tools, so {client} is offered every tool."
    remedy = "Use the proxy, which keeps to that."
    return [Finding.of(Notice.FILTER_NOT_CARRIED, message, remedy)] if tools.options else []


def _proposal(server: Server, client: str) -> tuple[Proposal, list[Finding]]:
    if client == ALL or "," in client:
        raise McpOAuthError(Failure.USAGE, "--print-config takes one client.", "Or use connect.")
    is_absent = client == PROFILED and not agents_for(server.home)[0].is_profile
    (agent,) = [absent_profile(server.home.context)] if is_absent else chosen(server.home, [client])
    url, request, projects = url_of(server), ConnectRequest(agent), projects_of(server, agent)
    try:
        entry = entries_to_change(server, url, request, projects)[0]
        proposal = propose(server, url, entry, request, projects)
        return proposal, cautions(server, url, proposal)
    except UnsafeEdit as error:
        raise as_error(agent, error) from None


def _plain(server: Server, entry: Raw, findings: list[Finding]) -> PrintedEntry:
    server.remember_environment(only_adding=True)
    text = json.dumps({"mcpServers": {server.name: entry}}, indent=2)
    note = "Put this entry among the client's other servers, in place of any of that name."
    return PrintedEntry(text, note, findings)


def _masked(proposal: Proposal) -> Raw:
    """Mask the user's headers and variables, which an entry that starts the proxy may have."""
    agent, entry = proposal.entry.config, dict(proposal.after)
    ours = agent.starting_keys
    entry |= {key: MASK for key in agent.remote_keys if key in entry and key not in ours}
    entry |= {key: masked(value) for key, value in entry.items() if isinstance(value, list)}
    if written := at(entry, (agent.env_key,)):
        entry[agent.env_key] = {
            name: value if re.fullmatch(agent.variable, str(value)) else MASK
            for name, value in written.items()
        }
    return entry


def _for_agent(proposal: Proposal, entry: Raw, more: str, findings: list[Finding]) -> PrintedEntry:
    agent, name, _ = proposal.entry
    note = (
        f"This goes in {agent.file}, in place of any entry named {name}. Where the file has "
        f"`{agent.section[0]}` already, put it there: a second one would hide or break the first."
    )
    if MASK in str(entry):
        note += f" For each {MASK}, keep the value that the file has."
    text = agent.syntax.dump(assigned(None, agent.path_of(name), dict(entry)))
    return PrintedEntry(text.rstrip(), f"{note} {more}", findings)
