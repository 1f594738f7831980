import json
import time
from pathlib import Path

import pytest

from tests.support import injected, tls
from tests.support.home import approve, query_of, until
from tests.support.replies import Reply, rpc_error
from tests.support.stdio_client import STATELESS, StdioClient, echoed

DIALECTS = ["streamable", "sse", "stateless"]


@pytest.mark.parametrize("dialect", DIALECTS)
class TestEachDialect:
    def test_tools_resources_and_prompts(self, client):
        assert echoed(client.call(word="héllo \ud83d")) == {"word": "héllo \ud83d"}
        assert (
            client.request("resources/read", uri="note://one")["result"]["contents"][0]["text"]
            == "First note"
        )
        assert client.request("prompts/get", name="greet")["result"]["messages"]
        assert client.request("ping")["result"] == {}
        assert client.request("no/such")["error"]["code"] == -32601

    def test_requests_overlap_and_progress_comes_before_the_answer(self, client, provider):
        slow = client.ask("tools/call", name="echo", arguments={"progress": True, "wait": True})
        assert client.receive()["method"] == "notifications/progress"
        assert echoed(client.call(quick=1)) == {"quick": 1}
        provider.mcp.release.set()
        assert client.receive()["id"] == slow

    def test_a_cancelled_request_gets_no_answer(self, client, provider, dialect):
        slow = client.ask("tools/call", name="echo", arguments={"wait": True})
        until(lambda: provider.mcp.calls)
        client.send(method="notifications/cancelled", params={"requestId": slow})
        client.request("tools/list")
        provider.mcp.release.set()
        client.request("tools/list")  # It fails on any other answer that comes first.
        until(lambda: dialect == "stateless" or "notifications/cancelled" in provider.mcp.methods)
        told = [
            each["params"] for each in provider.mcp.notifications if "cancelled" in each["method"]
        ]
        assert told == ([] if dialect == "stateless" else [{"requestId": slow}])

    def test_many_401s_cause_one_refresh(self, client, provider):
        provider.drop_access_tokens()
        for number in range(12):
            client.ask("tools/call", name="echo", arguments={"n": number})
        assert sorted(echoed(client.receive())["n"] for _ in range(12)) == list(range(12))
        assert (len(provider.refreshes), len(provider.mcp.calls)) == (1, 12)

    @pytest.mark.parametrize("patience", [2])
    def test_a_silent_request_ends_in_an_error(self, client, provider):
        error = client.call(wait=True)["error"]
        assert (error["data"]["reason"], len(provider.mcp.calls)) == ("timeout", 1)


@pytest.mark.parametrize("dialect", ["streamable", "sse"])
class TestSessions:
    def test_the_server_can_ask_and_notify(self, client, provider):
        client.ask("tools/call", name="echo", arguments={"ask": True})
        client.send(id=client.receive()["id"], result={"roots": []})
        assert echoed(client.receive()) == {"roots": []}
        until(lambda: provider.mcp.streams)
        provider.mcp.broadcast(
            news := {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
        )
        assert client.receive() == news

    @pytest.mark.parametrize(
        "refusal",
        [
            None,
            rpc_error(400, -32000, "Bad Request: No valid session ID provided", None),
            rpc_error(400, -32000, "Session expired", None),
            Reply(400, "Who?"),
            Reply(403, "That session is another account's"),
        ],
    )
    def test_a_lost_session_is_begun_again(self, client, provider, refusal):
        provider.mcp.forgotten = refusal
        provider.mcp.sessions.clear()
        provider.mcp.broadcast(None)
        until(lambda: not provider.mcp.streams)
        assert echoed(client.call(n=1)) == {"n": 1}
        assert len(provider.mcp.calls) == 1

    def test_even_if_its_stream_is_still_open(self, client, provider):
        provider.mcp.forgotten = Reply(400, "No transport found for sessionId")
        provider.mcp.sessions.clear()
        provider.mcp.streams.clear()
        assert (echoed(client.call(n=1)), len(provider.mcp.calls)) == ({"n": 1}, 1)

    def test_an_answer_to_a_lost_session_reaches_no_other(self, client, provider):
        provider.mcp.sessions.clear()
        provider.mcp.streams.clear()
        client.ask("tools/call", name="echo", arguments={"ask": True})
        number = client.receive()["id"]
        client.send(id="question", result={"for": "the lost one"})
        client.request("ping")
        client.send(id=number, result={"for": "this one"})
        assert echoed(client.receive()) == {"for": "this one"}
        assert [r.json["id"] for r in provider.requests if "result" in r.json] == ["question"]

    @pytest.mark.parametrize("status", [400, 404])
    def test_a_refusal_of_the_request_costs_no_session(self, client, provider, status):
        refusal = rpc_error(status, -32000, "No valid session ID in the arguments", None)
        for path in ("/mcp", "/messages"):
            provider.faults[path] = lambda r: r.json.get("method") == "tools/call" and refusal
        assert client.call()["error"] == refusal.body["error"]
        assert provider.mcp.methods[-1] == "ping"

    def test_a_client_that_only_listens_gets_its_subscriptions_back(self, client, provider):
        client.request("logging/setLevel", level="debug")
        for uri in ("note://one", "note://two"):
            client.request("resources/subscribe", uri=uri)
        client.request("resources/unsubscribe", uri="note://one")
        until(lambda: provider.mcp.streams)
        del provider.requests[:], provider.mcp.methods[:]
        provider.mcp.sessions.clear()
        provider.mcp.broadcast(None)
        until(lambda: "resources/subscribe" in provider.mcp.methods and provider.mcp.streams)
        sent = [(r.json["method"], r.json.get("params")) for r in provider.requests if r.json]
        assert sent[-3:] == [
            ("notifications/initialized", None),
            ("logging/setLevel", {"level": "debug"}),
            ("resources/subscribe", {"uri": "note://two"}),
        ]


def test_the_session_is_ended_when_the_client_leaves(client, provider):
    assert len(provider.mcp.sessions) == 1
    client.process.stdin.close()
    assert (client.process.wait(30), provider.mcp.sessions) == (0, set())


@pytest.mark.parametrize("dialect", ["stateless"])
class TestBridge:
    def test_an_argument_is_mirrored_into_its_header(self, client):
        assert echoed(client.call("regional", region="eu")) == {"region": "eu"}

    def test_even_if_the_client_never_listed_the_tools(self, client, provider):
        client.connect()
        assert echoed(client.call("regional", region="eu")) == {"region": "eu"}
        assert len(provider.mcp.calls) == 1

    def test_what_cannot_be_bridged_says_so(self, client):
        offered = client.connect()["result"]["capabilities"]
        assert offered == {"tools": {"listChanged": True}, "resources": {}, "prompts": {}}
        for answer in (
            client.call(ask=True),
            client.request("resources/subscribe", uri="note://one"),
        ):
            assert "cannot be bridged" in answer["error"]["message"]

    def test_a_round_that_asks_for_no_input_is_answered_with_its_state(self, client, provider):
        assert echoed(client.call(rounds=2)) == {"rounds": 2}
        rounds = [r.json for r in provider.requests if r.json.get("method") == "tools/call"]
        assert [each["params"].get("requestState") for each in rounds] == [None, ".", ".."]
        assert len({each["id"] for each in rounds}) == 3

    @pytest.mark.parametrize("patience", [1])
    def test_rounds_without_end_run_out_of_time(self, client):
        data = client.call(rounds=10**6)["error"]["data"]
        assert (data["reason"], data["may_have_run"]) == ("timeout", True)

    @pytest.mark.parametrize("method", ["tasks/get", "tasks/update", "tasks/cancel"])
    def test_a_task_is_named_in_its_header(self, client, provider, method):
        client.request(method, taskId="task-7", _meta=STATELESS)
        assert provider.requests[-1].headers["Mcp-Name"] == "task-7"

    def test_a_tool_whose_header_cannot_be_read_off_its_arguments_is_dropped(
        self, client, provider
    ):
        marked = {"type": "string", "x-mcp-header": "Zone"}
        schema = {"type": "object", "properties": {"zones": {"type": "array", "items": marked}}}
        provider.mcp.tools.append({"name": "zoned", "inputSchema": schema})
        assert client.tool_names() == ["echo", "regional"]


@pytest.mark.usefixtures("logged_in")
def test_a_standalone_stream_that_is_refused_is_not_tried_for_ever(home, provider):
    home.inject(injected.assign, "mcp.streamable", _OWN_PAUSES=(0, 0))
    provider.faults["/mcp"] = lambda request: request.method == "GET" and Reply(401)
    with StdioClient(home.start("proxy", "notes")) as client:
        client.connect()
        until(lambda: provider.refreshes)
        time.sleep(1)
    assert len(provider.refreshes) == 1


def test_a_batch_gets_a_batch(client):
    ping = {"jsonrpc": "2.0", "method": "ping"}
    news = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}
    client.write(json.dumps([news]))
    client.write(json.dumps([{**ping, "id": "a"}, news, {**ping, "id": "b"}, 7]))
    answers = {each["id"]: "result" in each for each in client.receive()}
    assert answers == {"a": True, "b": True, None: False}


def test_a_dead_grant_gets_a_link_and_the_new_login_is_picked_up(client, home, provider):
    provider.revoke_grants()
    first, second = client.call()["error"], client.call()["error"]
    link = first["data"]["authorize_url"]
    assert ("Do not retry" in first["message"], link in first["message"]) == (True, True)
    assert (second["data"]["authorize_url"], len(provider.refreshes)) == (link, 1)
    home.run("exchange", approve(link))
    assert echoed(client.call(n=1)) == {"n": 1}


def test_a_missing_scope_gets_a_link_for_the_union(client, provider):
    provider.mcp.needs_scope = {"tools/call": "write"}
    assert query_of(client.call()["error"]["data"]["authorize_url"])["scope"] == "read write"
    assert provider.refreshes == []


def test_a_session_that_is_revoked_in_band_gets_a_link(client, provider):
    provider.mcp.rejects_all = True
    provider.mcp.rejection = rpc_error(200, -32002, "Session expired", None)
    assert client.call()["error"]["data"]["reason"] == "new_token_rejected"


@pytest.mark.parametrize(
    "line", ["nonsense", "[]", '{"id": 1, "method": []}', "[" * 10**5, "x" * (17 * 2**20)], ids=len
)
def test_a_bad_line_gets_an_error_and_does_no_harm(client, line):
    client.write(line)
    assert client.receive()["error"]["code"] == -32600
    assert "result" in client.call()


def test_a_ca_file_that_is_renewed_is_read_again(home, hosted, tmp_path):
    provider = hosted()
    home.login(provider)
    bundle = Path(home.env["SSL_CERT_FILE"])
    right = bundle.read_bytes()
    (other := tmp_path / "other").mkdir()
    bundle.write_bytes(Path(tls.certificate(other)).read_bytes())
    with StdioClient(home.start("proxy", "notes")) as client:
        client.connect()
        assert client.call()["error"]["data"]["reason"] == "tls"
        bundle.write_bytes(right)
        assert "result" in client.call()
