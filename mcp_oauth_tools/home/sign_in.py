"""How a server signs in: by OAuth, with a key, with nothing, or on a borrowed login."""

import os
from pathlib import Path
from typing import NamedTuple

from ..codes import Failure
from ..errors import McpOAuthError
from ..redact import is_secret_name, printable
from ..store.home_dir import HomeDir
from ..store.login import Login
from .entry import Entry
from .launch import Proxied


class OAuth:
    """By a login that this home holds, or would hold."""


class Key(NamedTuple):
    """With a credential among the entry's headers."""

    entry: Entry


class Nothing(NamedTuple):
    """The entry has a URL and no credential, so the server may be open to all."""

    entry: Entry


class Borrowed(NamedTuple):
    """Through our proxy, on a login that is kept under another name or in another home."""

    name: str
    keeper: HomeDir


SignIn = OAuth | Key | Nothing | Borrowed


def decide(home: HomeDir, name: str, entry: Entry | None, login: Login) -> SignIn:
    if entry is None:
        return OAuth()
    if entry.proxied and not login.binding and (borrowed := _borrowed(home, name, entry.proxied)):
        return borrowed
    if entry.uses_oauth:
        return OAuth()
    if login.tokens:  # Only Authorization itself outranks a stored login.
        return Key(entry) if entry.has_authorization else OAuth()
    if any(map(is_secret_name, entry.headers)):
        return Key(entry)
    return Nothing(entry) if entry.url else OAuth()


def elsewhere(name: str, way: Borrowed, verb: str, *more: str) -> McpOAuthError:
    return McpOAuthError(
        Failure.LOGIN_ELSEWHERE,
        f"{name} is a proxy for a login that is kept under another name or profile.",
        "Run the command on that login.",
        printable(way.keeper.command(verb, way.name, *more)),
    )


def _borrowed(home: HomeDir, name: str, proxied: Proxied) -> Borrowed | None:
    folder = os.path.realpath(proxied.place.get("--home", home.path))
    if folder == home.real_path and "--profile" not in proxied.place and proxied.name == name:
        return None
    flags = tuple(word for pair in proxied.place.items() for word in pair)
    return Borrowed(proxied.name, HomeDir(Path(folder), flags))
