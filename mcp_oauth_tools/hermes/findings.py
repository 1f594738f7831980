"""What keeps Hermes from using a good login: its files, its config, and its protocols."""

from collections.abc import Iterator
from dataclasses import replace

from ..codes import Failure, Notice
from ..errors import McpOAuthError
from ..files.edits import Changes
from ..home.config import Config, by_hand
from ..home.entry import Entry
from ..home.home import Situation
from ..home.written_entry import variables
from ..results import MEND, Finding
from ..store.home_dir import HomeDir
from .refresh_findings import connect_command, of_refreshing, of_token_life
from .release import SSE_FALLBACK, STATELESS_PROTOCOL, Ability, Release
from .toolsets import Toolsets


def about(config: Config, release: Release, seen: Situation) -> Iterator[Finding]:
    home, entry, login = config.home, seen.entry, seen.login
    uses_tokens = login.tokens is not None and not seen.uses_key
    if uses_tokens:
        yield from _of_token_files(home, seen)
    has_address = entry and (entry.url or entry.has_command)
    if login.tokens and not (login.options.no_config or has_address or config.error):
        yield _not_in_config(config, seen)
    if entry and Toolsets(config.document).is_built_in(seen.name):
        message = (
            f"Hermes has a toolset named {seen.name}. It switches that on wherever this server is "
            "allowed, in place of the server's tools."
        )
        remedy = "Give the server another name, with `mcp-oauth rename`."
        yield Finding.of(Notice.NAME_BUILT_IN, message, remedy, needs_person=True)
    if entry and entry.is_direct:
        if entry.uses_oauth and (keys := config.unquoted.get(seen.name)):
            named = " and ".join(f"oauth.{key}" for key in keys)
            message = f"Without quotes, YAML reads {named} as a number, which Hermes cannot use."
            yield Finding.of(
                Notice.CONFIG_NEEDS_QUOTES, message, "Put it in quotes in config.yaml."
            )
        yield from _of_protocol(home, release, seen, entry)
        if uses_tokens:
            yield from _of_direct_login(home, release, seen, entry)


def client_conflict(entry: Entry, client_id: str, secret: str | None) -> McpOAuthError | None:
    """Given oauth.client_id, Hermes rewrites the client file. Newer ones drop the tokens too."""
    if entry.client_id is None or (entry.client_id, entry.client_secret) == (client_id, secret):
        return None
    key = "client_id" if entry.client_id != client_id else "client_secret"
    return McpOAuthError(
        Failure.CONFIG_CLIENT_MISMATCH,
        f"oauth.{key} in config.yaml is not this login's, and Hermes would use it in its place.",
        "Remove oauth.client_id and oauth.client_secret from config.yaml, since the client file is "
        "enough. Or make both match, with the secret as ${VAR} and its value in .env.",
    )


def _of_token_files(home: HomeDir, seen: Situation) -> Iterator[Finding]:
    login, mend = seen.login, home.command("diagnose", seen.name, "--write")
    # Behind the proxy only we read the files, and Hermes' strictness does not matter.
    is_direct = not login.options.needs_proxy and not (seen.entry and seen.entry.proxied)
    for flaw in login.flaws:
        if flaw.kind == "agent_rejects" and is_direct:
            message = f"Hermes cannot use {flaw.path}: {flaw.detail}."
            yield Finding.of(Notice.HERMES_REJECTS_FILE, message, MEND, mend)
    if login.metadata_is_stale:
        message = "The metadata file names another provider or endpoint than this login's."
        remedy = f"{MEND} Then restart the gateway, which wrote the old one back."
        yield Finding.of(Notice.METADATA_MISMATCH, message, remedy, mend)
    elif login.metadata is None and login.plan:
        message = "The metadata file is missing or corrupt, so Hermes may refresh at a guessed URL."
        yield Finding.of(Notice.METADATA_MISSING, message, MEND, mend)
    if login.has_raw_issuer:
        message = (
            "The token file spells the issuer as the provider does. A later Hermes spells it "
            "otherwise, takes it for another, and deletes the refresh token."
        )
        yield Finding.of(Notice.ISSUER_SPELLING, message, MEND, mend)
    if login.erased_refresh_token:
        message = "Hermes erased the refresh token, so the login will end at its next expiry."
        yield Finding.of(Notice.REFRESH_TOKEN_ERASED, message, MEND, mend)


def _not_in_config(config: Config, seen: Situation) -> Finding:
    message = "config.yaml has no address for this server, so Hermes does not connect to it."
    if config.repeats_servers:
        remedy = "It has `mcp_servers` twice, and only the last counts. Merge them into one."
    elif seen.login.options.needs_proxy:
        return _use_proxy(config.home, seen.name, Notice.NOT_IN_CONFIG, message)
    else:
        lines: Changes = {("url",): seen.url or "https://...", ("auth",): "oauth"}
        remedy = by_hand(seen.name, lines, seen.redactor)
    return Finding.of(Notice.NOT_IN_CONFIG, message, remedy)


def _of_protocol(
    home: HomeDir, release: Release, seen: Situation, entry: Entry
) -> Iterator[Finding]:
    is_sse = seen.dialect == "sse"
    if seen.dialect == "stateless":
        message = f"The server speaks only MCP 2026-07-28, which {release.title} cannot."
        finding = _use_proxy(home, seen.name, Notice.PROTOCOL_UNSUPPORTED, message)
        doubt = "The server speaks only MCP 2026-07-28."
        yield from _unless_able(release, STATELESS_PROTOCOL, finding, doubt)
    elif seen.dialect and is_sse != entry.uses_sse:
        kind = "the old HTTP+SSE transport" if is_sse else "streamable HTTP"
        remedy = by_hand(seen.name, {("transport",): "sse" if is_sse else None}, seen.redactor)
        message = f"The server speaks {kind}, and config.yaml says otherwise."
        finding = Finding.of(Notice.TRANSPORT_MISMATCH, message, remedy)
        yield from _unless_able(release, SSE_FALLBACK, finding, message) if is_sse else [finding]


def _unless_able(release: Release, ability: Ability, error: Finding, fact: str) -> list[Finding]:
    """Where the release may have the ability, the error is only a warning about the `fact`."""
    if (is_able := release.has(ability)) is not None:
        return [] if is_able else [error]
    message = f"{fact} Hermes copes with that from {ability.since} on, and this one may not."
    return [replace(error, severity="warning", message=message)]


def _of_direct_login(
    home: HomeDir, release: Release, seen: Situation, entry: Entry
) -> Iterator[Finding]:
    login = seen.login
    if login.options.needs_proxy:
        message = "Hermes cannot use this kind of login by itself."
        yield _use_proxy(home, seen.name, Notice.PROXY_NEEDED, message)
        return
    if not entry.uses_oauth:
        message = "The entry lacks `auth: oauth`, so Hermes never sends the token."
        yield Finding.of(
            Notice.AUTH_MISSING, message, by_hand(seen.name, {("auth",): "oauth"}, seen.redactor)
        )
    client = login.own_client
    is_comparable = not (variables(entry.client_id) or variables(entry.client_secret))
    if (
        is_comparable
        and client
        and (conflict := client_conflict(entry, client.client_id, client.client_secret))
    ):
        yield Finding.of(Notice.CONFIG_CLIENT_MISMATCH, conflict.message, conflict.remedy)
    if login.refresh_token:
        yield from of_refreshing(home, release, seen, entry)
        yield from of_token_life(home, release, seen)


def _use_proxy(home: HomeDir, name: str, code: Notice, message: str) -> Finding:
    remedy = "Make the proxy this server's entry."
    return Finding.of(code, message, remedy, connect_command(home, name))
