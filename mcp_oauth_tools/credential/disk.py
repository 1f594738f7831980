"""Reads what the files say about a login."""

from .. import clock
from ..errors import McpOAuthError
from ..home.server import Server
from ..report.use_findings import login_gone
from ..store.copies import Holding
from ..store.journal import Journal
from ..store.login import Login
from .evidence import OnDisk


def read_disk(server: Server) -> OnDisk:
    """It makes no request and writes nothing."""
    store, now, journal, login = server.store, clock.now(), Journal(), Login()
    try:
        journal = store.journal.load()
        login = store.load()
        found = server.copies(Holding(store, login, journal.lineage))
        way = server.sign_in(login)
        if gone := login_gone(server, way, login):
            raise gone
        return OnDisk(now, way, login, journal, found, store.is_mid_write, server.is_leftover)
    except McpOAuthError as error:
        return OnDisk(now, server.sign_in(login), login, journal, error=error)


def read_settled(server: Server) -> OnDisk:
    """As `read_disk`, once a live write has ended or a killed one is finished."""
    disk = read_disk(server)
    try:
        if disk.is_mid_write:
            with server.store.locked():
                return read_disk(server)
    except McpOAuthError as error:
        return disk._replace(error=error)
    return disk
