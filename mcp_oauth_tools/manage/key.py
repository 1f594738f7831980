"""Moves a server from OAuth to a static API key."""

import re

from .. import urls
from ..codes import Failure, Reason, Trait
from ..credential.check import judge
from ..credential.evidence import Evidence, Mode, read_disk
from ..errors import McpOAuthError
from ..home.entry import Entry
from ..home.server import Key, Server
from ..machine.homes import settle
from ..machine.lookup import choose_url
from ..mcp.probe import probe
from ..models import Tokens
from ..oauth.access import Access
from ..provider.connection import connect
from ..redact import Secret
from ..report.findings import Occasion
from ..report.report import Report, config_change, report_on


def switch_to_key(
    server: Server, typed_url: str | None, typed_key: str, allow_http: bool
) -> Report:
    """Prove a key, store it and switch the entry to it. An OAuth login stays until `logout`."""
    key, login = _clean(typed_key), server.store.load()
    server.redactor.add(key)
    url = choose_url(server, login, typed_url)
    if urls.basic_authorization(url):
        message = (
            f"The URL has a user or password, which {server.words.name} would send in place of "
            "the key."
        )
        raise McpOAuthError(
            Failure.URL_HAS_SECRET, message, "Correct them, or take them out of the URL."
        )
    allow_http = allow_http or server.allows_http(url)
    with connect(server, url, allow_http=allow_http) as http:
        outcome = probe(http, Access(Tokens(access_token=key)), server.prefers_sse)
        if outcome.has(Trait.TURNED_AWAY):
            message = f"The server rejects the key, so nothing was changed. {outcome.detail}"
            remedy = "Check that the key is whole, current and meant for this server."
            raise McpOAuthError(Reason.KEY_REJECTED, message, remedy, needs_person=True)
        if outcome.error:
            raise outcome.error
        is_sse = outcome.dialect == "sse"
        anonymous = probe(http, None, is_sse)
        made_up = probe(http, Access.made_up(), is_sse) if anonymous.rejected else None

    home, journal, findings = server.home, server.store.journal, settle(server.home)
    variable = home.variable_for_key(server.name, journal.load().key_variable)
    # Noted first, so that no kill leaves a key that `logout` would not find.
    journal.update(lambda past: past.but(key_variable=variable))
    home.config.assign_variable(variable, key)
    journal.update(lambda past: past.starting_over("key"))
    if allow_http:
        server.allow_http(url)
    findings += home.use_key(server.name, url, variable, outcome.dialect, server.redactor)
    before, server = server, server.reloaded()
    # It is the key that was tried, even where the entry could not be changed.
    disk = read_disk(server)._replace(sign_in=Key(server.entry or Entry()))
    evidence = Evidence(
        disk,
        disk.login,
        url=url,
        obstacle=disk.error,
        stored=outcome,
        anonymous=anonymous,
        made_up=made_up,
    )
    occasion = Occasion(findings, "key", config_change(before, server))
    return report_on(judge(server, Mode(), evidence), occasion)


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
