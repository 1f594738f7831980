"""The answer to another client's header hook."""

import time

from .. import interrupts, urls
from ..codes import Failure, Reason
from ..errors import McpOAuthError
from ..home.server import Server
from ..mcp.outcome import Probe
from .credential import Credential, Signer, is_expired

# Codex and Claude Code allow 10 s, from which our own start-up has to be taken.
_BUDGET = 8.0
_PROBE_BUDGET = 3.0
_URL_VARIABLES = ("CLAUDE_CODE_MCP_SERVER_URL", "MCP_REMOTE_SERVER_URL")


def headers(server: Server) -> dict[str, str]:
    deadline = time.monotonic() + _BUDGET
    credential = Credential(server)
    signer = credential.stored()
    require_bearer(credential)
    for variable in _URL_VARIABLES:
        asked_for = server.home.environ.get(variable)
        if asked_for and not urls.same_server(asked_for, credential.url):
            raise McpOAuthError(
                Reason.URL_CHANGED,
                f"The client is connecting to {server.redactor.url(asked_for)}, and "
                f"{server.name} is a login to {server.redactor.url(credential.url)}.",
                "Correct the name or the URL in the client's config.",
                is_verdict=True,
            )
    try:
        signer = _fit_to_send(credential, signer, deadline)
    except McpOAuthError:
        interrupts.hurry()
        raise
    interrupts.hurry()  # Not after a signal, which may be the end of a container.
    return signer.headers("POST", credential.url)


def require_bearer(credential: Credential) -> None:
    if credential.login.dpop_key:
        raise McpOAuthError(
            Failure.DPOP_LOGIN,
            "This login is bound to a key (DPoP). Each request needs a proof of its own, which a "
            "fixed header cannot carry.",
            "Connect the client through the proxy.",
            credential.server.command("proxy", "--print-config", "json"),
        )


def _fit_to_send(credential: Credential, signer: Signer, deadline: float) -> Signer:
    def ask_server(signer: Signer) -> Probe | None:
        return credential.probe(signer, min(_PROBE_BUDGET, deadline - time.monotonic()))

    def still_works(signer: Signer) -> bool:
        return (outcome := ask_server(signer)) is not None and outcome.accepted

    # No client says that the last token was refused, so the expiry alone cannot be trusted.
    outcome = None if is_expired(signer) else ask_server(signer)
    patience = deadline - time.monotonic()
    if outcome and outcome.rejected:
        return credential.replacing(signer, patience)
    return credential.fresh(patience, still_works)
