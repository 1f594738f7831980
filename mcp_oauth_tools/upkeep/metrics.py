"""A keepalive pass in the Prometheus text format, for the node exporter's textfile collector."""

from pathlib import Path

from .. import clock
from ..codes import Reason, Verdict
from ..errors import McpOAuthError
from ..files.user_files import require_replaceable
from .visit import VisitResult

_PATIENCE = 10


def write(path: Path, results: list[VisitResult]) -> None:
    folder = require_replaceable(path, "--metrics", b"# HELP mcp_oauth_")
    if folder.status() is None:  # One that we made would be closed to the exporter.
        message = f"There is no folder {folder.path} for the metrics."
        raise McpOAuthError(Reason.STORE_UNWRITABLE, message, "Create it, or correct --metrics.")
    with folder.lock(f".{path.name}.lock", _PATIENCE):
        # The exporter runs as another user, and there is no secret here.
        folder.write(path.name, _exposition(results), mode=0o644)


def _exposition(results: list[VisitResult]) -> bytes:
    from prometheus_client import CollectorRegistry, Gauge, generate_latest

    registry, now = CollectorRegistry(), clock.now()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"mcp_oauth_{name}", meaning, labels, registry=registry)

    of_login = ("server", "profile")
    verdict = gauge("verdict", "1 for the login's verdict, else 0.", *of_login, "verdict")
    blocked = gauge("blocked", "1 if a finding keeps the agent from a good login.", *of_login)
    expiry = gauge("token_expiry_seconds", "Seconds until the access token expires.", *of_login)
    success = gauge("last_success_timestamp_seconds", "When the credential last worked.", *of_login)
    gauge("last_pass_timestamp_seconds", "When keepalive last finished a pass.").set(round(now))
    for result in results:
        report = result.report
        labels = (report.name, report.profile)
        for name in Verdict:
            verdict.labels(*labels, name).set(name is report.verdict)
        blocked.labels(*labels).set(report.blocker is not None)
        if report.expires_at is not None:
            expiry.labels(*labels).set(round(report.expires_at - now))
        if accepted_at := result.journal.last_success_at:
            success.labels(*labels).set(round(accepted_at))
    return generate_latest(registry)
