"""Makes this home the holder of a copied login, and brings the old holder's agents along."""

from collections.abc import Iterator

from .. import redact
from ..codes import Notice
from ..connect.choice import request_for
from ..connect.connect import connect
from ..credential.repair import become_holder
from ..errors import Finding
from ..home.server import Server
from ..machine.homes import command_to_share, home_at
from ..machine.uses import uses_of
from ..report.entries import connect_command
from ..store.connections import agent_of
from ..store.home_dir import HomeDir


def take_over(server: Server) -> list[Finding]:
    handovers = [
        _Handover(Server.of(home_at(server.home.context, home.path), server.name), server)
        for home in server.copies().others
    ]
    retired = [_retired(server, home) for home in become_holder(server)]
    return [*retired, *(finding for each in handovers for finding in each.finish())]


class _Handover:
    def __init__(self, old: Server, new: Server) -> None:
        """Copy the old holder's records first, so no kill leaves an agent without its headers."""
        self._old, self._new = old, new
        self._uses = [use for use in uses_of(old) if use.proxied and use.id != old.home.agent_id]
        theirs, following = old.store.connections.load(), {use.id for use in self._uses}
        agents = {key: each for key, each in theirs.agents.items() if agent_of(key) in following}
        # A clone has the old holder's own entry, whose URL is in that holder's record.
        if new.home.agent_id in following and (moved := theirs.agents.get(old.home.agent_id or "")):
            file = str(new.home.path / new.words.config)
            agents.setdefault(new.home.agent_id or "", moved.but(file=file, splice=None))
        if following:
            new.store.connections.update(
                lambda own: own.but(
                    environ=theirs.environ | own.environ, agents=own.agents | agents
                )
            )

    def finish(self) -> Iterator[Finding]:
        """Move the agents, but only where the new holder's entry limits them just as the old."""
        new = self._new.reloaded()
        is_alike = _limits_of(self._old) == _limits_of(new)
        requests = [request for use in self._uses if (request := request_for(new, use))]
        changes = connect(new, requests, dry_run=False).agents if requests and is_alike else []
        moved = {(each.agent.place, each.entry) for each in changes if each.has_succeeded}
        for use in self._uses:
            title = use.place.titled(use.title)
            if (use.place, use.entry) in moved:
                message = f"{title} now uses the login here."
                yield Finding.of(Notice.COPY_RETIRED, message, "Restart it.", severity="info")
            else:
                message = f"{title} used the login in {self._old.home.path}, and is cut off."
                remedy = "Check this entry's URL and headers, which will limit it. Then connect it."
                command = connect_command(new, use.place, use.entry)
                yield Finding.of(Notice.ENTRY_BROKEN, redact.printable(message), remedy, command)


def _limits_of(server: Server) -> object:
    return server.entry and (server.entry.url, server.entry.headers)


def _retired(server: Server, home: HomeDir) -> Finding:
    return Finding.of(
        Notice.COPY_RETIRED,
        f"The login's files are gone from {home.path}, and nothing was revoked. A "
        f"{server.words.name} that is running there still has the token in memory, and would end "
        "the grant by refreshing it.",
        f"Restart that {server.words.process}. To share this login, give it the proxy's entry, by "
        "the command.",
        command_to_share(server.home, server.name, home),
    )
