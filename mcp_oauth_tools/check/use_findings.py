"""Findings about the entries by which agents reach a login."""

import os
from collections.abc import Iterator
from pathlib import Path

from .. import redact
from ..agents.launch import can_run
from ..codes import Notice, Reason
from ..errors import Finding, McpOAuthError
from ..servers.server import Server
from ..servers.sign_in import Borrowed, SignIn
from ..servers.uses import listed
from ..store.login import Login


def of_uses(server: Server) -> Iterator[Finding]:
    for use in server.uses:
        if use.lost_home:
            fault = f"names the home {use.lost_home}, which is gone"
        # A bare name is looked for in the agent's own PATH, which we do not know.
        elif (
            use.command
            and os.path.isabs(use.command[0])
            and not can_run(server.home, use.command[0])
        ):
            fault = f"starts {use.command[0]}, which is gone or which its user cannot run"
        else:
            continue
        yield Finding.of(
            Notice.ENTRY_BROKEN,
            redact.printable(f"The entry of {use.title} {fault}."),
            "Connect it again.",
            server.command("connect", "--to", use.id),
            severity="error" if use.id == server.agent.id else "warning",
        )


def login_gone(server: Server, way: SignIn, login: Login) -> McpOAuthError | None:
    """For a name that is nothing but an entry of our proxy."""
    if isinstance(way, Borrowed):
        name, place, who = way.name, way.keeper.path, server.words.name
    elif not (server.entry or login.tokens or login.binding) and server.uses:
        name, who = server.name, listed(server.uses)
        place = Path(server.uses[0].lost_home or server.home.path)
    else:
        return None
    return McpOAuthError(
        Reason.LOGIN_GONE,
        redact.printable(f"The entry of {who} is for the login {name} in {place}, which is gone."),
        "Log in with the server's URL, and connect again. Or take the entry out, with "
        f"`{server.command('disconnect')}`.",
    )
