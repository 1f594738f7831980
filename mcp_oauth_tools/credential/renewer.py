"""A check with a refresh, for a client that can wait only so long."""

import queue
import time
from contextlib import suppress

from .. import threads
from ..codes import Reason
from ..errors import TRY_LATER, McpOAuthError, explained
from ..home.server import Server
from .mode import Mode, Purpose

EXPIRY_MARGIN = 30

_PROOF_PATIENCE = 3.0
_POLL = 0.05


def renew(server: Server, rejected: str | None, patience: float) -> None:
    """Returns once a new token is on the disk. `rejected` is the edition that a server refused."""
    outcome: queue.SimpleQueue[McpOAuthError | None] = queue.SimpleQueue()
    started, edition = time.monotonic(), _edition(server)
    threads.spawn(lambda: outcome.put(_check(server, rejected)))
    while (waited := time.monotonic() - started) < patience:
        if waited > _PROOF_PATIENCE and _edition(server) != edition:
            return  # Only the probe is left, and a slow server is no reason to hold the token back.
        with suppress(queue.Empty):
            if failure := outcome.get(timeout=_POLL):
                raise failure
            return
    message = "The refresh is taking a while. It goes on, and will save its result."
    raise McpOAuthError(Reason.TIMEOUT, message, TRY_LATER, is_verdict=True)


def _edition(server: Server) -> str | None:
    tokens = server.store.tokens()
    return tokens.edition if tokens else None


def _check(server: Server, rejected: str | None) -> McpOAuthError | None:
    try:
        from ..report.diagnose import diagnose

        mode = Mode(Purpose.CLIENT, write=True, ahead=EXPIRY_MARGIN, rejected=rejected, prove=False)
        report = diagnose(server.reloaded(), mode)
    except Exception as error:
        return explained(error, server.trace)
    if report.verdict.is_good:
        return None
    message, step = f"{server.name} is {report.verdict}. {report.summary}", report.next_step
    return McpOAuthError(report.reason, message, step.message, step.command, is_verdict=True)
