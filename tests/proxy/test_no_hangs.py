"""Each request gets its answer, whatever else is slow, scarce or stuck."""

import json
import resource
import signal
import sys
import threading
from functools import partial

import pytest

from tests.support import injected
from tests.support.home import until
from tests.support.replies import EVENT_STREAM, Reply, event
from tests.support.stdio_client import HELLO, StdioClient, echoed

TOO_LARGE = "x" * (17 * 2**20)


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("scarce", ["files", "tasks"])
def test_every_one_of_300_calls_is_answered(home, provider, request, scarce):
    if scarce == "files":
        limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (256, 256))
    elif sys.platform == "linux":
        request.getfixturevalue("root")
        limit = partial(injected.allow_tasks, 100)
    else:
        pytest.skip("only Linux counts threads as tasks")
    with StdioClient(home.start("proxy", "notes", prepare=[limit])) as client:
        client.connect()
        for number in range(300):
            client.ask("tools/call", name="echo", arguments={"n": number, "wait": True})
        until(lambda: len(provider.mcp.calls) > 8)
        threading.Timer(1, provider.mcp.release.set).start()
        assert sorted(echoed(client.receive())["n"] for _ in range(300)) == list(range(300))
    assert len(provider.mcp.calls) == 300


@pytest.mark.usefixtures("logged_in")
def test_a_call_that_waits_out_its_time_in_the_queue_is_not_sent(home, provider):
    def keep_talking():
        while not provider.mcp.release.wait(0.1):
            yield event({"jsonrpc": "2.0", "method": "notifications/progress", "params": {}})

    home.inject(injected.assign, "credential.fleet", _FILES_PER_THREAD=10**9)
    provider.faults["/mcp"] = lambda r: (
        r.json.get("method") == "tools/call" and Reply(200, keep_talking(), EVENT_STREAM)
    )
    with StdioClient(home.start("proxy", "notes", "--request-timeout", 2)) as client:
        client.connect()
        for _ in range(8):
            client.ask("tools/call", name="echo")
        assert client.request("ping")["result"] == {}
        data = client.call()["error"]["data"]
        provider.mcp.release.set()
    assert (data["reason"], data["may_have_run"]) == ("too_many_tasks", False)
    assert [r.json.get("method") for r in provider.requests].count("tools/call") == 8


@pytest.mark.parametrize("order", [("id", "method", "params"), ("method", "params", "id")])
@pytest.mark.parametrize("number", [7, 'say "7"'])
def test_a_request_that_is_too_large_is_answered_under_its_own_id(client, order, number):
    members = {"id": number, "method": "tools/call", "params": {"text": TOO_LARGE, "id": 8}}
    client.write(json.dumps({name: members[name] for name in order} | {"jsonrpc": "2.0"}))
    answer = client.receive()
    assert (answer["id"], "16 MiB" in answer["error"]["message"]) == (number, True)


def test_an_answer_that_is_too_large_fails_the_servers_request(client, provider):
    client.send(id="question", result={"text": TOO_LARGE})
    (sent,) = until(lambda: [r.json for r in provider.requests if "error" in r.json])
    assert (sent["id"], "result" in client.call()) == ("question", True)


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("slow", ["notifications/initialized", "notifications/roots/list_changed"])
def test_a_slow_notification_holds_up_no_call(home, provider, slow):
    def hold(_):
        provider.mcp.release.wait(100)
        return Reply(202)

    provider.faults["/mcp"] = lambda r: r.json.get("method") == slow and hold(r)
    with StdioClient(home.start("proxy", "notes", "--timeout", 100)) as client:
        client.connect()
        client.send(method="notifications/roots/list_changed")
        assert "result" in client.call()


@pytest.mark.usefixtures("logged_in")
def test_what_a_client_sends_before_the_handshake_ends_waits_for_it(home, provider):
    provider.mcp.stateful, provider.mcp.latency = True, 0.1
    with StdioClient(home.start("proxy", "notes")) as client:
        client.ask("initialize", **HELLO)
        client.send(method="notifications/initialized")
        client.ask("tools/list")
        assert ["result" in client.receive() for _ in range(2)] == [True, True]


def test_a_refresh_holds_up_no_call_whose_token_is_good(client, home, provider):
    before = home.read()["access_token"]
    home.expire(after=29)
    with provider.holding_replies() as until_spent:
        assert "result" in client.call()
        until_spent()
        assert ("result" in client.call(), home.read()["access_token"]) == (True, before)
    until(lambda: home.read()["access_token"] != before)
    assert ("result" in client.call(), len(provider.refreshes)) == (True, 1)


@pytest.mark.usefixtures("logged_in")
def test_sigterm_ends_it_when_the_client_has_stopped_reading(home, provider):
    process = home.start("proxy", "notes")
    call = {"id": 1, "method": "tools/call", "params": {"arguments": {"text": "x" * 2**20}}}
    print(json.dumps(call), file=process.stdin, flush=True)
    assert process.stdout.read(1) == "{"
    process.terminate()
    try:
        assert process.wait(30) == 128 + signal.SIGTERM
    finally:
        process.kill()


def test_a_log_that_no_one_reads_holds_up_no_call(client, provider):
    provider.faults["/mcp"] = Reply(403, {"message": "no way " * 30})
    for _ in range(300):
        assert client.request("tools/call", name="echo")["error"]["code"] == -31002


def test_a_running_proxy_notices_use_key_and_the_way_back(client, home, provider):
    def sent():
        assert "result" in client.call()
        calls = [r for r in provider.requests if r.json.get("method") == "tools/call"]
        return calls[-1].headers["Authorization"].removeprefix("Bearer ")

    for key in (provider.add_key(), provider.add_key()):
        home.run("use-key", "notes", stdin=key)
        assert sent() == key
    whole = home.config.read_text()
    home.config.write_text("mcp_servers: [half typed")
    assert sent() == key
    home.config.write_text(whole)
    home.login(provider)
    assert sent() == home.read()["access_token"]
