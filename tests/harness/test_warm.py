"""Which processes are forked from the warm parent, and which start cold."""

from contextlib import suppress

import psutil
import pytest

from tests.support.agents import CONFIGS, started
from tests.support.home import COMMAND


@pytest.mark.parametrize("is_cold", [True, False])
def test_an_entry_is_proven_and_works(home, provider, logged_in, request, is_cold):
    if is_cold:
        request.getfixturevalue("no_shortcuts")
    proxies = {}

    def note_the_proxies(_):
        for each in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if each.cwd() == "/":
                    proxies[each.pid] = COMMAND in each.cmdline()

    provider.faults["/mcp"] = note_the_proxies
    changes = home.json("connect", "notes", "--to", "codex").json["agents"]
    (change,) = (each for each in changes if each["agent"] == "codex")
    assert (change["proven"], set(proxies.values())) == (True, {is_cold})

    with started(home, CONFIGS["codex"].entry(home)) as client:
        client.connect()
        assert "result" in client.call()
        assert (COMMAND in psutil.Process(client.process.pid).cmdline()) == is_cold
