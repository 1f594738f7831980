"""The answer to another client's header hook."""

import threading
import time

from .. import redact, urls
from ..errors import McpOAuthError
from ..operations.connection import connect
from ..operations.gateway import Server
from ..probe.outcome import Probe
from ..probe.probe import probe
from .credential import Credential, Signer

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
        asked_for = server.gateway.config.environ.get(variable)
        if asked_for and not urls.same_server(asked_for, credential.url):
            raise McpOAuthError(
                "url_changed",
                f"The client is connecting to {redact.url(asked_for)}, and {server.name} is a "
                f"login to {redact.url(credential.url)}.",
                "Correct the name or the URL in the client's config.",
                exit_code=5,
            )
    # No client says that the last token was refused, so the expiry alone cannot be trusted.
    outcome = _quick_probe(credential, signer)
    patience = deadline - time.monotonic()
    if outcome and outcome.rejected:
        signer = credential.replacing(signer, patience)
    elif outcome and outcome.error and outcome.code == "insufficient_scope":
        error = credential.needs_login(outcome.code, outcome.error.message)
        error.command = server.command("diagnose")
        raise error
    elif outcome and outcome.accepted:
        signer = credential.current(patience)
    return signer.headers("POST", credential.url)


def require_bearer(credential: Credential) -> None:
    if credential.login.dpop_key:
        raise McpOAuthError(
            "dpop_login",
            "This login is bound to a key (DPoP). Each request needs a proof of its own, which a "
            "fixed header cannot carry.",
            "Connect the client through the proxy.",
            credential.server.command("proxy", "--print-config", "json"),
        )


def _quick_probe(credential: Credential, signer: Signer) -> Probe | None:
    """On a thread, because the budget covers several exchanges and the DNS lookups before them."""
    outcomes = []
    http = connect(credential.server, credential.url)

    def run() -> None:
        with http:
            outcomes.append(probe(http, signer, credential.server.prefers_sse))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(_PROBE_BUDGET)
    return outcomes[0] if outcomes else None
