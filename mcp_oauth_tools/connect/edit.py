"""Takes one proposal through its proof, and into our record and the agent's file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from .. import redact
from ..agents.agent import Agent
from ..credential.repair import drop_copy
from ..errors import McpOAuthError
from ..files.edits import UnsafeEdit, assigned
from ..home.proxied import masked
from ..home.server import Server
from ..machine.entries import AgentEntry, Kept
from ..machine.projects import Planned, Projects
from ..report.entries import of_shadow
from ..store.connections import Connection, EntryPlace
from .cautions import cautions, copy_in, of_wider_entries
from .outcome import AgentChange, as_error, difference
from .proof import tried
from .proposal import Proposal
from .text import beside_the_entry, with_allowed, with_entry, with_keys


class Edit:
    """One entry's change. Making it changes nothing yet, and raises where it could not be saved."""

    def __init__(self, server: Server, url: str, proposal: Proposal) -> None:
        self._server, self._url, self._proposal = server, url, proposal
        self._config = proposal.entry.config
        self._edit = cache(partial(with_entry, proposal))  # It is redone if the file has changed.
        self._edited, _ = self._edit(self._config.data)
        self._findings = cautions(server, url, proposal)
        self._record = server.store.connections
        self._earlier = self._record.load().agents.get(proposal.key)
        self._is_proven = self._is_written = False
        if self._is_change:
            _require_editable(proposal)

    def prove(self) -> None:
        self._note(self._proposal.connection)  # The proxy may read it.
        unproven = tried(self._server, self._proposal)
        self._findings, self._is_proven = [*self._findings, *unproven], not unproven

    def withdraw(self) -> None:
        """Put our record back, unless the entry was written."""
        if not self._is_written:
            self._record.put(self._proposal.key, self._earlier)

    def write(self, allowed_in: Sequence[Agent]) -> None:
        """Save the entry, and put its name on the allow lists of these configs."""
        server, proposal, config = self._server, self._proposal, self._config
        places = (EntryPlace(file=e.place.file, project=e.place.project) for e in allowed_in)
        lists = (*proposal.connection.allowed_in, *places)
        _, connection = self._edit(config.data)

        def recorded(data: bytes) -> bytes:
            """Save the record first, so that no kill leaves an entry that cannot be put back."""
            nonlocal connection
            edited, connection = self._edit(data)
            self._note(connection)
            return edited

        if self._is_change:
            config.rewrite(recorded)
        self._is_written = True
        self._record.put(proposal.key, connection.but(allowed_in=lists))
        for each in allowed_in:
            each.rewrite(partial(with_allowed, each, proposal.entry.name, True))
        if proposal.set_aside and proposal.set_aside.entry in (None, proposal.entry.name):
            self._record.set_aside(None, in_place_of=proposal.set_aside)
        old = proposal.earlier
        if old and not (old.server.is_same(server) and old.key == proposal.key):
            old.server.store.connections.put(old.key, None)
        if copy := copy_in(server, config):
            with suppress(McpOAuthError):  # It then stays a copy, which each check tells of.
                drop_copy(server, copy)

    def row(self, projects: Projects, planned: Planned, allowed_in: Sequence[Agent]) -> AgentChange:
        config, name, raw = self._proposal.entry
        diff = difference(self._proposal.after, raw, is_connecting=True)
        diff += beside_the_entry(config, config.data, self._edited)
        diff += [
            redact.printable(f"+ {name}, as an allowed server in {e.file}") for e in allowed_in
        ]
        shadowed = [
            of_shadow(self._server, config.title, config.place, name, each)
            for each in projects.shadows(config, name, self._url, planned)
            if not (allowed_in and each.by == "allow list")
        ]
        is_changed = self._is_change or bool(allowed_in)
        wider = of_wider_entries(self._server, self._proposal, projects, planned)
        findings = [*self._findings, *shadowed, *wider]
        return AgentChange(config, is_changed, findings, diff, self._is_proven, name)

    @property
    def _is_change(self) -> bool:
        return self._edited != self._config.data

    def _note(self, connection: Connection) -> None:
        """Record it ahead of the file, whose entry still has what was imposed the last time."""
        last = self._proposal.earlier
        self._record.put(
            self._proposal.key,
            connection.but(imposed=last.connection.imposed) if last else connection,
        )


def name_login(server: Server, entry: AgentEntry, kept: Kept | None) -> None:
    """Have an entry of ours ask for this login by its name, and change nothing else."""
    config, keys = (
        entry.config,
        entry.config.starting(entry.written._replace(name=server.name).command),
    )

    def change(data: bytes) -> bytes:
        edited, connection = with_keys(entry, keys, kept and kept.connection, data)
        if kept and connection:
            server.store.connections.put(kept.key, connection.but(entry=entry.name))
        return edited

    config.require_editable(entry.name)
    config.rewrite(change)


def _require_editable(proposal: Proposal) -> None:
    """Raise with the cause, and with the keys that the user would have to put there."""
    config, name, _ = proposal.entry
    try:
        config.require_editable(name)
    except (McpOAuthError, UnsafeEdit) as cause:
        error = as_error(config, cause)
        if proposal.proxied.agent or proposal.connection.settings:
            raise error from None
        ours = {k: masked(v) if isinstance(v, list) else v for k, v in proposal.keys.items() if v}
        lines = config.syntax.dump(assigned(None, config.path_of(name), ours)).rstrip()
        gone = ", ".join(key for key, value in proposal.keys.items() if value is None)
        remedy = f"Put this where that file comes from{f', and take out {gone}' if gone else ''}:"
        raise replace(error, remedy=f"{redact.printable(remedy)}\n{lines}") from None
