"""What keeps Hermes from using a good login: its files, config, protocols and own refreshes."""

from collections.abc import Iterator
from dataclasses import replace

from .. import clock
from ..codes import Failure, Notice
from ..errors import MEND, Finding, McpOAuthError
from ..files.edits import Changes
from ..home.config import Config, by_hand
from ..home.entry import Entry, variables
from ..home.home import Situation
from ..models import Habits
from ..store.home_dir import HomeDir
from .release import (
    KEEPS_REFRESH_TOKEN,
    REFRESH_LOCK,
    SSE_FALLBACK,
    STATELESS_PROTOCOL,
    TAKES_ANY_SUCCESS,
    Ability,
    Release,
)
from .toolsets import Toolsets

_KEEPALIVE_IS_RUNNING_WITHIN = 2 * clock.HOUR
_SHORTEST_LIFE_FOR_A_SCHEDULE = clock.MINUTE
_PASS_TOLERANCE = 1.1  # No two passes are exactly an interval apart.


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
    """Give the error for an entry whose client is not this one."""
    # Given oauth.client_id, Hermes rewrites the client file. Newer ones drop the tokens too.
    if entry.client_id is None or (entry.client_id, entry.client_secret) == (client_id, secret):
        return None
    key = "client_id" if entry.client_id != client_id else "client_secret"
    return McpOAuthError(
        Failure.CONFIG_CLIENT_MISMATCH,
        f"oauth.{key} in config.yaml is not this login's, and Hermes would use it in its place.",
        "Remove oauth.client_id and oauth.client_secret from config.yaml, since the client file is "
        "enough. Or make both match, with the secret as ${VAR} and its value in .env.",
    )


def refresh_faults(release: Release, seen: Situation, entry: Entry) -> Iterator[str]:
    """Say what Hermes would do wrong in refreshing this login by this direct entry."""
    login, resource = seen.login, seen.resource
    if not login.refresh_token:
        return
    if resource and entry.url and login.metadata and resource != entry.url.partition("#")[0]:
        yield f"it would send the configured URL as the resource, not {seen.redactor.url(resource)}"
    yield from _faults_with(release, seen.journal.habits)
    basic = login.client is not None and login.client.method == "client_secret_basic"
    if basic and entry.client_id:
        yield "it would send the secret in the form, where this client uses Basic"
    elif basic:
        yield "it would send client_id beside Basic, which some providers refuse"
    if seen.is_shared and entry.enabled and not release.has(REFRESH_LOCK):
        yield "it may refresh without the lock, while other agents use the same login"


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
    """Give the error, or only a warning about the `fact` if the release may have the ability."""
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
        yield from _of_refreshing(home, release, seen, entry)
        yield from _of_token_life(home, release, seen)


def _use_proxy(home: HomeDir, name: str, code: Notice, message: str) -> Finding:
    remedy = "Make the proxy this server's entry."
    return Finding.of(code, message, remedy, _connect_command(home, name))


def _connect_command(home: HomeDir, name: str) -> str:
    return home.command("connect", name, "--to", "hermes")


def _of_refreshing(
    home: HomeDir, release: Release, seen: Situation, entry: Entry
) -> Iterator[Finding]:
    if found := list(refresh_faults(release, seen, entry)):
        kept_alive = seen.now - (seen.journal.kept_alive_at or 0)
        yield Finding.of(
            Notice.HERMES_REFRESH_RISK,
            f"{release.title} may get a refresh wrong: {'; '.join(found)}.",
            "Move it to the proxy, so that Hermes never has to refresh.",
            _connect_command(home, seen.name),
            severity="info" if 0 <= kept_alive < _KEEPALIVE_IS_RUNNING_WITHIN else "warning",
        )


def _faults_with(release: Release, habits: Habits) -> Iterator[str]:
    discards = "it would discard the provider's reply, which has"
    if habits.status != 200 and not release.has(TAKES_ANY_SUCCESS):
        yield f"{discards} status {habits.status}"
    if habits.is_not_json:
        yield f"{discards} a form or broken JSON"
    if habits.lists_scope:
        yield f"{discards} a scope that is a list"
    if habits.has_odd_token_type:
        yield f"{discards} a token type other than Bearer"
    if habits.nests_token:
        yield f"{discards} the token within authed_user"
    if habits.omits_refresh_token and not release.has(KEEPS_REFRESH_TOKEN):
        yield "it would erase the refresh token, which the provider does not repeat"
    if habits.needs_scope:
        yield "it would leave out the scope, which this provider may need"
    if habits.refuses_resource:
        yield "it would send the resource, which this provider refuses"


def _of_token_life(home: HomeDir, release: Release, seen: Situation) -> Iterator[Finding]:
    life = seen.login.tokens.expires_in if seen.login.tokens else None
    interval = seen.pass_interval
    if not life or not seen.is_keepalive or release.has(REFRESH_LOCK):
        return
    if life > (interval * _PASS_TOLERANCE if interval else _SHORTEST_LIFE_FOR_A_SCHEDULE):
        return
    proxy = _connect_command(home, seen.name)
    if life > _SHORTEST_LIFE_FOR_A_SCHEDULE:
        remedy = "Run keepalive more often, or make the proxy this server's entry."
        command = home.command("keepalive", seen.name, "--every", f"{life // 3}s")
    else:
        remedy, command = "No schedule keeps ahead of that. Use the proxy as its entry.", proxy
    message = (
        f"The token lasts {clock.span(life)}, so it expires between two passes. Hermes then "
        "refreshes without the lock, and can collide with us."
    )
    yield Finding.of(Notice.TOKEN_SHORT_LIVED, message, remedy, command)
