"""Runs the commonest commands within the warm parent, so that its children find all caches full.

Those are Python's own and the libraries': compiled patterns, specialised bytecode and the like.
The package keeps nothing from one command to the next.
"""

import io
import json
import os
import tempfile
import threading
from contextlib import closing, redirect_stderr, redirect_stdout
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from mcp_oauth_tools.cli.main import root

_ROUNDS = 8  # Python specialises a function at about its eighth call.
_EACH_ROUND = (
    "diagnose notes",
    "diagnose notes --json",
    "status --json",
    "keepalive --json",
    "connect notes --to codex --to gemini --dry-run --json",
)


def rehearse(url):
    """Logs in to this server in a scratch home, and works with the login."""
    environ = os.environ.copy()
    with tempfile.TemporaryDirectory() as user:
        os.mkdir(home := os.path.join(user, "hermes"))
        os.environ.clear()
        os.environ.update(HOME=user, HERMES_HOME=home, HERMES_MANAGED_DIR=user, PATH=user)
        try:
            _run("exchange", _approve(_authorize("notes", url)), "--json")
            _expire(os.path.join(home, "mcp-tokens/notes.json"))
            _run("diagnose", "notes", "--write")
            for _ in range(_ROUNDS):
                _authorize("other", url)
                for command in _EACH_ROUND:
                    _run(*command.split())
        finally:
            os.environ.clear()
            os.environ.update(environ)
            # A fork would copy any lock that another thread holds.
            for thread in set(threading.enumerate()) - {threading.current_thread()}:
                thread.join(5)


def _run(*args):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        exit_code = root.main(args, prog_name="mcp-oauth", standalone_mode=False)
    assert not exit_code, out.getvalue()
    return out.getvalue()


def _expire(token_file):
    path = Path(token_file)
    path.write_text(json.dumps({**json.loads(path.read_text()), "expires_at": 1}))


def _authorize(name, url):
    return json.loads(_run("authorize", name, url, "--json"))["authorize_url"]


def _approve(link):
    connection = HTTPConnection(urlsplit(link).netloc)
    connection.request("GET", link)
    with closing(connection):
        return connection.getresponse().headers["Location"]
