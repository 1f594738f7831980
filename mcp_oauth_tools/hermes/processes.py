"""What Hermes' running processes tell: a gateway's home, and the best way to log in."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import psutil

from .. import urls
from ..home.home import Route
from ..redact import Redactor

_HERMES = r"(?:^|[/ ])(?:hermes|hermes_cli[./]main(?:\.py)?)(?: -\S+ \S+)*"
_IN_THE_IMAGE = "/opt/data"
_ADDRESS_VARIABLES = ("HERMES_DASHBOARD_PUBLIC_URL", "RAILWAY_PUBLIC_DOMAIN", "RAILWAY_STATIC_URL")


_ROUTES = {
    "desktop": "Hermes' built-in login works here, since the browser is on this machine.",
    "terminal": "On this SSH terminal, run `mcp-oauth login NAME URL` and paste the address back.",
    "dashboard": "Have the person log in on the dashboard's Connectors/MCP page, if they can reach "
    "it. If not, use `mcp-oauth authorize NAME URL`.",
    "chat": "Run `mcp-oauth authorize NAME URL`, send the link, and `exchange` the paste.",
}


def gateway_home(environ: Mapping[str, str]) -> str | None:
    has_config = (path for path in _places(environ) if os.path.isfile(f"{path}/config.yaml"))
    return next(has_config, None)


def best_route(environ: Mapping[str, str], is_remote: bool, has_ssh_terminal: bool) -> Route:
    is_running, url = any(_running("dashboard")), _dashboard_url(environ)
    name = "chat"
    if not is_remote:
        name = "desktop"
    elif has_ssh_terminal:
        name = "terminal"
    elif is_running and url:
        name = "dashboard"
    return Route(name, _ROUTES[name], is_running, url)


def _places(environ: Mapping[str, str]) -> Iterator[str]:
    for process in _running("gateway"):
        with suppress(psutil.Error):
            theirs = process.environ()
            yield theirs.get("HERMES_HOME") or f"{theirs.get('HOME')}/.hermes"
    if user := environ.get("SUDO_USER"):
        yield os.path.expanduser(f"~{user}/.hermes")
    yield _IN_THE_IMAGE


def _dashboard_url(environ: Mapping[str, str]) -> str | None:
    railway = sorted(name for name in environ if re.fullmatch(r"RAILWAY_SERVICE_\w+_URL", name))
    address = next(filter(None, map(environ.get, (*_ADDRESS_VARIABLES, *railway))), "").strip()
    address = address if "://" in address else f"https://{address}"
    return Redactor().url(address) if urls.is_web_url(address) else None


def _running(verb: str) -> Iterator[psutil.Process]:
    for process in psutil.process_iter(["cmdline"]):
        # Only whole arguments count, not a shell script that mentions the words.
        words = (word.replace(" ", "_") for word in process.info["cmdline"] or ())
        if re.search(rf"{_HERMES} {verb}\b", " ".join(words)):
            yield process
