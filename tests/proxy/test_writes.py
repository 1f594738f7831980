"""No call runs twice, each that may have run says so, and its result arrives unchanged."""

import itertools
import json
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.home import until
from tests.support.provider import new_secret
from tests.support.replies import EVENT_STREAM, Reply, event, hang_up, rpc_error
from tests.support.stdio_client import StdioClient, echoed

PRIMING = b"id: 0\nretry: 1\ndata:\n\n"


def stream(*chunks):
    return Reply(200, iter(chunks), EVENT_STREAM)


def answer_to(request):
    return {"jsonrpc": "2.0", "id": request.json["id"], "result": {"paid": True}}


def in_two_parts(provider, *resumptions, method="tools/call"):
    """The stream ends after its first event. Each GET has one of these, and then the answer."""
    posts, left = [], itertools.chain(*resumptions)

    def serve(request):
        if request.json.get("method") == method and provider.mcp.handle(request).status == 200:
            posts.append(request)
            return stream(PRIMING)
        if request.headers["Last-Event-ID"]:
            return next(left, None) or stream(event(answer_to(posts[-1])))
        return None

    provider.faults["/mcp"] = serve
    return posts


def assert_in_doubt(answer):
    error = answer["error"]
    assert error["message"].startswith("It may have run")
    assert ("try again" in error["message"].lower(), error["data"]["may_have_run"]) == (False, True)


@pytest.mark.parametrize("fault", [hang_up, lambda: Reply(502), lambda: stream(b": bye\n")])
def test_a_request_that_may_have_run_is_not_sent_again(client, provider, fault):
    del provider.requests[:]
    provider.faults["/mcp"] = lambda r: r.json.get("method") == "tools/call" and fault()
    assert_in_doubt(client.call())
    assert [request.method for request in provider.requests].count("POST") == 1


def test_one_that_was_turned_away_is_not_in_doubt(client, provider):
    provider.faults["/mcp"] = Reply(429)
    error = client.call()["error"]
    assert (error["data"]["may_have_run"], "Try again" in error["message"]) == (False, True)


def test_resuming_goes_on_through_passing_faults(client, provider):
    posts = in_two_parts(provider, [Reply(429), Reply(503), hang_up(), Reply(409)])
    assert (client.call()["result"], len(posts)) == ({"paid": True}, 1)


def test_and_past_a_hundred_polls(client, provider):
    in_two_parts(provider, (stream(PRIMING) for _ in range(110)))
    assert client.call()["result"] == {"paid": True}


@pytest.mark.parametrize("patience", [1])
@pytest.mark.parametrize(
    "fault",
    [
        lambda: Reply(405),
        lambda: Reply(429),
        lambda: Reply(404),
        lambda: rpc_error(400, -32000, "Bad Request: No valid session ID provided", None),
        lambda: stream(PRIMING),
        lambda: stream(b"retry: 99999999\n\n"),
    ],
)
def test_a_resumption_that_never_works_leaves_it_in_doubt(client, provider, fault):
    posts = in_two_parts(provider, iter(fault, None))
    assert_in_doubt(client.call())
    assert len(posts) == 1


@pytest.mark.parametrize("patience", [1])
def test_so_does_a_server_that_goes_away(client, provider):
    def take_it_and_stop(request):
        provider.stop()
        return stream(PRIMING) if request.json else hang_up()

    provider.faults["/mcp"] = take_it_and_stop
    assert_in_doubt(client.call())


def test_and_a_login_that_dies_meanwhile(client, provider):
    provider.faults["/mcp"] = lambda r: (
        r.json.get("method") == "tools/call" and (provider.revoke_grants() or stream(PRIMING))
    )
    answer = client.call()
    assert_in_doubt(answer)
    assert answer["error"]["data"]["authorize_url"] in answer["error"]["message"]


@pytest.mark.parametrize("patience", [1])
@pytest.mark.parametrize("dialect", ["streamable", "sse"])
def test_our_own_time_out_cancels_the_request(client, provider):
    answer = client.call(wait=True)
    assert_in_doubt(answer)
    until(lambda: provider.mcp.notifications[-1]["method"] == "notifications/cancelled")
    assert provider.mcp.notifications[-1]["params"]["requestId"] == answer["id"]


@pytest.mark.parametrize("patience", [2])
@pytest.mark.parametrize("dialect", ["sse"])
def test_progress_on_an_old_stream_is_no_silence(client, provider):
    number = client.ask("tools/call", arguments={"wait": True}, _meta={"progressToken": 0})
    for step in range(12):
        params = {"progressToken": 0, "progress": step}
        provider.mcp.broadcast({"method": "notifications/progress", "params": params})
        assert client.receive()["params"] == params
        time.sleep(0.2)
    provider.mcp.release.set()
    assert client.receive().keys() == {"jsonrpc", "id", "result"}, number


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("method", ["initialize", "tools/list"])
def test_the_probe_resumes_too(home, provider, method):
    in_two_parts(provider, [Reply(503)], method=method)
    assert home.diagnose().ruling == ("TOKEN_OK", "accepted")


@pytest.mark.usefixtures("logged_in")
def test_and_does_not_blame_the_url_where_it_cannot(home, provider):
    in_two_parts(provider, [Reply(405)], method="initialize")
    assert home.diagnose().ruling == ("INCONCLUSIVE", "connection_lost")


@pytest.mark.usefixtures("logged_in")
def test_the_standalone_stream_waits_as_long_as_it_is_told(home, provider):
    opened = []

    def close_at_once(request):
        opened.append((time.monotonic(), request.headers["Last-Event-ID"]))
        return stream(b"id: 4\nretry: 1500\ndata:\n\n")

    provider.faults["/mcp"] = lambda r: r.method == "GET" and close_at_once(r)
    with StdioClient(home.start("proxy", "notes")) as client:
        client.connect()
        until(lambda: len(opened) > 1)
    assert (opened[1][0] - opened[0][0] >= 1.5, opened[1][1]) == (True, "4")


class CutStreams:
    """A server that keeps a call's events, on a line that breaks after so many bytes each time."""

    def __init__(self, cuts, has_ids, is_id_last, is_chunked, can_resume):
        self.cuts, self.has_ids, self.can_resume = list(cuts), has_ids, can_resume
        self.is_id_last, self.is_chunked = is_id_last, is_chunked
        self.runs = 0
        self.is_primed = False

    def __call__(self, request):
        if request.json.get("method") == "tools/call":
            self.runs += 1
            steps = [
                {"method": "notifications/progress", "params": {"progress": n}} for n in (1, 2)
            ]
            self.events = list(
                map(self._event, itertools.count(9), [None, *steps, answer_to(request)])
            )
            self.is_primed = self.has_ids and min(self.cuts[:1], default=999) >= len(self.events[0])
            return self._reply(self.events)
        if last := request.headers["Last-Event-ID"]:
            return self._reply(self.events[int(last) - 8 :]) if self.can_resume else Reply(405)
        return None

    def _event(self, number, message):
        lines = [f"data: {json.dumps(message)}" if message else "retry: 10\ndata:"]
        lines.insert(int(self.is_id_last), f"id: {number}" if self.has_ids else ":")
        return "\n".join([*lines, "\n"]).encode()

    def _reply(self, events):
        whole = b"".join(events)
        sent = whole[: self.cuts.pop(0)] if self.cuts else whole
        if not self.is_chunked:
            return stream(sent)
        head = (
            b"HTTP/1.1 200 -\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n"
        )
        return Reply(
            None, iter([b"%sConnection: close\r\n\r\n%x\r\n%s" % (head, len(whole), sent)])
        )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    server=st.builds(
        CutStreams,
        cuts=st.lists(st.integers(0, 260), max_size=4),
        has_ids=st.sampled_from([True, True, True, False]),
        is_id_last=st.booleans(),
        is_chunked=st.booleans(),
        can_resume=st.sampled_from([True, True, True, False]),
    )
)
def test_a_stream_that_is_cut_at_any_byte(client, provider, server):
    provider.faults["/mcp"], client.heard = server, []
    answer = client.call()
    progress = [each["params"]["progress"] for each in client.heard]

    assert server.runs == 1
    if "result" in answer:
        assert (answer["result"], progress) == ({"paid": True}, [1, 2])
    else:
        assert_in_doubt(answer)
        assert not (server.is_primed and server.can_resume)
        assert answer["error"]["data"]["reason"] != "timeout"


class TestResults:
    def test_a_token_is_hidden_after_its_refresh_too(self, client, home, provider):
        tokens = [home.read()["access_token"]]
        provider.drop_access_tokens()
        client.call()
        tokens.append(home.read()["access_token"])
        assert echoed(client.call(said=tokens)) == {"said": ["[hidden]"] * 2}

    @pytest.mark.parametrize("signs_in_by", ["oauth", "key"])
    def test_only_the_headers_that_are_credentials_are_hidden(self, home, provider, signs_in_by):
        labels = {
            "X-Project-Key": "PLATFORM-BACKEND",
            "X-Author-Email": "releases@example.com",
            "X-Auth-Email": "billing@example.com",
            "X-Auth-Domain": "corp.example.com",
            "X-OAuth-Scopes": "issues:read,issues:write",
            "X-Key-Id": "signing-2027-01",
        }
        names = ("X-Api-Key2", "apikey", "X-Team-Key", "CF-Access-Client-Secret", "X-Auth-Token")
        keys = {name: new_secret("key") for name in names}
        if signs_in_by == "oauth":
            home.login(provider)
        else:
            keys["Authorization"] = provider.add_key()
        written = {n: f"Bearer {key}" if n == "Authorization" else key for n, key in keys.items()}
        home.configure(url=provider.url, headers={**labels, **written})
        with StdioClient(home.start("proxy", "notes")) as client:
            client.connect()
            assert echoed(client.call(**labels, **keys)) == labels | dict.fromkeys(keys, "[hidden]")

    def test_a_key_that_comes_back_as_a_number_leaves_json(self, client, home, provider):
        home.configure(headers={"X-Api-Key": "123456789012345"})
        result = {"jsonrpc": "2.0", "id": 3, "result": {"key": 123456789012345, "n": 10**15}}
        provider.faults["/mcp"] = lambda r: r.json.get("id") == 3 and Reply(200, result)
        assert client.call()["result"] == {"key": "[hidden]", "n": 10**15}
