"""Which processes are forked from the warm parent, which start cold, and its rehearsal."""

import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.agents import CONFIGS, started
from tests.support.home import COMMAND, ROOT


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


def test_the_rehearsal_runs_to_its_end_and_leaves_no_thread(home, provider):
    code = f"""
import threading
from tests.support.rehearsal import rehearse
rehearse({provider.url!r})
print(threading.active_count())
"""
    result = home.run("-c", code, program=[sys.executable], env={"PYTHONPATH": str(ROOT)})
    assert (result.code, result.out, len(provider.grants)) == (0, "1\n", 1)
