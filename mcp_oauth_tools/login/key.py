"""Moves a server from OAuth to a static API key."""

import re
from itertools import count

from .. import urls
from ..agents.hermes import changes as entries
from ..agents.hermes.entry import variables
from ..check.disk import offline_evidence
from ..check.gather import report_on
from ..check.report import Report
from ..codes import Failure, Reason, Trait
from ..errors import McpOAuthError
from ..files import env_file
from ..mcp.probe import probe
from ..models import Tokens
from ..oauth.access import Access
from ..redact import Secret
from ..servers.connection import connect
from ..servers.server import Server
from .server_url import choose_url


def use_key(server: Server, typed_url: str | None, typed_key: str) -> Report:
    """The OAuth login, if there is one, stays on disk until `logout`."""
    key, login = _clean(typed_key), server.store.load()
    server.redactor.add(key)
    url = choose_url(server, login, typed_url)
    if urls.basic_authorization(url):
        message = "The URL has a user or password, which Hermes would send in place of the key."
        raise McpOAuthError(
            Failure.URL_HAS_SECRET, message, "Correct them, or take them out of the URL."
        )
    with connect(server, url) as http:
        outcome = probe(http, Access(Tokens(access_token=key)), server.prefers_sse)
        if outcome.has(Trait.TURNED_AWAY):
            message = f"The server rejects the key, so nothing was changed. {outcome.detail}"
            remedy = "Check that the key is whole, current and meant for this server."
            raise McpOAuthError(Reason.KEY_REJECTED, message, remedy, needs_person=True)
        if outcome.error:
            raise outcome.error
        anonymous = probe(http, None, outcome.dialect == "sse")
        made_up = (
            probe(http, Access.made_up(), outcome.dialect == "sse") if anonymous.rejected else None
        )

    variable = _variable(server)
    env_file.assign(server.home, variable, key)
    server.store.journal.update(lambda past: past.starting_over("key").but(key_variable=variable))
    findings = entries.apply(server, entries.for_key(server, url, variable, outcome.dialect))
    evidence = offline_evidence(server.reloaded())
    evidence.url, evidence.stored, evidence.anonymous = url, outcome, anonymous
    evidence.made_up, evidence.is_new_key = made_up, True
    return report_on(server, evidence, findings)


def _clean(typed: str) -> Secret:
    text = typed.strip("\ufeff \t\r\n").strip("\"'`")
    key = re.sub(r"(?i)^(authorization:\s*)?bearer\s+", "", text)
    # These characters mean something in .env, and no provider puts them in a key.
    if not re.fullmatch(r"[!-~]+", key) or re.search(r"['\\]|\$\{", key):
        raise McpOAuthError(
            Failure.KEY_MALFORMED,
            "The key is empty, or has a space, a quote or a second line in it.",
            "Give the key alone, on standard input.",
        )
    return Secret(key)


def _variable(server: Server) -> str:
    """Named as Hermes names it, unless that would overwrite something that is not ours."""
    config = server.gateway.config
    header = server.entry and server.entry.raw_authorization()
    ours = {server.store.journal.load().key_variable, *variables(header and header[1])}
    others = (
        entry.raw_authorization() for name, entry in config.entries.items() if name != server.name
    )
    shared = {name for other in others if other for name in variables(other[1])}
    base = f"MCP_{re.sub(r'[^A-Z0-9]', '_', server.name.upper()).strip('_') or 'SERVER'}_API_KEY"
    candidates = (base if number == 1 else f"{base}_{number}" for number in count(1))
    return next(n for n in candidates if n not in shared and (n in ours or n not in config.environ))
