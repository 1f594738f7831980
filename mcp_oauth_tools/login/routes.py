"""Where we are running, and so which way to log in. It reads named variables only."""

import os
import pwd
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .. import urls
from ..errors import NextStep
from ..redact import Redactor
from ..servers.server import Gateway

_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")
_DASHBOARD_PROCESS = re.compile(
    r"(?:^|[/\s])(?:hermes|hermes_cli[./]main(?:\.py)?)(?: -\S+ \S+)* dashboard\b"
)
_ADDRESS_VARIABLES = ("HERMES_DASHBOARD_PUBLIC_URL", "RAILWAY_PUBLIC_DOMAIN", "RAILWAY_STATIC_URL")

_ROUTES = {
    "desktop": "Hermes' built-in login works here, since the browser is on this machine.",
    "terminal": "On this SSH terminal, run `mcp-oauth login NAME URL` and paste the address back.",
    "dashboard": "Have the person log in on the dashboard's Connectors/MCP page, if they can reach "
    "it. If not, use `mcp-oauth authorize NAME URL`.",
    "chat": "Run `mcp-oauth authorize NAME URL`, send the link, and `exchange` the paste.",
}


@dataclass(frozen=True)
class Environment:
    remote: bool
    signs: list[str]
    home: str
    profile: str
    token_folder: str
    token_folder_owner: str | None
    gateway_can_read: bool | None
    dashboard_running: bool
    dashboard_url: str | None
    route: str
    next_step: NextStep


def inspect(gateway: Gateway, has_terminal: bool) -> Environment:
    home, environ = gateway.home, gateway.config.environ
    over_ssh = bool(environ.get("SSH_CLIENT") or environ.get("SSH_CONNECTION"))
    has_display = (
        sys.platform == "darwin" or environ.get("DISPLAY") or environ.get("WAYLAND_DISPLAY")
    )
    contained = environ.get("KUBERNETES_SERVICE_HOST") or any(map(os.path.exists, _CONTAINER_FILES))
    seen = {"no display": not has_display, "SSH": over_ssh, "container": contained}
    signs = [sign for sign, present in seen.items() if present]

    running = any(map(_DASHBOARD_PROCESS.search, _command_lines()))
    railway = sorted(name for name in environ if re.fullmatch(r"RAILWAY_SERVICE_\w+_URL", name))
    address = next(filter(None, map(environ.get, (*_ADDRESS_VARIABLES, *railway))), "").strip()
    address = address if "://" in address else f"https://{address}"
    url = Redactor().url(address) if urls.is_web_url(address) else None

    route = "chat"
    if not signs:
        route = "desktop"
    elif over_ssh and has_terminal:
        route = "terminal"
    elif running and url:
        route = "dashboard"
    status, owner = home.tokens.status(), home.owner
    return Environment(
        remote=bool(signs),
        signs=signs,
        home=str(home.path),
        profile=home.profile,
        token_folder=str(home.tokens.path),
        token_folder_owner=_user_name(status.st_uid) if status else None,
        gateway_can_read=owner.may(status, os.R_OK | os.X_OK) if status and owner else None,
        dashboard_running=running,
        dashboard_url=url,
        route=route,
        next_step=NextStep(_ROUTES[route]),
    )


def _command_lines() -> list[str]:
    if sys.platform == "darwin":
        listing = subprocess.run(["/bin/ps", "-axo", "command"], capture_output=True, check=False)
        return listing.stdout.decode(errors="replace").splitlines()
    lines = []  # Slim containers have no ps.
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            # Only whole arguments count, not a shell script that mentions the words.
            words = path.read_bytes().decode(errors="replace").split("\0")
            lines.append(" ".join(word.replace(" ", "_") for word in words))
    return lines


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
