"""The evidence that is on the disk."""

from .. import clock
from ..errors import McpOAuthError
from ..servers.server import Server
from ..store.copies import Holding
from .evidence import Evidence


def offline_evidence(server: Server) -> Evidence:
    config = server.gateway.config
    evidence = Evidence(
        server.home, server.name, server.redactor, clock.now(), server.entry, config.error
    )
    evidence.config_repeats_servers = config.repeats_servers
    try:
        evidence.journal = server.store.journal.load()
        evidence.before = evidence.after = server.store.load()
        evidence.mid_write = server.store.is_mid_write
        evidence.is_leftover = server.is_leftover
        holding = Holding(server.store, evidence.before, evidence.journal.lineage)
        evidence.copies = server.copies(holding)
    except McpOAuthError as error:
        evidence.obstacle = error
    return evidence


def settled_evidence(server: Server) -> Evidence:
    """As `offline_evidence`, once a live write has ended or a killed one is finished."""
    evidence = offline_evidence(server)
    try:
        if evidence.mid_write:
            with server.store.locked():
                return offline_evidence(server)
    except McpOAuthError as error:
        evidence.obstacle = error
    return evidence
