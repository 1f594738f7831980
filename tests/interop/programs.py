"""The third-party programs that `make interop` installs. A missing one fails its tests."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.home import ROOT, until

TOOLS = ROOT / ".tools"
AGENTS = TOOLS / "agents"
NODE = shutil.which("node", path=f"{TOOLS / 'node/bin'}:{os.environ['PATH']}")
CONFORMANCE = TOOLS / "node_modules/.bin/conformance"
EVERYTHING = TOOLS / "node_modules/.bin/mcp-server-everything"
MCP_REMOTE = TOOLS / "node_modules/.bin/mcp-remote"
HERMES = TOOLS / "hermes/bin/hermes"
HERMES_PYTHON = TOOLS / "hermes/bin/python"
MCP_PROXY = TOOLS / "mcp-proxy/bin/mcp-proxy"
SDK1_PYTHON = TOOLS / "mcp-proxy/bin/python"

HERMES_ENV = {"HERMES_DISABLE_LAZY_INSTALLS": "1"}


def hermes(home, *args):
    """Standard output only. Hermes' own tracebacks on standard error are not ours to judge."""
    process = home.start(*args, program=[HERMES], env=HERMES_ENV, stderr=subprocess.DEVNULL)
    return process.communicate("", timeout=120)[0]


def hermes_python(home, code, *args, stdin=""):
    result = home.run("-c", code, *args, program=[HERMES_PYTHON], env=HERMES_ENV, stdin=stdin)
    assert result.code == 0, result.err
    return result.out


def assert_hermes_connects(home, name="notes", tool="echo"):
    output = hermes(home, "mcp", "test", name)  # It exits 0 on failure too.
    assert "✓ Connected" in output, output
    assert tool in output


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(port, *command, **options):
    def is_up():
        assert process.poll() is None, f"{command} exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options)
    try:
        until(is_up)
        yield
    finally:
        process.terminate()
        try:
            process.wait(timeout=5)
        finally:
            process.kill()
