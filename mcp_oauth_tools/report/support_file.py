"""A diagnosis as a file of evidence for a provider's support desk.

It leaves the machine, so it has no secret, cookie, account name or local path. A server can put
any of those in its own words, and so none of its words are in it either.
"""

import platform
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .. import clock
from ..codes import Failure
from ..credential.evidence import Mode
from ..errors import McpOAuthError
from ..files.user_files import require_replaceable
from ..home.server import Server
from ..provider.connection import connect
from ..redact import MASK
from ..store.records import Account
from ..version import VERSION
from .diagnose import diagnose
from .discover import forecast_from
from .findings import Occasion
from .report import Report

_PREAMBLE = (
    "This is evidence about one OAuth login to an MCP server. All times are UTC. Tokens, secrets,\n"
    f"cookies, account names and the server's own prose are left out, or shown as {MASK}."
)
_QUOTATION = re.compile(r'"[^"\n]*"')
_EMAIL = re.compile(r"[\w.+-]+(?:@|%40)[\w.-]+")
_PATH = re.compile(r"(?<![\w:/.\]-])/[^\s,]+")
_URL_PATH = re.compile(r"(https?://[^/\s]+)(/\S*[^\s.,:;)])")
_PART = re.compile(r"[^/]+")
_PLAIN_PART = re.compile(
    r"\.well-known|oauth-protected-resource|oauth-authorization-server|openid-configuration"
    r"|mcp|sse|messages?|api|v?\d(?:\.\d)?|o?auth2?|oidc|authorize|token|register|revoke|userinfo"
)
_SHORTEST_NAME = 3


def diagnose_into(path: Path, server: Server, mode: Mode, occasion: Occasion) -> Report:
    """Diagnose a server, and write the evidence to `path`."""
    folder = require_replaceable(path, "--report", _PREAMBLE.partition(".")[0].encode())
    if folder.status() is None:
        message = "--report takes the name of a file in a folder that is there."
        raise McpOAuthError(Failure.USAGE, message, "Give another.")
    exchanges: list[str] = []

    def note(line: str) -> None:
        exchanges.append(f"{_moment(clock.now())}  {line}")
        if server.trace:
            server.trace(line)

    traced = server._replace(
        home=replace(server.home, context=server.home.context.afresh(trace=note))
    )
    accounts = list(_accounts(server))
    report = diagnose(traced, mode, occasion)
    sections = {
        "Versions": list(_versions(server)),
        "Login": list(_login(server, report)),
        "Verdict": list(_verdict(report)),
        "Exchanges of this check": exchanges.copy(),
    }
    exchanges.clear()
    sections["Discovery"] = list(_discovery(traced))
    sections["Exchanges of discovery"] = exchanges
    sections["History"] = list(_history(server))
    names = _names([*accounts, *_accounts(server)])
    blocks = (
        "\n".join([f"== {title}", *(_scrubbed(line, server, names) for line in lines or ["None."])])
        for title, lines in sections.items()
    )
    folder.write(path.name, "\n\n".join([_PREAMBLE, *blocks]).encode() + b"\n")
    return report


def _versions(server: Server) -> Iterator[str]:
    yield f"Written at {_moment(clock.now())}"
    yield f"mcp-oauth {VERSION}, Python {platform.python_version()}, {platform.system()}"
    if version := server.home.version:
        yield f"{server.words.name} {version}"


def _login(server: Server, report: Report) -> Iterator[str]:
    yield f"Server: {report.url or 'unknown'}"
    yield f"Scope: {report.scope or 'not stated'}"
    expiry = _moment(report.expires_at) if report.expires_at else "not stated"
    yield f"Access token expires: {expiry}"
    yield f"Refresh token: {'stored' if report.has_refresh_token else 'none'}"
    with suppress(McpOAuthError):
        login = server.store.load()
        if provider := login.provider:
            yield f"Issuer: {server.redactor.url(provider.issuer)}"
        if resource := login.resource:
            yield f"Resource: {server.redactor.url(resource)}"
        if client := login.client:
            yield f"Client id: {server.redactor.label(client.client_id)}"
            yield f"Client authentication: {client.method}"


def _verdict(report: Report) -> Iterator[str]:
    yield f"{report.verdict} ({report.reason}): {report.summary}"
    yield from (f"{step.outcome}: {step.name} - {step.detail}" for step in report.steps)
    yield from (f"Finding: {each.code} ({each.severity})" for each in report.findings)


def _discovery(server: Server) -> Iterator[str]:
    try:
        login = server.store.load()
        with connect(server, server.destination(login)) as http:
            forecast = forecast_from(http, login.options)
    except McpOAuthError as error:
        yield f"Not tried ({error.code})."
        return
    for step in forecast.steps:
        yield " ".join(filter(None, (f"{step.outcome}: {step.name}", step.url, step.detail)))
    yield f"A new login: {forecast.login}"


def _history(server: Server) -> Iterator[str]:
    with suppress(McpOAuthError):
        for event in server.store.journal.load().events:
            what = f"{event.verdict} ({event.reason})" if event.verdict else event.kind
            repeats = f", the last of {event.count}" if event.count > 1 else ""
            yield f"{_moment(event.at)}  {what}{repeats}"


def _accounts(server: Server) -> Iterator[Account | None]:
    with suppress(McpOAuthError):
        journal = server.store.journal.load()
        yield from (Account(ids=(each.account,)) for each in journal.events if each.account)
        if known := journal.ownership:
            yield from (known.account, known.taken_from)
        yield server.store.load().account


def _names(accounts: list[Account | None]) -> re.Pattern[str]:
    """Match each name and id, and each word of one, as a header may have `Jo Ray` as `jo-ray`."""
    whole = {text for each in filter(None, accounts) for text in (*each.ids, *each.names)}
    words = whole | {word for text in whole for word in text.partition("@")[0].split()}
    longest_first = sorted((w for w in words if len(w) >= _SHORTEST_NAME), key=len, reverse=True)
    either = "|".join(map(re.escape, longest_first)) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])", re.IGNORECASE)


def _scrubbed(line: str, server: Server, names: re.Pattern[str]) -> str:
    """Mask all that is private in a line. Call it last, when every secret of this run is known."""
    for folder in (server.home.path, server.home.context.environ.get("HOME", "")):
        if " " in str(folder):  # The pattern would end at the space.
            line = line.replace(str(folder), "/home")
    line = _URL_PATH.sub(lambda found: found[1] + _PART.sub(_unless_plain, found[2]), line)
    for pattern in (_QUOTATION, _EMAIL, _PATH, names):
        line = pattern.sub(MASK, line)
    return server.redactor.mask(line)


def _unless_plain(part: re.Match[str]) -> str:
    """Mask any unusual part of a URL's path, which may be a key, or name the customer."""
    return part[0] if _PLAIN_PART.fullmatch(part[0]) else MASK


def _moment(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))
