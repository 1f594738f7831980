"""The entry that connects another client to a login."""

import shlex

from ..agents import known
from ..agents.launch import launch_command
from ..codes import Failure
from ..errors import McpOAuthError
from ..servers.server import Server
from .credential import Credential
from .headers import require_bearer


def for_proxy(server: Server, client: str) -> str:
    return known.proxy_entry(client, server.name, launch_command(server.home, "proxy", server.name))


def for_headers(server: Server, client: str) -> str:
    if not known.has_header_hook(client):
        return for_proxy(server, client)
    credential = Credential(server)
    url, helper = credential.url, shlex.join(launch_command(server.home, "headers", server.name))
    require_bearer(credential)
    if not server.redactor.is_showable(url):
        raise McpOAuthError(
            Failure.URL_HAS_SECRET,
            "The entry would show this server's URL, whose query or path may hold a key.",
            "Use the proxy, whose entry has no URL.",
            server.command("proxy", "--print-config", client),
        )
    return known.hook_entry(client, server.name, url, helper)
