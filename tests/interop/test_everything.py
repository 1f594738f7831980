"""The reference server gives the official client the same through the proxy as directly."""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.interop.programs import EVERYTHING, NODE, TOOLS, free_port, serving
from tests.support.home import COMMAND


@contextmanager
def touring(home, *target):
    process = home.start(TOOLS, *target, program=[NODE, Path(__file__).with_name("tour.mjs")])

    def tour():
        print(file=process.stdin, flush=True)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return json.loads(line)

    try:
        yield tour
    finally:
        process.kill()


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
def test_every_feature_before_and_after_a_restart(home, provider, transport, path):
    port = free_port()
    url = f"http://127.0.0.1:{port}/{path}"
    home.plant(provider)
    home.configure(url=url)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def server():
        return serving(port, NODE, EVERYTHING, transport, env={"PORT": str(port)}, **quiet)

    with server(), touring(home, url) as tour:
        direct = tour()
    assert (direct["logLevel"], direct["progress"][1]["progress"]) == ([], 1)
    assert [name for name, result in direct.items() if "'isError': True" in str(result)] == [
        "toolError"
    ]
    with ExitStack() as connection:
        with server():
            proxy = (COMMAND, "proxy", "notes", "--home", home.path)
            tour = connection.enter_context(touring(home, *proxy))
            assert tour() == direct
        with server():
            assert tour() == direct
