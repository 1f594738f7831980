"""Findings about the gateway: its config, the protocols it speaks, the way that it refreshes."""

from collections.abc import Iterator

from ... import clock, redact
from ...check.evidence import Evidence
from ...codes import Notice
from ...errors import Finding
from ...models import Habits
from . import config
from .entry import Entry

_KEEPALIVE_IS_RUNNING_WITHIN = 2 * clock.HOUR
_SHORTEST_LIFE_FOR_A_SCHEDULE = clock.MINUTE
_PASS_TOLERANCE = 1.1  # No two passes are exactly an interval apart.


def of_gateway(evidence: Evidence) -> Iterator[Finding]:
    entry, login = evidence.entry, evidence.after
    if error := evidence.config_error:
        yield Finding.of(Notice.CONFIG_INVALID, error.message, error.remedy)
    elif login.tokens and not login.options.no_config and not (entry and entry.has_address):
        yield _not_in_config(evidence)
    if entry is None:
        return
    if not entry.enabled:
        remedy = config.by_hand(evidence.name, {("enabled",): None})
        yield Finding.of(Notice.DISABLED, "The server is switched off in config.yaml.", remedy)
    if entry.unset:
        message = (
            f"config.yaml refers to {redact.printable(', '.join(entry.unset))}, which is unset."
        )
        yield Finding.of(
            Notice.VARIABLE_UNSET, message, f"Set it in {evidence.home.path / '.env'}."
        )
    if entry.verify is False:
        message = "ssl_verify is false, so anyone on the network path can take the token."
        yield Finding.of(Notice.TLS_UNVERIFIED, message, "Set ssl_verify to the CA's file.")
    if entry.url:
        yield from _of_protocol(evidence, entry)
    if entry.url and login.tokens and not evidence.uses_key:
        yield from _of_direct_login(evidence, entry)


def _not_in_config(evidence: Evidence) -> Finding:
    message = "config.yaml has no address for this server, so Hermes does not connect to it."
    if evidence.config_repeats_servers:
        remedy = "It has `mcp_servers` twice, and only the last counts. Merge them into one."
    elif evidence.after.options.needs_proxy:
        return _use_proxy(evidence, Notice.NOT_IN_CONFIG, message)
    else:
        lines: config.Changes = {("url",): evidence.url or "https://...", ("auth",): "oauth"}
        remedy = config.by_hand(evidence.name, lines)
    return Finding.of(Notice.NOT_IN_CONFIG, message, remedy)


def _of_protocol(evidence: Evidence, entry: Entry) -> Iterator[Finding]:
    dialect = evidence.latest.dialect if evidence.latest else None
    if dialect == "stateless":
        message = "The server speaks only MCP 2026-07-28, which Hermes 0.19.0 cannot."
        yield _use_proxy(evidence, Notice.PROTOCOL_UNSUPPORTED, message)
    elif dialect and (dialect == "sse") != entry.uses_sse:
        kind = "the old HTTP+SSE transport" if dialect == "sse" else "streamable HTTP"
        remedy = config.by_hand(
            evidence.name, {("transport",): "sse" if dialect == "sse" else None}
        )
        message = f"The server speaks {kind}, and config.yaml says otherwise."
        yield Finding.of(Notice.TRANSPORT_MISMATCH, message, remedy)


def _of_direct_login(evidence: Evidence, entry: Entry) -> Iterator[Finding]:
    if evidence.after.options.needs_proxy:
        yield _use_proxy(
            evidence, Notice.PROXY_NEEDED, "Hermes cannot use this kind of login by itself."
        )
        return
    if not entry.uses_oauth:
        message = "The entry lacks `auth: oauth`, so Hermes never sends the token."
        remedy = config.by_hand(evidence.name, {("auth",): "oauth"})
        yield Finding.of(Notice.AUTH_MISSING, message, remedy)
    plan = evidence.after.plan
    client = plan.client if plan else evidence.after.client
    if client and (conflict := client_conflict(entry, client.client_id, client.client_secret)):
        yield Finding.of(Notice.CONFIG_CLIENT_MISMATCH, conflict, CLIENT_CONFLICT_REMEDY)
    if evidence.after.refresh_token:
        yield from _of_refreshing(evidence, entry)
        yield from _of_token_life(evidence)


CLIENT_CONFLICT_REMEDY = (
    "Remove oauth.client_id and oauth.client_secret from config.yaml, since the client file is "
    "enough. Or make both match, with the secret as ${VAR} and its value in .env."
)


def client_conflict(entry: Entry, client_id: str, secret: str | None) -> str | None:
    """Given oauth.client_id, Hermes rewrites the client file. Newer ones drop the tokens too."""
    configured = entry.oauth("client_id")
    if configured is None or (configured, entry.oauth("client_secret")) == (client_id, secret):
        return None
    key = "client_id" if configured != client_id else "client_secret"
    return f"oauth.{key} in config.yaml is not this login's, and Hermes would use it in its place."


def _of_refreshing(evidence: Evidence, entry: Entry) -> Iterator[Finding]:
    login, renewal = evidence.after, evidence.renewal
    resource = login.resource or (renewal.resource if renewal else None)
    faults = []
    if resource and entry.url and login.metadata and resource != entry.url.partition("#")[0]:
        faults.append(
            "it would send the configured URL as the resource, not "
            f"{evidence.redactor.url(resource)}"
        )
    faults += _faults_with(evidence.journal.habits)
    basic = login.client is not None and login.client.method == "client_secret_basic"
    if basic and entry.oauth("client_id"):
        faults.append("it would send the secret in the form, where this client uses Basic")
    elif basic:
        faults.append("it would send client_id beside Basic, which some providers refuse")
    if faults:
        kept_alive = evidence.now - (evidence.journal.kept_alive_at or 0)
        covered = 0 <= kept_alive < _KEEPALIVE_IS_RUNNING_WITHIN
        yield Finding.of(
            Notice.HERMES_REFRESH_RISK,
            f"Hermes 0.19.0 may get a refresh wrong: {'; '.join(faults)}.",
            "Keep keepalive running, so that Hermes never has to refresh."
            if covered
            else "Schedule keepalive, or use the proxy, so that Hermes never has to refresh.",
            None if covered else evidence.home.command("keepalive", evidence.name),
            severity="info" if covered else "warning",
        )


def _faults_with(habits: Habits) -> Iterator[str]:
    discards = "it would discard the provider's reply, which has"
    if habits.status != 200:
        yield f"{discards} status {habits.status}"
    if habits.is_not_json:
        yield f"{discards} a form or broken JSON"
    if habits.lists_scope:
        yield f"{discards} a scope that is a list"
    if habits.has_odd_token_type:
        yield f"{discards} a token type other than Bearer"
    if habits.omits_refresh_token:
        yield "it would erase the refresh token, which the provider does not repeat"
    if habits.needs_scope:
        yield "it would leave out the scope, which this provider may need"
    if habits.refuses_resource:
        yield "it would send the resource, which this provider refuses"


def _of_token_life(evidence: Evidence) -> Iterator[Finding]:
    life = evidence.after.tokens.expires_in if evidence.after.tokens else None
    interval = evidence.pass_interval
    if not life or not evidence.is_keepalive:
        return
    if life > (interval * _PASS_TOLERANCE if interval else _SHORTEST_LIFE_FOR_A_SCHEDULE):
        return
    home, name = evidence.home, evidence.name
    proxy = home.command("proxy", name, "--print-config", "hermes")
    if life > _SHORTEST_LIFE_FOR_A_SCHEDULE:
        remedy = "Run keepalive more often, or make the proxy this server's entry."
        command = home.command("keepalive", name, "--every", f"{life // 3}s")
    else:
        remedy, command = "No schedule keeps ahead of that. Use the proxy as its entry.", proxy
    message = (
        f"The token lasts {clock.span(life)}, so it expires between two passes. Hermes then "
        "refreshes without the lock, and can collide with us."
    )
    yield Finding.of(Notice.TOKEN_SHORT_LIVED, message, remedy, command)


def _use_proxy(evidence: Evidence, code: Notice, message: str) -> Finding:
    command = evidence.home.command("proxy", evidence.name, "--print-config", "hermes")
    remedy = "Make the proxy this server's entry in config.yaml. The command prints it."
    return Finding.of(code, message, remedy, command)
