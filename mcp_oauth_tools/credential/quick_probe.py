"""Asks the server about a credential, for a client that can wait only so long."""

from dataclasses import replace

from .. import threads
from ..codes import Reason
from ..mcp.outcome import Probe
from ..mcp.probe import probe
from ..provider.connection import connect
from ..transport.settings import Resend
from .credential import Credential, Signer


def quick_probe(credential: Credential, signer: Signer, patience: float) -> Probe | None:
    """None if it took too long. A missing scope is raised, since no refresh can mend that.

    It is on a thread, because the budget covers several exchanges and the lookups before them.
    """
    outcomes = []
    http = connect(credential.server, credential.url, resend_429=Resend.NEVER)

    def run() -> None:
        with http:
            outcomes.append(probe(http, signer, credential.server.prefers_sse))

    threads.spawn(run).join(max(patience, 0))
    if not outcomes:
        return None
    outcome = outcomes[0]
    if outcome.error and outcome.code is Reason.INSUFFICIENT_SCOPE:
        command = credential.server.command("diagnose")
        raise replace(credential.as_verdict(outcome.error), command=command)
    if outcome.accepted:
        credential.note_acceptance()
    return outcome
