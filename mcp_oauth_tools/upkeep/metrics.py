"""A keepalive pass in the Prometheus text format, for the node exporter's textfile collector."""

import os
from pathlib import Path

from .. import clock
from ..codes import Reason, Verdict
from ..errors import McpOAuthError
from ..files.folder import Folder
from .outcome import Upkeep

_HELP = {
    "verdict": "1 for the login's verdict, 0 for each of the others.",
    "blocked": "1 if the login is good, but a finding keeps Hermes from using or renewing it.",
    "token_expiry_seconds": "Seconds until the access token expires.",
    "last_success_timestamp_seconds": "When the server last accepted the credential.",
    "last_pass_timestamp_seconds": "When keepalive last finished a pass.",
}
_PATIENCE = 10


def write(path: Path, upkeeps: list[Upkeep]) -> None:
    now = clock.now()
    samples: dict[str, list[str]] = {name: [] for name in _HELP}
    samples["last_pass_timestamp_seconds"].append(f" {now:.0f}")
    for upkeep in upkeeps:
        report = upkeep.report
        labels = f'server="{_escaped(report.name)}",profile="{_escaped(report.profile)}"'
        samples["verdict"] += [
            f'{{{labels},verdict="{v}"}} {int(v is report.verdict)}' for v in Verdict
        ]
        samples["blocked"].append(f"{{{labels}}} {int(report.blocker is not None)}")
        if report.expires_at is not None:
            samples["token_expiry_seconds"].append(f"{{{labels}}} {report.expires_at - now:.0f}")
        if success := upkeep.journal.last_success_at:
            samples["last_success_timestamp_seconds"].append(f"{{{labels}}} {success:.0f}")
    lines = []
    for name, meaning in _HELP.items():
        lines += [f"# HELP mcp_oauth_{name} {meaning}", f"# TYPE mcp_oauth_{name} gauge"]
        lines += [f"mcp_oauth_{name}{sample}" for sample in samples[name]]
    folder = Folder.at(Path(os.path.abspath(path)).parent)
    if folder.status() is None:  # One that we made would be closed to the exporter.
        message = f"There is no folder {folder.path} for the metrics."
        raise McpOAuthError(Reason.STORE_UNWRITABLE, message, "Create it, or correct --metrics.")
    with folder.lock(f".{path.name}.lock", _PATIENCE):
        # The exporter runs as another user, and there is no secret here.
        folder.write(path.name, "\n".join([*lines, ""]).encode(), mode=0o644)


def _escaped(label: str) -> str:
    return label.replace("\\", "\\\\").replace('"', '\\"')
