"""The public Python API.

Every call takes `home` and `profile`, which mean what --home and --profile do, and `environ`,
which stands in for os.environ. One process can so serve several homes.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from .auth import CredentialAuth
from .codes import Verdict
from .credential.credential import Credential
from .credential.evidence import Mode
from .errors import Finding, McpOAuthError, NextStep, Started
from .home.context import Context, current_folder
from .login.begin import Options, Request, begin
from .login.finish import finish_with_device, finish_with_paste
from .machine.homes import homes_from_here
from .machine.lookup import Want, find_server
from .manage.logout import LoggedOut, log_out
from .report.diagnose import diagnose as check
from .report.report import Report
from .report.status import Overview, Status, overview
from .upkeep.alerts import Change
from .upkeep.one_pass import DEFAULT_WITHIN, Pass, make_pass
from .upkeep.visit import Timing

__all__ = [
    "Change",
    "Finding",
    "LoggedOut",
    "LoginAuth",
    "McpOAuthError",
    "NextStep",
    "Options",
    "Overview",
    "Pass",
    "Report",
    "Started",
    "Status",
    "Verdict",
    "begin_login",
    "diagnose",
    "finish_device_login",
    "finish_login",
    "keepalive",
    "logout",
    "status",
]


def begin_login(
    name: str,
    url: str | None = None,
    *,
    options: Options | None = None,
    client_secret: str | None = None,
    home: str | Path | None = None,
    profile: str | None = None,
    environ: Mapping[str, str] | None = None,
) -> Started:
    """Save a pending login, and return the link for a person to open."""
    server = find_server(_context(home, profile, environ), name, Want.ANYTHING, url)
    return begin(server, Request(url, options or Options(), client_secret))


def finish_login(
    callback: str,
    *,
    home: str | Path | None = None,
    profile: str | None = None,
    environ: Mapping[str, str] | None = None,
) -> Report:
    """Redeem the address that the person pasted, store the login and prove it."""
    return finish_with_paste(homes_from_here(_context(home, profile, environ)), callback)


def finish_device_login(
    name: str,
    *,
    wait: bool = False,
    home: str | Path | None = None,
    profile: str | None = None,
    environ: Mapping[str, str] | None = None,
) -> Report:
    """Ask the provider whether the person has approved, and if so store the login and prove it.

    Until they have, it raises `authorization_pending`. With `wait` it keeps asking.
    """
    server = find_server(_context(home, profile, environ), name, Want.ANYTHING)
    return finish_with_device(server, wait)


def diagnose(
    name: str,
    *,
    write: bool = False,
    home: str | Path | None = None,
    profile: str | None = None,
    environ: Mapping[str, str] | None = None,
) -> Report:
    """Give the verdict on a login. A bad login is a verdict, not an exception."""
    server = find_server(_context(home, profile, environ), name, Want.ITS_LOGIN)
    return check(server, Mode(write=write))


def status(
    name: str | None = None,
    *,
    home: str | Path | None = None,
    profile: str | None = None,
    environ: Mapping[str, str] | None = None,
) -> Overview:
    """Give what the files say of each login, or of one with its history. It uses no network."""
    return overview(_context(home, profile, environ).afresh(only_looks=True), name)


def keepalive(
    *names: str,
    within: float = DEFAULT_WITHIN,
    on_change: Callable[[Change], None] | None = None,
    home: str | Path | None = None,
    profile: str | None = None,
    environ: Mapping[str, str] | None = None,
) -> Pass:
    """Refresh what expires `within` so many seconds, and check the rest.

    `on_change` hears of each change of verdict once. If it raises, the next pass calls it again.
    """
    context = _context(home, profile, environ)
    return make_pass(context, names, Timing(within), output=on_change)


def logout(
    name: str,
    *,
    force: bool = False,
    home: str | Path | None = None,
    profile: str | None = None,
    environ: Mapping[str, str] | None = None,
) -> LoggedOut:
    """Revoke a login and remove its files. With `force`, they go even if revoking fails."""
    return log_out(find_server(_context(home, profile, environ), name), force)


class LoginAuth(CredentialAuth):
    """Signs the requests of an httpx or httpx2 client, sync or async, with a stored login."""

    def __init__(
        self,
        name: str,
        *,
        home: str | Path | None = None,
        profile: str | None = None,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(Credential(find_server(_context(home, profile, environ), name)))


def _context(
    home: str | Path | None, profile: str | None, environ: Mapping[str, str] | None
) -> Context:
    given = dict(os.environ if environ is None else environ)
    return Context(given, home, profile, working_folder=current_folder())
