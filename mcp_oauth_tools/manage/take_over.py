"""Makes this home the holder of a copied login, and brings the old holder's agents along."""

from collections.abc import Iterator

from .. import redact
from ..codes import Notice
from ..connect.connect import connect
from ..credential.repair import become_holder
from ..errors import Finding
from ..home.server import Server
from ..machine.agents import agents_for
from ..machine.homes import command_to_share, home_at
from ..machine.uses import uses_of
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
        self._uses = [use for use in uses_of(old) if use.command and use.id != old.home.agent_id]
        theirs, following = old.store.connections.load(), [use.id for use in self._uses]
        agents = {each: theirs.agents[each] for each in following if each in theirs.agents}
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
        new, ids = self._new.reloaded(), {use.id for use in self._uses}
        agents = [each for each in agents_for(new.home) if each.id in ids]
        is_alike = _limits_of(self._old) == _limits_of(new)
        changes = connect(new, agents, dry_run=False).agents if agents and is_alike else []
        moved = {each.agent.label for each in changes if not each.has_failed}
        for use in self._uses:
            if use.label in moved:
                message = f"{use.title} now uses the login here."
                yield Finding.of(Notice.COPY_RETIRED, message, "Restart it.", severity="info")
            else:
                message = f"{use.title} used the login in {self._old.home.path}, and is cut off."
                remedy = "Check this entry's URL and headers, which will limit it. Then connect it."
                command = new.command("connect", "--to", use.id)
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
