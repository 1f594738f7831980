"""What the plugin must know of each server without asking again. It makes no request."""

from contextlib import suppress
from dataclasses import dataclass, replace

from .. import inert, redact
from ..codes import Reason
from ..credential.evidence import EXPIRY_MARGIN, OnDisk, read_disk
from ..credential.rules import known_reason
from ..errors import McpOAuthError
from ..home.home import Home
from ..home.server import Key, OAuth, Server
from ..models import digest
from ..store.secret_file import PENDING_SUFFIX


@dataclass(frozen=True)
class Watched:
    is_direct: bool = False  # The agent itself signs in to it.
    token_file: str | None = None
    is_logged_out: bool = False
    renew_at: float | None = None
    edition: str | None = None  # Changes when the agent has to connect anew. None while it cannot.
    device_link: str | None = None  # Stands for one that awaits a person.


@dataclass(frozen=True)
class Survey:
    servers: dict[str, Watched]
    context: str | None  # For the model.


def survey(home: Home) -> Survey:
    devices = _device_links(home)
    servers, logged_out = {}, []
    for name in dict.fromkeys([*home.names, *devices]):
        watched = Watched(device_link=devices.get(name))
        with suppress(McpOAuthError):
            watched = _with_login(watched, Server.of(home, name))
        servers[name] = watched
        if watched.is_logged_out:
            logged_out.append(redact.printable(name))
    context = (
        "These MCP servers are logged out, so their tools are missing or fail: "
        f"{', '.join(logged_out)}. "
        "If one is needed, ask the person to send /mcp-login and its name. That gives them the "
        "cause and a link, and finishes the login without you."
    )
    return Survey(servers, inert.text(context) if logged_out else None)


def _with_login(watched: Watched, server: Server) -> Watched:
    entry = server.entry
    if not (entry and entry.enabled and (entry.url or entry.proxied)):
        return watched
    disk = read_disk(server)
    if not isinstance(disk.sign_in, OAuth | Key):
        return watched
    tokens = disk.login.tokens if entry.is_direct_login else None
    can_renew = tokens and disk.login.refresh_token
    is_logged_out = _is_logged_out(server, disk)
    # The proxy takes up a new login by itself.
    login = (disk.journal.logged_in_at, *entry.headers.values()) if entry.is_direct else ()
    way = (*login, entry.url, entry.uses_oauth, entry.proxied)
    return replace(
        watched,
        is_direct=entry.is_direct,
        token_file=str(server.home.tokens.path / server.store.file_name("tokens"))
        if tokens
        else None,
        is_logged_out=is_logged_out,
        renew_at=tokens.due_at(EXPIRY_MARGIN if can_renew else 0) if tokens else None,
        edition=None if is_logged_out else digest(*map(str, way)),
    )


def _is_logged_out(server: Server, disk: OnDisk) -> bool:
    (reason, _), dead = known_reason(server, disk), disk.journal.death_of(disk.login)
    if dead:  # An access token can outlive its grant.
        return dead.reason is not Reason.GRANT_REFUSED or dead.is_spent or disk.is_expired
    return reason is not None and reason.verdict.needs_login


def _device_links(home: Home) -> dict[str, str]:
    links: dict[str, str] = {}
    for store in home.stores_with(PENDING_SUFFIX):
        with suppress(McpOAuthError):
            live = store.pending.load().live_links
            links |= {link.plan.name: digest(link.state) for link in live if link.device_code}
    return links
