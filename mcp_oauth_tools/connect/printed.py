"""The entry that connects another client to a login, for a person to paste."""

import json
import re
import shlex
from typing import NamedTuple

from ..agents.agent import Raw
from ..codes import Failure
from ..credential.credential import Credential
from ..credential.header_hook import require_bearer
from ..errors import Finding, McpOAuthError
from ..files.edits import UnsafeEdit, assigned, at
from ..home.launch import launch_command
from ..home.server import Server
from ..machine.agents import ALL, PROFILED, absent_profile, agents_for, chosen
from ..redact import MASK
from .connect import as_error, url_of
from .proposal import Proposal, carried_filter, lost_by_a_hook, propose

_PLAIN_JSON = ("json", "mcp-proxy")
_HOOK_KEYS = {"codex": "http_headers_helper", "claude-code": "headersHelper"}


class PrintedEntry(NamedTuple):
    text: str
    note: str  # Where it goes.
    findings: list[Finding]


def for_proxy(server: Server, client: str) -> PrintedEntry:
    if client in _PLAIN_JSON:
        program, *args = _launch(server, "proxy", *carried_filter(server, None).options)
        return _plain(server, {"command": program, "args": args}, [])
    proposal = _proposal(server, client)
    record, connection = server.store.connections, proposal.connection
    # The proxy refuses an agent of which it has no record.
    is_missing = proposal.agent.id not in (server.home.agent_id, *record.load().agents)
    if connection.settings or connection.replaced or is_missing:
        record.put(proposal.agent.id, connection)
    server.remember_environment(only_adding=True)
    connect = server.command("connect", "--to", proposal.agent.id)
    more = f"Or have it done for you: {connect}"
    if proposal.agent.id == server.home.agent_id:
        more = f"Another home of {server.words.name} can take it too. {more}"
    return _for_agent(proposal, _masked(proposal), more)


def for_headers(server: Server, client: str) -> PrintedEntry:
    if client not in (*_HOOK_KEYS, "json"):
        return for_proxy(server, client)
    credential = Credential(server)
    url, helper = credential.url, shlex.join(_launch(server, "headers"))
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
        return _plain(server, {"command": "npx", "args": args}, lost_by_a_hook(server, None))
    proposal = _proposal(server, client)
    server.remember_environment(only_adding=True)
    of_stdio = ("type", "command", "args", "env", "env_vars", "cwd")
    kept = {key: value for key, value in _masked(proposal).items() if key not in of_stdio}
    kind = {"type": "http"} if "type" in proposal.after else {}
    entry = {**kind, "url": url, _HOOK_KEYS[client]: helper, **kept}
    lost = [] if proposal.before else lost_by_a_hook(server, proposal.agent)
    proposal = proposal._replace(findings=[*proposal.findings, *lost])
    return _for_agent(
        proposal, entry, "Keep any headers that the old one has, but for Authorization."
    )


def _launch(server: Server, verb: str, *options: str) -> list[str]:
    return launch_command(server.home, verb, server.name, server.home.context.environ, *options)


def _proposal(server: Server, client: str) -> Proposal:
    if client == ALL or "," in client:
        raise McpOAuthError(Failure.USAGE, "--print-config takes one client.", "Or use connect.")
    is_absent = client == PROFILED and not agents_for(server.home)[0].is_profile
    (agent,) = [absent_profile(server.home.context)] if is_absent else chosen(server.home, [client])
    try:
        return propose(server, url_of(server), agent, to_print=True)
    except UnsafeEdit as error:
        raise as_error(agent, error) from None


def _plain(server: Server, entry: Raw, findings: list[Finding]) -> PrintedEntry:
    server.remember_environment(only_adding=True)
    text = json.dumps({"mcpServers": {server.name: entry}}, indent=2)
    note = "Put this entry among the client's other servers, in place of any of that name."
    return PrintedEntry(text, note, findings)


def _masked(proposal: Proposal) -> Raw:
    """Mask the user's headers and variables, which an entry that starts the proxy may have."""
    agent, entry = proposal.agent, dict(proposal.after)
    ours = agent.starting(["mcp-oauth"])
    entry |= {key: MASK for key in agent.remote_keys if key in entry and key not in ours}
    if written := at(entry, (agent.env_key,)):
        entry[agent.env_key] = {
            name: value if re.fullmatch(agent.variable, str(value)) else MASK
            for name, value in written.items()
        }
    return entry


def _for_agent(proposal: Proposal, entry: Raw, more: str) -> PrintedEntry:
    agent, name = proposal.agent, proposal.name
    note = (
        f"This goes in {agent.file}, in place of any entry named {name}. Where the file has "
        f"`{agent.section[0]}` already, put it there: a second one would hide or break the first."
    )
    if MASK in str(entry):
        note += f" For each {MASK}, keep the value that the file has."
    text = agent.syntax.dump(assigned(None, (*agent.section, name), dict(entry)))
    return PrintedEntry(text.rstrip(), f"{note} {more}", proposal.findings)
