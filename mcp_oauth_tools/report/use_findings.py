"""Findings about the entries by which agents reach a login."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .. import redact, urls
from ..codes import Notice
from ..credential.evidence import OnDisk, login_gone
from ..errors import McpOAuthError
from ..home.launch import is_gone
from ..home.server import Server
from ..machine.uses import listed, uses_of
from ..results import Finding
from ..store.login import Login


def of_uses(server: Server) -> Iterator[Finding]:
    for use in uses_of(server):
        if use.lost_home:
            fault = f"names the home {use.lost_home}, which is gone"
        elif use.command and is_gone(server.home, use.command[0]):
            fault = f"starts {use.command[0]}, which is gone or which its user cannot run"
        elif "--for" in use.command and not _is_recorded(server, use.id):
            fault = "is one of which this home has no record, so its calls are refused"
        else:
            continue
        yield Finding.of(
            Notice.ENTRY_BROKEN,
            redact.printable(f"The entry of {use.title} {fault}."),
            "Connect it again.",
            server.command("connect", "--to", use.id),
            severity="error" if use.id == server.home.agent_id else "warning",
        )


def _is_recorded(server: Server, agent: str) -> bool:
    with suppress(McpOAuthError):
        return agent in (server.home.agent_id, *server.store.connections.load().agents)
    return False


def with_stranded_agents(server: Server, disk: OnDisk) -> OnDisk:
    """Add the error for a name that nothing has but other agents' entries."""
    if disk.error or server.entry or disk.login.tokens or disk.login.binding:
        return disk
    if not (uses := uses_of(server)):
        return disk
    place = Path(uses[0].lost_home or server.home.path)
    return disk._replace(error=login_gone(server, listed(uses), server.name, place))


def of_renaming(server: Server, login: Login) -> Iterator[Finding]:
    """For an entry with no token, whose name someone may have changed in the config."""
    url = server.entry.url if server.entry and server.entry.uses_oauth else None
    if login.tokens or not url:
        return
    with suppress(McpOAuthError):
        for name in server.home.unlisted():
            theirs = Server.of(server.home, name).store.load()
            is_unused = theirs.tokens and not theirs.options.no_config
            if is_unused and urls.same_endpoint(theirs.url or "", url):
                yield Finding.of(
                    Notice.LOGIN_RENAMED,
                    redact.printable(
                        f"A login for this URL is kept as {name}, which has no entry."
                    ),
                    "If you renamed the entry, move that login here. It needs no new approval.",
                    redact.printable(server.home.command("rename", name, server.name)),
                    needs_person=True,
                )
