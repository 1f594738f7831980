"""From the name or the URL that a caller gives to the servers, and the URL, that are meant."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum, auto
from itertools import chain, count
from typing import NamedTuple
from urllib.parse import urlsplit

from .. import redact, urls
from ..codes import Failure
from ..errors import McpOAuthError
from ..home.by_url import Named, logins_for, url_at
from ..home.context import Context
from ..home.home import Home
from ..home.proxied import Proxied
from ..home.server import Server, knows
from ..redact import Redactor
from ..store.login import Login
from ..store.records import Plan
from ..store.store import migrate
from .entries import logins_of
from .first_login import url_in_agents
from .homes import home_for, homes_by_url, homes_for, names_at
from .uses import by_login, is_shared, uses_of

# Below these, the next label to the left is the one that says whose the host is.
_REGISTRY = re.compile(
    r"(?:(?:co|com|org|net|ac|edu|gov)\.[a-z]{2}|(?:[^.]+\.workers|fly|deno)\.dev"
    r"|(?:vercel|netlify|fastmcp|up\.railway)\.app|(?:onrender|herokuapp)\.com|[^.]+)$"
)

_BORROWED = "a proxy for a login kept elsewhere"


class Want(Enum):
    """What a name has to stand for."""

    ANYTHING = auto()  # It may be new.
    A_TRACE = auto()  # An agent's entry or a history is enough, as a killed command may leave.
    A_SERVER = auto()  # It has an entry, a login or a link.
    ITS_LOGIN = auto()  # The same, but a proxied entry stands for the login that it uses.


@dataclass(frozen=True)
class Skipped:
    """A server that there is no sense in checking."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    why: str
    """Why it was passed over, in words."""


class Selection(NamedTuple):
    homes: list[Home]
    servers: list[Server]
    skipped: list[Skipped]


def find_server(
    context: Context, name: str, want: Want = Want.A_SERVER, url: str | None = None
) -> Server:
    """Look up one server. `url` is the one that the caller is about to give it."""
    server = Server.of(home_for(context, name, url), name)
    is_found = want is Want.ANYTHING or server.is_known
    if not (is_found or (want is Want.A_TRACE and (uses_of(server) or server.store.kept_files))):
        raise _unknown(name, [server.home])
    if want is Want.ITS_LOGIN:
        if server.borrowed and (kept := _followed(server)):
            return kept
        if elsewhere := server.kept_elsewhere("diagnose"):
            raise elsewhere
    return server


def find_servers(context: Context, names: Sequence[str] = (), follow: bool = False) -> Selection:
    """Look up the named servers, or all, less those that there is no sense in checking.

    With `follow`, a proxied entry stands for the login that it uses, even one that is gone.
    """
    homes = homes_for(context, names)
    stranded = [_stranded(home) if follow else [] for home in homes]
    if not os.path.isdir(path := homes[0].path) and not stranded[0]:
        variable = homes[0].words.home_variable
        remedy = f"Check --home and {variable}. On a new machine, a first login creates it."
        raise McpOAuthError(Failure.NO_HOME, f"There is no home at {path}.", remedy)
    for name in names:
        if not any(knows(home, name) for home in homes) and name not in chain(*stranded):
            raise _unknown(name, homes)
    found, skipped = [], []
    for home, lost in zip(homes, stranded, strict=True):
        wanted = [name for name in dict.fromkeys(names) if name in lost or knows(home, name)]
        for name in wanted if names else [*_all_names(home), *lost]:
            try:
                server = Server.of(home, name)
            except McpOAuthError:
                skipped.append(Skipped(redact.printable(name), home.profile, "not a usable name"))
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
                skipped.append(Skipped(redact.printable(name), home.profile, why))
            else:
                found.append(server)
    servers = list({(each.home.real_path, each.name): each for each in found}.values())
    if names and not servers:  # A clean exit would say that the borrowed login is well.
        for home in homes:
            if elsewhere := Server.of(home, names[0]).kept_elsewhere("diagnose"):
                raise elsewhere
    return Selection(homes, servers, skipped)


def name_and_url(context: Context, first: str, url: str | None) -> tuple[str, str | None]:
    """Complete a login's NAME and URL, of which either may stand alone."""
    if url is None and urls.is_address(first) and first not in home_for(context).names:
        known = (name for home in homes_for(context) for name in names_at(home, first))
        return next(known, None) or name_for(urls.as_typed(first)), first
    return first, url


def find_by_url(context: Context, proxied: Proxied) -> Server:
    """Look up the server of a proxy that is given its URL. One that is new gets an entry."""
    homes = homes_by_url(context, context.folder, context.profile)
    if not logins_for(homes, proxied):
        home = _home_for_a_new_one(homes, proxied)
        home.create()
        with home.state.lock(".adding.lock"):  # An agent starts all its servers at once.
            homes = homes_by_url(context.afresh(), context.folder, context.profile)
            if not logins_for(homes, proxied):
                url = proxied.url or ""
                name = proxied.name or free_name(homes, name_after(url))
                # Each entry adds its own query, so the first to start limits no other.
                _home_for_a_new_one(homes, proxied).add_server(name, urls.bare(url), proxied.login)
        homes = homes_by_url(context.afresh(), context.folder, context.profile)
    (home, name), *others = found = logins_for(homes, proxied)
    if others:
        raise _several(found)
    migrate(home)
    return Server.of(home, name)


def free_name(homes: Sequence[Home], wanted: str) -> str:
    """Give this name, or a numbered one, that none of the homes has."""
    names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    return next(name for name in names if not any(knows(home, name) for home in homes))


def name_for(url: str) -> str:
    """Name a server after its host."""
    if _has_no_name(url):
        message = "An address gives no name for the server."
        raise McpOAuthError(Failure.USAGE, message, "Give a name first, and then the URL.")
    return name_after(url)


def _has_no_name(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    return ":" in host or host == "localhost" or re.fullmatch(r"[\d.]+", host) is not None


def name_after(url: str) -> str:
    """Do `name_for`, and make do with an address where the host has no name."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    if _has_no_name(url):
        return re.sub(r"\W+", "-", host).strip("-")
    labels = host.split(".")
    rests = (".".join(labels[number:]) for number in range(1, len(labels)))
    return next(
        (label for label, rest in zip(labels, rests, strict=False) if _REGISTRY.match(rest)), host
    )


def _home_for_a_new_one(homes: Sequence[Home], proxied: Proxied) -> Home:
    first, name = homes[0], proxied.name
    if not name:
        return first
    Server.of(first, name).require_plain_name()
    if first.flags and len(homes) == 1 and not os.path.isdir(first.path.parent):
        message = f"There is no home at {first.path}. This entry may be from another machine."
        remedy = "Log in here, and connect the agent again. For shared configs, add --portable."
        raise McpOAuthError(Failure.NO_HOME, redact.printable(message), remedy)
    for home in homes:
        if (known := url_at(home, name)) and not urls.same_server(known, proxied.url or ""):
            server = Server.of(home, name)
            raise McpOAuthError(
                Failure.NAME_TAKEN,
                f"The login {name} is for {server.redactor.url(known)}, and not for that URL.",
                "Correct the entry. If the server has moved, connect the agent again.",
            )
    if first.agent_id:  # An entry that outlives its login must not give a chat a new server.
        raise _unknown(name, homes)
    return first


def _several(found: Sequence[Named]) -> McpOAuthError:
    names = ", ".join(f"{name} in {home.path}" for home, name in found)
    return McpOAuthError(
        Failure.USAGE,
        redact.printable(f"There are several logins at this URL: {names}."),
        "Say which is meant, as `proxy NAME --url URL`, and with --home if two have that name.",
    )


def _followed(server: Server) -> Server | None:
    """Give the login that a proxied entry uses. If it is gone, the entry's own check says that."""
    assert server.entry
    assert server.entry.proxied
    with suppress(McpOAuthError):
        found = logins_of(server.home.context, server.entry.proxied)
        if len(found) != 1:
            return None
        holder, name = found[0]
        if holder.owner and holder.folder.guest_of != server.home.folder.guest_of:
            return None  # One user's config must not lead root into another's home.
        kept = Server.of(holder, name)
        has_moved_here = server.store.token_stamp and not kept.store.token_stamp
        if knows(holder, name) and not (has_moved_here or kept.kept_elsewhere("diagnose")):
            return kept
    return server


def _stranded(home: Home) -> list[str]:
    """List the names that some agent's entry asks this home for in vain."""
    with suppress(McpOAuthError):
        asked = (name for name in by_login(home) if name not in home.names)
        return [name for name in asked if not knows(home, name)]
    return []


def _all_names(home: Home) -> list[str]:
    """List its names. A config that cannot be read hides its servers, so it gets a row too."""
    try:
        names = home.server_names()
    except McpOAuthError:
        names = list(home.names)
    return [home.words.config, *names] if home.config_error else names


def _why_skipped(server: Server, named: bool) -> str | None:
    entry, store = server.entry, server.store
    if entry and not entry.enabled and not named and not is_shared(server):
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


def _unknown(name: str, homes: Sequence[Home]) -> McpOAuthError:
    if broken := next(filter(None, (each.config_error for each in homes)), None):
        return broken
    first = homes[0]
    message = f"There is no server named {Redactor().quote(name)} in {first.path}."
    for other in first.profiles():
        with suppress(McpOAuthError):
            if knows(other, name):
                hint = f"The profile {other.profile} has one."
                return McpOAuthError(
                    Failure.UNKNOWN_SERVER, message, hint, other.command("status", name)
                )
    hint = "See which servers there are, or log in with a name and a URL."
    by_lower = {each.lower(): each for home in homes for each in home.server_names()}
    if nearest := get_close_matches(name.lower(), by_lower, n=1):
        hint = f"Did you mean {redact.printable(by_lower[nearest[0]])}?"
    return McpOAuthError(Failure.UNKNOWN_SERVER, message, hint, first.command("status"))


def choose_url(server: Server, login: Login, typed: str | None, earlier: Plan | None = None) -> str:
    """Choose the URL for a login. Refuse one that would overwrite another's login or entry."""
    config_error = server.home.config_error
    server.require_own_files(login, writing=True)
    configured = server.configured_url()
    url = urls.as_typed(typed) if typed else configured or (earlier and earlier.url) or login.url
    if not url and (obstacle := config_error or server.kept_elsewhere("login")):
        raise obstacle
    url = url or url_in_agents(server)
    if config_error and login.tokens and not login.url:
        raise config_error  # Only the config could say whose that token is.
    taker = _other_entry(server, configured, url) if configured else _other_use(server, login, url)
    if taker:
        undo = f"change its url in {server.words.config}"
        if server.entry and server.entry.proxied:
            undo = "log out and disconnect it"
        elif not configured:
            undo = "log out of it"
        moved = f" If the server has moved, {undo} first." if configured or login.url else ""
        raise McpOAuthError(
            Failure.NAME_TAKEN,
            f"The name {server.name} is taken by {taker}.",
            f"Choose another name.{moved}",
        )
    if server.entry is None:
        server.require_plain_name()
    return configured or urls.require_plain(url)


def _other_entry(server: Server, configured: str, url: str) -> str | None:
    if not urls.same_server(configured, url):
        return f"{server.redactor.url(configured)} in {server.words.config}"
    # Supabase picks the project by the query. We print URLs without one, so none is no conflict.
    if urlsplit(url).query not in ("", urlsplit(configured).query):
        return f"this URL with another query in {server.words.config}"
    return None


def _other_use(server: Server, login: Login, url: str) -> str | None:
    entry = server.entry
    if login.url and login.tokens and not urls.covers(login.url, url):
        return f"a login to {server.redactor.url(login.url)}"
    if entry and entry.has_command and not (entry.proxied or login.url):
        return f"a stdio server in {server.words.config}"
    return None
