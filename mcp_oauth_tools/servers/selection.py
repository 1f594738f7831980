"""Which servers a command works on."""

import os
from dataclasses import dataclass

from .. import redact, urls
from ..codes import Failure
from ..errors import McpOAuthError
from .server import Gateway, Server, unknown_server


@dataclass(frozen=True)
class Skipped:
    name: str
    profile: str
    why: str


def select(gateways: list[Gateway], names: list[str]) -> tuple[list[Server], list[Skipped]]:
    """The named servers, or all of them, less those that there is no sense in checking."""
    if not os.path.isdir(path := gateways[0].home.path):
        remedy = "Check --home and HERMES_HOME. On a new machine, a first login creates it."
        raise McpOAuthError(Failure.NO_HOME, f"There is no Hermes home at {path}.", remedy)
    for name in names:
        if not any(gateway.knows(name) for gateway in gateways):
            raise unknown_server(name, gateways)
    servers, skipped = [], []
    for gateway in gateways:
        wanted = [name for name in dict.fromkeys(names) if gateway.knows(name)]
        for name in wanted if names else _all_names(gateway):
            try:
                why = _why_skipped(gateway.server(name), named=bool(names))
            except McpOAuthError as error:  # Anything else is for its own check to report.
                why = "not a usable name" if error.code is Failure.INVALID_NAME else None
            if why:
                skipped.append(Skipped(redact.printable(name), gateway.home.profile, why))
            else:
                servers.append(gateway.server(name))
    if names and not servers:  # A clean exit would say that the borrowed login is well.
        for gateway in gateways:
            if elsewhere := gateway.server(names[0]).kept_elsewhere("diagnose"):
                raise elsewhere
    return servers, skipped


def _all_names(gateway: Gateway) -> list[str]:
    """A config that cannot be read hides its servers, so it gets a row of its own."""
    try:
        names = gateway.names()
    except McpOAuthError:
        names = list(gateway.config.entries)
    return ["config.yaml", *names] if gateway.config.error else names


def _why_skipped(server: Server, named: bool) -> str | None:
    entry, store = server.entry, server.store
    if entry and not entry.enabled and not named:
        return "disabled in config.yaml"
    if entry and entry.url:
        plain = urls.is_web_url(entry.url) and not urls.is_secure(entry.url)
        return "plain HTTP, and not OAuth" if plain and not entry.uses_oauth else None
    if server.is_leftover and not named:
        return "removed from Hermes, with leftovers for logout"
    if store.binding():
        return None
    if entry and entry.is_our_proxy:
        return "a proxy for a login kept elsewhere" if server.kept_elsewhere("diagnose") else None
    if entry:
        return "a stdio server with no login"
    tokens = store.tokens()
    is_orphan = not named and tokens and not tokens.resource
    return "a token file with no URL and no config entry" if is_orphan else None
