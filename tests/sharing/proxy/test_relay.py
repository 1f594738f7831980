import json

import pytest

from tests.support.home import approve, query_of, until
from tests.support.replies import EVENT_STREAM, Reply, event, hang_up, rpc_error
from tests.support.stdio_client import StdioClient

DIALECTS = ["streamable", "sse", "stateless"]


@pytest.fixture
def dialect():
    return "streamable"


@pytest.fixture
def patience():
    return 30


@pytest.fixture
def client(home, provider, dialect, patience):
    provider.mcp.dialect, provider.mcp.stateful, provider.mcp.replies = dialect, True, "events"
    home.login(provider)
    provider.mcp.broadcast(None)
    with StdioClient(home.start("proxy", "notes", "--request-timeout", patience)) as connected:
        assert connected.connect()["result"]["serverInfo"]["name"] == "switchboard"
        assert "result" in connected.request("tools/list")
        yield connected
        provider.mcp.release.set()


def echoed(answer):
    return json.loads(answer["result"]["content"][0]["text"])


def on_tool_call(provider, fault):
    provider.faults["/mcp"] = lambda r: fault(r) if r.json.get("method") == "tools/call" else None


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

    def test_a_lost_session_is_begun_again(self, client, provider):
        provider.mcp.sessions.clear()
        provider.mcp.broadcast(None)
        until(lambda: not provider.mcp.streams)
        assert echoed(client.call(n=1)) == {"n": 1}
        assert len(provider.mcp.calls) == 1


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
        assert client.connect()["result"]["capabilities"] == {
            "tools": {},
            "resources": {},
            "prompts": {},
        }
        for answer in (
            client.call(ask=True),
            client.request("resources/subscribe", uri="note://one"),
        ):
            assert "cannot be bridged" in answer["error"]["message"]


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
    "fault", [hang_up, lambda: Reply(502), lambda: Reply(200, iter([b": bye\n"]), EVENT_STREAM)]
)
def test_a_request_that_may_have_run_is_not_sent_again(client, provider, fault):
    del provider.requests[:]
    on_tool_call(provider, lambda _: fault())
    assert "It may have run" in client.call()["error"]["message"]
    assert [request.method for request in provider.requests].count("POST") == 1


def test_a_stream_that_the_server_closes_is_resumed(client, provider):
    answer = {"jsonrpc": "2.0", "id": 3, "result": {"late": True}}

    def in_two_parts(request):
        if request.headers["Last-Event-ID"] == "7":
            return Reply(200, iter([event(answer)]), EVENT_STREAM)
        return (
            Reply(200, iter([b"id: 7\nretry: 10\ndata:\n\n"]), EVENT_STREAM)
            if request.body
            else None
        )

    provider.faults["/mcp"] = in_two_parts
    assert client.call() == answer


def test_a_token_that_the_server_echoes_does_not_reach_the_client(client, home):
    assert echoed(client.call(said=home.read()["access_token"])) == {"said": "[hidden]"}


@pytest.mark.parametrize("line", ["nonsense", "[" * 10**5, "x" * (17 * 2**20)], ids=len)
def test_a_bad_line_gets_an_error_and_does_no_harm(client, line):
    client.write(line)
    assert client.receive()["error"]["code"] == -32600
    assert "result" in client.call()


def test_it_starts_before_the_first_login(home, provider):
    home.configure(url=provider.url, auth="oauth")
    with StdioClient(home.start("proxy", "notes")) as client:
        home.run("exchange", approve(client.connect()["error"]["data"]["authorize_url"]))
        assert "result" in client.connect()
