"""Which servers a command works on."""

import os
from dataclasses import dataclass

from .. import redact, urls
from ..codes import Failure
from ..errors import McpOAuthError
from .roster import Roster, unknown_server
from .server import Server


@dataclass(frozen=True)
class Skipped:
    """A server that there is no sense in checking."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    why: str
    """Why it was passed over, in words."""


def select(rosters: list[Roster], names: list[str]) -> tuple[list[Server], list[Skipped]]:
    """The named servers, or all of them, less those that there is no sense in checking."""
    if not os.path.isdir(path := rosters[0].home.path):
        words = rosters[0].agent.words
        remedy = (
            f"Check --home and {words.home_variable}. On a new machine, a first login creates it."
        )
        raise McpOAuthError(Failure.NO_HOME, f"There is no {words.name} home at {path}.", remedy)
    for name in names:
        if not any(roster.knows(name) for roster in rosters):
            raise unknown_server(name, rosters)
    servers, skipped = [], []
    for roster in rosters:
        wanted = [name for name in dict.fromkeys(names) if roster.knows(name)]
        for name in wanted if names else _all_names(roster):
            try:
                why = _why_skipped(roster.server(name), named=bool(names))
            except McpOAuthError as error:  # Anything else is for its own check to report.
                why = "not a usable name" if error.code is Failure.INVALID_NAME else None
            if why:
                skipped.append(Skipped(redact.printable(name), roster.home.profile, why))
            else:
                servers.append(roster.server(name))
    if names and not servers:  # A clean exit would say that the borrowed login is well.
        for roster in rosters:
            if elsewhere := roster.server(names[0]).kept_elsewhere("diagnose"):
                raise elsewhere
    return servers, skipped


def select_one(roster: Roster, name: str) -> Server:
    """As `select`, for a caller that wants a report on exactly this server."""
    server = roster.known_server(name)
    if elsewhere := server.kept_elsewhere("diagnose"):
        raise elsewhere
    return server


def _all_names(roster: Roster) -> list[str]:
    """A config that cannot be read hides its servers, so it gets a row of its own."""
    try:
        names = roster.names()
    except McpOAuthError:
        names = list(roster.agent.names)
    return [roster.agent.words.config, *names] if roster.agent.config_error else names


def _why_skipped(server: Server, named: bool) -> str | None:
    entry, store = server.entry, server.store
    if entry and not entry.enabled and not named:
        return f"disabled in {server.words.config}"
    if entry and entry.url:
        plain = urls.is_web_url(entry.url) and not urls.is_secure(entry.url)
        return "plain HTTP, and not OAuth" if plain and not entry.uses_oauth else None
    if server.is_leftover and not named:
        return f"removed from {server.words.name}, with leftovers for logout"
    if store.binding():
        return None
    if entry and entry.proxied:
        return "a proxy for a login kept elsewhere" if server.kept_elsewhere("diagnose") else None
    if entry:
        return "a stdio server with no login"
    tokens = store.tokens()
    is_orphan = not named and tokens and not tokens.resource
    return "a token file with no URL and no config entry" if is_orphan else None
