"""The best way to log in to a Hermes gateway: its own login, its dashboard, or ours."""

import re
from collections.abc import Mapping

from .. import urls
from ..home.home import Route
from ..redact import Redactor
from . import processes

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


def best_route(environ: Mapping[str, str], is_remote: bool, has_ssh_terminal: bool) -> Route:
    is_running, url = any(processes.matching(_DASHBOARD_PROCESS)), _dashboard_url(environ)
    name = "chat"
    if not is_remote:
        name = "desktop"
    elif has_ssh_terminal:
        name = "terminal"
    elif is_running and url:
        name = "dashboard"
    return Route(name, _ROUTES[name], is_running, url)


def _dashboard_url(environ: Mapping[str, str]) -> str | None:
    railway = sorted(name for name in environ if re.fullmatch(r"RAILWAY_SERVICE_\w+_URL", name))
    address = next(filter(None, map(environ.get, (*_ADDRESS_VARIABLES, *railway))), "").strip()
    address = address if "://" in address else f"https://{address}"
    return Redactor().url(address) if urls.is_web_url(address) else None
