"""Which servers a command works on."""

import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from .. import redact, urls
from ..codes import Failure
from ..errors import McpOAuthError
from ..home.server import Server
from .roster import Roster, unknown_server
from .uses import by_login, keeper_of

_BORROWED = "a proxy for a login kept elsewhere"


@dataclass(frozen=True)
class Skipped:
    """A server that there is no sense in checking."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    why: str
    """Why it was passed over, in words."""


def select(
    rosters: list[Roster], names: list[str], follow: bool = False
) -> tuple[list[Server], list[Skipped]]:
    """The named servers, or all of them, less those that there is no sense in checking.

    With `follow`, a proxied entry stands for the login that it uses, even one that is gone.
    """
    stranded = [_stranded(roster) if follow else [] for roster in rosters]
    if not os.path.isdir(path := rosters[0].home.path) and not stranded[0]:
        variable = rosters[0].agent.words.home_variable
        remedy = f"Check --home and {variable}. On a new machine, a first login creates it."
        raise McpOAuthError(Failure.NO_HOME, f"There is no home at {path}.", remedy)
    for name in names:
        if not any(roster.knows(name) for roster in rosters) and name not in chain(*stranded):
            raise unknown_server(name, rosters)
    found, skipped = [], []
    for roster, lost in zip(rosters, stranded, strict=True):
        wanted = [name for name in dict.fromkeys(names) if name in lost or roster.knows(name)]
        for name in wanted if names else [*_all_names(roster), *lost]:
            try:
                server = roster.server(name)
            except McpOAuthError:
                skipped.append(
                    Skipped(redact.printable(name), roster.home.profile, "not a usable name")
                )
                continue
            why = None
            with suppress(McpOAuthError):  # That is for its own check to report.
                why = _why_skipped(server, named=bool(names))
            if (
                follow
                and why in (None, _BORROWED)
                and server.borrowed
                and (kept := _followed(server))
            ):
                found.append(kept)
            elif why:
                skipped.append(Skipped(redact.printable(name), roster.home.profile, why))
            else:
                found.append(server)
    servers = list({(each.home.real_path, each.name): each for each in found}.values())
    if names and not servers:  # A clean exit would say that the borrowed login is well.
        for roster in rosters:
            if elsewhere := roster.server(names[0]).kept_elsewhere("diagnose"):
                raise elsewhere
    return servers, skipped


def select_one(roster: Roster, name: str) -> Server:
    """As `select` with `follow`, for a caller that wants a report on exactly this server."""
    server = roster.known_server(name)
    if server.borrowed and (kept := _followed(server)):
        return kept
    if elsewhere := server.kept_elsewhere("diagnose"):
        raise elsewhere
    return server


def _followed(server: Server) -> Server | None:
    """The login that a proxied entry uses. If it is gone, the entry's own check says that."""
    assert server.entry
    assert server.entry.proxied
    with suppress(McpOAuthError):
        name = server.entry.proxied.name
        keeper = Roster(keeper_of(server.agent, server.entry.proxied), server.timeout, server.trace)
        if keeper.home.owner and keeper.home.folder.guest_of != server.home.folder.guest_of:
            return None  # One user's config must not lead root into another's home.
        kept = keeper.server(name)
        has_moved_here = server.store.token_stamp and not kept.store.token_stamp
        if keeper.knows(name) and not (has_moved_here or kept.kept_elsewhere("diagnose")):
            return kept
    return server


def _stranded(roster: Roster) -> list[str]:
    """The names that some agent's entry asks this home for in vain."""
    with suppress(McpOAuthError):
        asked = (name for name in by_login(roster.agent) if name not in roster.agent.names)
        return [name for name in asked if not roster.knows(name)]
    return []


def _all_names(roster: Roster) -> list[str]:
    """A config that cannot be read hides its servers, so it gets a row of its own."""
    try:
        names = roster.names()
    except McpOAuthError:
        names = list(roster.agent.names)
    return [roster.agent.words.config, *names] if roster.agent.config_error else names


def _why_skipped(server: Server, named: bool) -> str | None:
    entry, store = server.entry, server.store
    if entry and not entry.enabled and not named and not server.is_shared:
        return f"disabled in {server.words.config}"
    if entry and entry.url:
        plain = urls.is_web_url(entry.url) and not urls.is_secure(entry.url)
        is_foreign = plain and not (entry.uses_oauth or server.allows_http(entry.url))
        return "plain HTTP, and not OAuth" if is_foreign else None
    if server.is_leftover and not named:
        return f"removed from {server.words.name}, with leftovers for logout"
    if store.binding():
        return None
    if entry and entry.proxied:
        return _BORROWED if server.kept_elsewhere("diagnose") else None
    if entry:
        return "a stdio server with no login"
    tokens = store.tokens()
    is_orphan = not named and tokens and not tokens.resource
    return "a token file with no URL and no config entry" if is_orphan else None
