"""Runs the refresh path in a process of its own.

Clients kill their helpers and their stdio servers, process group and all. A refresh that died
between the provider's reply and our save would cost the login, so it runs where they cannot reach.
"""

import json
import subprocess
import sys
import threading
from pathlib import Path

from ..diagnosis.verdicts import GOOD
from ..errors import TRY_LATER, McpOAuthError
from ..hermes.home import Home
from ..models import parse_json
from ..operations.gateway import Gateway, Server

EXPIRY_MARGIN = 30


def renew(server: Server, rejected: str | None, patience: float) -> None:
    """Returns once a good token is on the disk. `rejected` is the edition that a server refused."""
    home = server.home
    job = [str(home.path), home.flags, server.name, server.gateway.timeout, rejected]
    process = subprocess.Popen(
        [sys.executable, "-Pm", __name__, json.dumps(job)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        outcome = parse_json(process.communicate(timeout=patience)[0])
    except subprocess.TimeoutExpired:
        threading.Thread(target=process.communicate, daemon=True).start()
        message = "The refresh is taking a while. It goes on, and will save its result."
        raise McpOAuthError("timeout", message, TRY_LATER, exit_code=6) from None
    if outcome is None:
        raise McpOAuthError("internal_error", "The refresh ended without a result.", TRY_LATER)
    if outcome:
        raise McpOAuthError(**outcome)


def _run(path: str, flags: list[str], name: str, timeout: float, rejected: str | None) -> None:
    from ..operations.diagnose import Policy, diagnose

    server = Gateway(Home(Path(path), tuple(flags)), timeout).server(name)
    report = diagnose(
        server, Policy(write=True, ahead=EXPIRY_MARGIN, rejected=rejected, prove=False)
    )
    failure = {
        "code": report.reason,
        "message": f"{name} is {report.verdict}. {report.summary}",
        "remedy": report.next_step.message,
        "command": report.next_step.command,
        "exit_code": report.exit_code,
    }
    json.dump({} if report.verdict in GOOD else failure, sys.stdout)


if __name__ == "__main__":
    _run(*json.loads(sys.argv[1]))
