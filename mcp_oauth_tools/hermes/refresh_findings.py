"""Findings about the way in which Hermes refreshes a token by itself."""

from collections.abc import Iterator

from .. import clock
from ..codes import Notice
from ..home.entry import Entry
from ..home.home import Situation
from ..models import Habits
from ..results import Finding
from ..store.home_dir import HomeDir
from .release import KEEPS_REFRESH_TOKEN, REFRESH_LOCK, TAKES_ANY_SUCCESS, Release

_KEEPALIVE_IS_RUNNING_WITHIN = 2 * clock.HOUR
_SHORTEST_LIFE_FOR_A_SCHEDULE = clock.MINUTE
_PASS_TOLERANCE = 1.1  # No two passes are exactly an interval apart.


def connect_command(home: HomeDir, name: str) -> str:
    return home.command("connect", name, "--to", "hermes")


def of_refreshing(
    home: HomeDir, release: Release, seen: Situation, entry: Entry
) -> Iterator[Finding]:
    if found := list(faults(release, seen, entry)):
        kept_alive = seen.now - (seen.journal.kept_alive_at or 0)
        yield Finding.of(
            Notice.HERMES_REFRESH_RISK,
            f"{release.title} may get a refresh wrong: {'; '.join(found)}.",
            "Move it to the proxy, so that Hermes never has to refresh.",
            connect_command(home, seen.name),
            severity="info" if 0 <= kept_alive < _KEEPALIVE_IS_RUNNING_WITHIN else "warning",
        )


def faults(release: Release, seen: Situation, entry: Entry) -> Iterator[str]:
    """What Hermes would do wrong in refreshing this login by this direct entry."""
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


def of_token_life(home: HomeDir, release: Release, seen: Situation) -> Iterator[Finding]:
    life = seen.login.tokens.expires_in if seen.login.tokens else None
    interval = seen.pass_interval
    if not life or not seen.is_keepalive or release.has(REFRESH_LOCK):
        return
    if life > (interval * _PASS_TOLERANCE if interval else _SHORTEST_LIFE_FOR_A_SCHEDULE):
        return
    name = seen.name
    proxy = connect_command(home, name)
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
