"""The public Python API. `home` and `profile` mean what --home and --profile do."""

import os
from pathlib import Path

from .check.diagnose import diagnose as check
from .check.mode import Mode
from .check.report import Report
from .codes import Verdict
from .login import paste as exchange
from .login import start as links
from .login.plan import Request
from .login.start import Started
from .servers.context import Context
from .sharing.auth import CredentialAuth
from .sharing.credential import Credential
from .store.records import Options

__all__ = [
    "LoginAuth",
    "Options",
    "Report",
    "Started",
    "Verdict",
    "begin_login",
    "diagnose",
    "finish_login",
]


def begin_login(
    name: str,
    url: str | None = None,
    *,
    options: Options | None = None,
    client_secret: str | None = None,
    home: str | Path | None = None,
    profile: str | None = None,
) -> Started:
    """Save a pending login, and return the link for a person to open."""
    server = Context(dict(os.environ), home, profile).roster().server(name)
    return links.begin(server, Request(url, options or Options(), client_secret))


def finish_login(
    callback: str, *, home: str | Path | None = None, profile: str | None = None
) -> Report:
    """Redeem the address that the person pasted, store the login and prove it."""
    return exchange.finish(Context(dict(os.environ), home, profile).rosters_from_here(), callback)


def diagnose(
    name: str, *, write: bool = False, home: str | Path | None = None, profile: str | None = None
) -> Report:
    """The verdict on a login. A bad login is a verdict, not an exception."""
    server = Context(dict(os.environ), home, profile).roster().known_server(name)
    return check(server, Mode(write=write))


class LoginAuth(CredentialAuth):
    """Signs the requests of an httpx or httpx2 client, sync or async, with a stored login."""

    def __init__(
        self, name: str, *, home: str | Path | None = None, profile: str | None = None
    ) -> None:
        super().__init__(
            Credential(Context(dict(os.environ), home, profile).roster().known_server(name))
        )
