"""Which homes there are, and which of them a caller means."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .. import redact, urls
from ..codes import Notice
from ..errors import Finding, McpOAuthError
from ..hermes import profiles
from ..hermes.home import ID, HermesHome
from ..home.context import Context
from ..home.home import OWN_MARK, Home, own_path
from ..home.server import Server, knows
from ..store.copies import is_one_folder
from ..store.home_dir import HomeDir
from ..store.store import migrate


def home_for(context: Context, name: str | None = None, url: str | None = None) -> Home:
    """Give the home that is meant. Given a name that only our earlier home has, give that one."""
    meant = _opened(home_at(context, context.folder, context.profile))
    for earlier in _earlier(context):
        if name and knows(earlier, name) and _leaves_to(meant, earlier, name):
            return earlier if url is None or name in names_at(earlier, url) else meant
    return meant


def homes_for(context: Context, names: Sequence[str] = ()) -> list[Home]:
    """List the homes for a command on these servers, or on all."""
    homes = _every_profile(context) if context.all_profiles else [home_for(context)]
    for earlier in _earlier(context):
        # A schedule that was made for our own home must not lose sight of it.
        is_main = homes[0].profile == "default" or not profiles.is_named(context.environ)
        is_listed = not names and (context.all_profiles or is_main)
        if is_listed or any(all(_leaves_to(h, earlier, name) for h in homes) for name in names):
            return [*homes, earlier]
    return homes


def homes_from_here(context: Context) -> list[Home]:
    """List the home that is meant, and then every other."""
    first, others = home_for(context), [*_every_profile(context), *_earlier(context)]
    return [first, *(each for each in others if each.path != first.path)]


def home_at(context: Context, folder: str | Path | None, profile: str | None = None) -> Home:
    """Give the home that this --home and --profile lead to."""
    is_unnamed = folder is None and profile in (None, "default")
    if is_unnamed and not profiles.is_present(context.environ):
        return Home(own_path(context.environ), context=context)
    return home_in(context, profiles.resolve(context.environ, folder, profile))


def usual_homes(context: Context) -> list[Home]:
    """List the homes in which a portable entry looks for its login. Our own comes first."""
    return context.once(_usual_homes)


def homes_by_url(context: Context, folder: str | Path | None, profile: str | None) -> list[Home]:
    """List the homes that a proxy with a URL looks in, given this --home and --profile."""
    return [home_at(context, folder, profile)] if folder or profile else usual_homes(context)


def home_in(context: Context, place: HomeDir) -> Home:
    """Give the kind of home that this folder is."""
    return (Home if _is_own(place.path, context.environ) else HermesHome).at(place, context)


def homes_near(home: Home) -> list[HomeDir]:
    """List every other home of this user's that we know how to find."""
    environ = home.context.environ
    own = own_path(environ)
    homes = (*profiles.beside(environ, profiles.root_of(home.path)), HomeDir.given_as(own))
    return [each for each in homes if each.path != home.path]


def lender_of_folder(home: Home) -> HomeDir | None:
    """Find the other home that has the real token folder, where this home's is a symlink."""
    for other in homes_near(home) if home.tokens.path.is_symlink() else ():
        with suppress(McpOAuthError):
            if not other.tokens.path.is_symlink() and is_one_folder(other.tokens, home.tokens):
                return other
    return None


def names_at(home: Home, typed_url: str) -> list[str]:
    """List the names that a home has for the server at this URL."""
    url, found = urls.as_typed(typed_url), []
    for name in home.server_names():
        with suppress(McpOAuthError):
            server = Server.of(home, name)
            own = server.known_url()
            found += [name] if own and urls.same_endpoint(own, url) else []
    return found


def settle(home: Home) -> list[Finding]:
    """Make the home if it is not there, and say so."""
    if os.path.isdir(home.path):
        if not home.agent_id:  # It may be an empty volume, which has yet to be marked as ours.
            home.create()
        return []
    elsewhere = home_elsewhere(home)
    home.create()
    message = f"Logins will be kept in {redact.printable(str(home.path))}, which is new."
    remedy = f"For another place, set {home.words.home_variable}."
    made = Finding.of(Notice.HOME_CREATED, message, remedy)
    return [made, elsewhere] if elsewhere else [made]


def home_elsewhere(home: Home) -> Finding | None:
    """Point to a gateway's home that may be meant, in place of one that is not there yet."""
    from ..hermes.processes import gateway_home  # It needs psutil, which is slow to import.

    if home.flags or not (path := gateway_home(home.context.environ)):
        return None
    message = f"A {HermesHome.words.name} {HermesHome.words.process} has its home at {path}."
    return Finding.of(
        Notice.HOME_ELSEWHERE,
        redact.printable(message),
        "If that is the one you mean, give it as --home.",
        redact.printable(HomeDir.given_as(path).command("status")),
    )


def command_to_share(holder: HomeDir, name: str, other: HomeDir) -> str:
    """Give the command by which another home's agent gets the holder's login."""
    if profiles.root_of(holder.path) == profiles.root_of(other.path):
        return holder.command("connect", name, "--to", f"{ID}:{other.profile}")
    client = "json" if _is_own(holder.path, {}) else ID
    return holder.command("proxy", name, "--print-config", client)


def _every_profile(context: Context) -> list[Home]:
    if context.folder is None and not profiles.is_present(context.environ):
        return [_opened(home_at(context, None))]
    places = profiles.every_profile(context.environ, context.folder)
    return [_opened(home_in(context, place)) for place in places]


def _usual_homes(context: Context) -> list[Home]:
    return home_at(context, None, "default").usual_homes()


def _earlier(context: Context) -> list[Home]:
    """List our own home, where it has outlived the time in which it was the default."""
    path, is_open = own_path(context.environ), context.folder is None and context.profile is None
    if is_open and profiles.is_present(context.environ) and os.path.isdir(path):
        return [_opened(usual_homes(context)[0])]
    return []


def _opened(home: Home) -> Home:
    if not home.context.only_looks:
        migrate(home)
    return home


def _leaves_to(home: Home, other: Home, name: str) -> bool:
    """Say whether it lacks the name, or has only an entry that borrows the other's login."""
    if not knows(home, name):
        return True
    way = (server := Server.of(home, name)).borrowed
    is_theirs = way and (way.holder.real_path, way.name) == (other.real_path, name)
    return bool(is_theirs) and not server.store.token_stamp


def _is_own(path: Path, environ: Mapping[str, str]) -> bool:
    is_marked = path == own_path(environ) or os.path.exists(path / OWN_MARK)
    return is_marked or not profiles.may_be_home(environ, path)
