"""The public Python API. `home` and `profile` mean what --home and --profile do."""

from pathlib import Path

from .agents.hermes.homes import resolve, starting_with
from .check import gather as checking
from .check.mode import Policy
from .check.report import Report
from .codes import Verdict
from .login import paste as exchange
from .login import start as links
from .login.plan import Request
from .login.start import Started
from .servers.server import Gateway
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
    server = Gateway(resolve(home, profile)).server(name)
    return links.begin(server, Request(url, options or Options(), client_secret))


def finish_login(
    callback: str, *, home: str | Path | None = None, profile: str | None = None
) -> Report:
    """Redeem the address that the person pasted, store the login and prove it."""
    return exchange.finish([Gateway(each) for each in starting_with(home, profile)], callback)


def diagnose(
    name: str, *, write: bool = False, home: str | Path | None = None, profile: str | None = None
) -> Report:
    """The verdict on a login. A bad login is a verdict, not an exception."""
    server = Gateway(resolve(home, profile)).known_server(name)
    return checking.diagnose(server, Policy(write=write))


class LoginAuth(CredentialAuth):
    """Signs the requests of an httpx or httpx2 client, sync or async, with a stored login."""

    def __init__(
        self, name: str, *, home: str | Path | None = None, profile: str | None = None
    ) -> None:
        super().__init__(Credential(Gateway(resolve(home, profile)).known_server(name)))
