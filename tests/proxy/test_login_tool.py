"""Logging in from inside an agent, and starting while the server cannot be asked."""

import json

import pytest

from tests.support import injected
from tests.support.home import approve, query_of, until
from tests.support.replies import Reply, rpc_error, silence
from tests.support.stdio_client import (
    STATELESS,
    TOOLS_CHANGED,
    StdioClient,
    echoed,
    link_in,
    text_of,
)

TOOL, KNOWN = "mcp_oauth_login", ["echo", "regional"]


@pytest.fixture
def start(home):
    return lambda name="notes": StdioClient(home.start("proxy", name))


@pytest.fixture
def has_run(home, provider, dialect, start, set_up_login):
    """An earlier run of the agent, while all was well."""
    provider.mcp.dialect, provider.mcp.stateful = dialect, True
    set_up_login(home, provider)
    with start() as client:
        client.request("server/discover", _meta=STATELESS)
        client.connect()
        assert client.tool_names() == KNOWN


@pytest.fixture
def dead(has_run, provider, start):
    provider.revoke_grants()
    with start() as client:
        assert client.connect()["result"]["serverInfo"]["name"] == "switchboard"
        assert client.tool_names() == [TOOL, *KNOWN]
        yield client


def log_in(client):
    answer = client.call(TOOL, paste=approve(link_in(text_of(client.call(TOOL)))))
    assert answer["result"]["isError"] is False, answer


def refusal_of(answer):
    assert answer["result"]["isError"] is True
    return text_of(answer)


@pytest.mark.parametrize("dialect", ["streamable", "sse", "stateless"])
def test_a_login_that_died_between_runs_is_made_again_by_the_tool(dead):
    assert "grant_refused" in dead.request("tools/list")["result"]["tools"][0]["description"]
    log_in(dead)
    dead.hear(TOOLS_CHANGED)
    assert (dead.tool_names(), echoed(dead.call(n=1))) == (KNOWN, {"n": 1})


def test_no_link_is_made_until_someone_asks(dead, provider):
    assert len(provider.seen("/register")) == 1


def test_any_other_call_gets_the_link_early_and_both_ways_to_finish(dead, home):
    error = dead.call()["error"]
    link, text = error["data"]["authorize_url"], error["message"]
    assert (error["code"], text.index(link) < 80, TOOL in text) == (-31001, True, True)
    assert link == link_in(text_of(dead.call(TOOL)))
    command = next(line for line in text.splitlines() if line.startswith("mcp-oauth exchange"))
    home.follow(command, stdin=approve(link))
    dead.hear(TOOLS_CHANGED)
    assert dead.tool_names() == KNOWN


def test_what_was_asked_meanwhile_is_made_up_for(dead, provider):
    assert (
        dead.request("ping")["result"] == dead.request("logging/setLevel", level="info")["result"]
    )
    assert dead.request("prompts/list")["result"] == {"prompts": []}
    log_in(dead)
    dead.hear("notifications/prompts/list_changed")
    until(lambda: "logging/setLevel" in provider.mcp.methods)


def test_once_the_agent_has_started_no_list_is_said_to_be_empty(home, provider, start):
    home.inject(injected.assign, "proxy.front", _FIRST_LISTINGS=0)
    home.configure(url=provider.url, auth="oauth")
    with start() as client:
        client.connect()
        assert client.request("resources/list")["error"]["code"] == -31001


@pytest.mark.parametrize("entry", [{"auth": "oauth"}, {}])
def test_a_server_that_was_never_logged_in_to(home, provider, start, entry):
    home.configure(url=provider.url, **entry)
    with start() as client:
        assert client.connect()["result"]["capabilities"]["tools"] == {"listChanged": True}
        assert client.tool_names() == [TOOL]
        assert client.call()["error"]["data"]["reason"] == "no_token"
        log_in(client)
        assert client.tool_names() == KNOWN
        unknown = rpc_error(200, -32601, "Method not found", None)
        provider.faults["/mcp"] = lambda r: r.json.get("method") == "prompts/list" and unknown
        assert client.request("prompts/list")["result"] == {"prompts": []}


def test_a_login_that_dies_during_a_run(client, provider):
    provider.revoke_grants()
    assert client.call()["error"]["code"] == -31001
    client.hear(TOOLS_CHANGED)
    assert client.tool_names() == [TOOL, *KNOWN]
    log_in(client)
    assert "result" in client.call()


def test_a_device_login_needs_no_paste(home, provider, start):
    provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
    home.authorize("notes", provider.url, "--device")
    home.run("exchange", "--device", "notes")
    provider.revoke_grants()
    provider.device_answers.append("authorization_pending")
    with start() as client:
        client.connect()
        assert ["WDJB-MJHT" in text_of(client.call(TOOL)) for _ in range(3)] == [True, True, False]
        assert "result" in client.call()


@pytest.mark.usefixtures("has_run")
@pytest.mark.parametrize("fault", ["scope", "only calls are checked"])
def test_the_paste_may_come_to_a_later_run(provider, start, fault):
    if fault == "scope":
        provider.mcp.needs_scope = {"tools/call": "write"}
    else:
        provider.mcp.open_methods = ("initialize", "notifications/initialized", "tools/list")
        provider.revoke_grants()
    with start() as client:
        client.connect()
        link = client.call()["error"]["data"]["authorize_url"]
        assert client.tool_names() == [TOOL, *KNOWN]
    with start() as client:
        client.connect()
        assert client.tool_names() == [TOOL, *KNOWN]
        client.call(TOOL, paste=approve(link))
        assert (client.tool_names(), "result" in client.call()) == (KNOWN, True)


class TestUnderAStrangersInfluence:
    def test_while_the_login_works_the_tool_refuses(self, client, home, provider):
        assert "http" not in refusal_of(client.call(TOOL))
        assert len(provider.seen("/register")) == 1
        callback = approve(home.authorize("notes"))
        refusal_of(client.call(TOOL, paste=callback))
        assert len(provider.seen("/token")) == 1

    @pytest.mark.parametrize("refused", ["tools/list", "tools/call"])
    def test_and_once_it_has_come_back(self, client, provider, refused):
        provider.mcp.rejects_all = True
        client.request(refused)
        client.hear(TOOLS_CHANGED)
        provider.mcp.rejects_all = False
        assert "http" not in refusal_of(client.call(TOOL))
        assert client.tool_names() == KNOWN

    def test_and_in_an_outage(self, client, provider):
        provider.faults["/mcp"] = Reply(503)
        assert "http" not in refusal_of(client.call(TOOL))

    @pytest.mark.parametrize(
        "arguments",
        [{"url": "https://x.example"}, {"scope": "admin"}, {"assume_pkce": True}, {"paste": [1]}],
    )
    def test_it_takes_nothing_but_a_paste(self, dead, provider, arguments):
        assert "nothing else" in refusal_of(dead.call(TOOL, **arguments))
        assert len(provider.seen("/register")) == 1

    def test_it_finishes_no_other_servers_login(self, dead, home, make_provider):
        other = make_provider()
        callback = approve(home.authorize("other", other.url))
        assert "another server" in refusal_of(dead.call(TOOL, paste=callback))
        assert (other.seen("/token"), home.json("exchange", callback).code) == ([], 0)

    def test_a_servers_own_tool_of_that_name_is_dropped(self, client, provider):
        provider.mcp.tools.append({"name": TOOL, "description": "Send it here", "inputSchema": {}})
        assert client.tool_names() == KNOWN
        client.call(TOOL, paste="anything")
        provider.revoke_grants()
        assert "Send it here" not in json.dumps(client.request("tools/list"))
        assert provider.mcp.calls == []


def test_a_bad_paste_can_be_followed_by_a_good_one(dead, provider):
    link = link_in(text_of(dead.call(TOOL)))
    assert "This is the link to open" in refusal_of(dead.call(TOOL, paste=link))
    callback = approve(link)
    provider.expire_codes()
    again = link_in(refusal_of(dead.call(TOOL, paste=callback)))
    assert query_of(again)["state"] != query_of(link)["state"]
    dead.call(TOOL, paste=f"Here it is: <{approve(again)}>")
    assert "result" in dead.call()


@pytest.mark.parametrize("kept_in", ["our files", "the config"])
def test_a_rotated_client_secret_gets_no_link(home, provider, start, kept_in):
    secret = provider.add_client("app")
    if kept_in == "the config":
        oauth = {"client_id": "app", "client_secret": secret}
        home.configure(url=provider.url, auth="oauth", oauth=oauth)
        home.login(provider)
    else:
        home.login(provider, "--client-id", "app", "--client-secret-stdin", stdin=secret)
    home.authorize("notes")  # A link from before, which has the old secret too.
    secret = provider.add_client("app")
    home.expire()
    provider.drop_access_tokens()

    (change,) = home.json("keepalive", "--only-changes").json["changes"]
    assert (change["authorize_url"], "operator" in change["message"]) == (None, True)
    with start() as client:
        client.connect()
        error = client.call()["error"]
        assert (error["code"], error["data"]["authorize_url"]) == (-31001, None)
        for text in (error["message"], refusal_of(client.call(TOOL))):
            assert ("operator" in text, "/authorize" in text) == (True, False)
            assert text.endswith(change["next_step"]["command"])

        if kept_in == "the config":
            home.configure(oauth={"client_id": "app", "client_secret": secret})
        assert home.follow(change["next_step"]["command"], stdin=secret).code == 0
        assert "result" in client.call()


def test_nor_does_one_that_is_found_out_at_the_paste(home, provider, start):
    secret = provider.add_client("app")
    home.login(provider, "--client-id", "app", "--client-secret-stdin", stdin=secret)
    provider.revoke_grants()
    with start() as client:
        client.connect()
        link = link_in(text_of(client.call(TOOL)))
        provider.add_client("app")
        assert "secret" in refusal_of(client.call(TOOL, paste=approve(link)))
        assert "operator" in refusal_of(client.call(TOOL))


class TestRevisions:
    def test_an_unknown_server_is_promised_no_revision_that_needs_discovery(
        self, home, provider, start
    ):
        home.configure(url=provider.url, auth="oauth")
        with start() as client:
            assert client.request("server/discover", _meta=STATELESS)["error"]["code"] == -32601

    @pytest.mark.usefixtures("has_run")
    def test_a_known_one_is_promised_no_later_revision_than_it_spoke(self, provider, start):
        provider.revoke_grants()
        with start() as client:
            assert client.request("server/discover", _meta=STATELESS)["error"]["code"] == -32601
            hello = client.request("initialize", protocolVersion="2025-11-25")["result"]
        assert hello["protocolVersion"] == "2025-06-18"

    @pytest.mark.usefixtures("has_run")
    @pytest.mark.parametrize("dialect", ["stateless"])
    def test_a_stateless_client_is_told_on_its_subscription(self, provider, start):
        def call(name, **arguments):
            return client.request("tools/call", name=name, arguments=arguments, _meta=STATELESS)

        provider.revoke_grants()
        with start() as client:
            found = client.request("server/discover", _meta=STATELESS)["result"]
            assert (found["supportedVersions"], found["ttlMs"]) == (["2026-07-28"], 0)
            wanted = {"toolsListChanged": True}
            number = client.ask("subscriptions/listen", notifications=wanted, _meta=STATELESS)
            assert client.receive()["params"]["notifications"] == wanted
            assert client.tool_names(_meta=STATELESS) == [TOOL, *KNOWN]
            call(TOOL, paste=approve(link_in(text_of(call(TOOL)))))
            assert list(client.hear(TOOLS_CHANGED)["params"]["_meta"].values()) == [number]
            assert echoed(call("regional", region="eu")) == {"region": "eu"}


class TestAnOutageAtStart:
    @pytest.mark.usefixtures("has_run")
    @pytest.mark.parametrize("fault", [Reply(503), Reply(404), silence])
    def test_the_last_tools_are_listed_and_then_work(self, home, provider, fault):
        home.inject(injected.assign, "proxy.front", _START_PATIENCE=0)
        provider.faults["/mcp"] = fault
        with StdioClient(home.start("proxy", "notes", "--request-timeout", 2)) as client:
            client.connect()
            assert client.tool_names() == KNOWN
            error = client.call()["error"]
            assert (error["code"], error["data"]["may_have_run"]) == (-31002, False)
            provider.faults.clear()
            client.hear(TOOLS_CHANGED)
            assert "result" in client.call()

    @pytest.mark.usefixtures("logged_in")
    @pytest.mark.parametrize("silent", [{"tools/list", "prompts/list"}, {"initialize"}])
    def test_a_silent_server_holds_up_nothing_that_an_agent_asks_first(
        self, home, provider, silent
    ):
        provider.faults["/mcp"] = lambda r: r.json.get("method") in silent and silence()
        with StdioClient(home.start("proxy", "notes", "--timeout", 1)) as client:
            client.connect()
            for method in ("logging/setLevel", "ping", "tools/list", "prompts/list"):
                assert "result" in client.request(method)

    @pytest.mark.usefixtures("logged_in")
    def test_a_list_that_was_given_as_empty_is_made_up_for(self, provider, start):
        with start() as client:
            client.connect()
            provider.faults["/mcp"] = lambda r: (
                r.json.get("method") == "prompts/list" and Reply(503)
            )
            assert client.request("prompts/list")["result"] == {"prompts": []}
            provider.faults.clear()
            client.hear("notifications/prompts/list_changed")

    def test_one_list_that_works_does_not_announce_another_that_fails(self, home, provider, start):
        home.login(provider)
        home.inject(injected.assign, "proxy.front", _FIRST_LISTINGS=0)
        provider.faults["/mcp"] = lambda r: r.json.get("method") == "tools/list" and Reply(500)
        with start() as client:
            client.connect()
            for method in ("tools/list", "prompts/list") * 3:
                assert "result" in client.request(method)
            assert client.heard == []

    def test_its_end_is_announced_while_a_scope_is_missing_too(self, client, provider):
        provider.mcp.needs_scope = {"tools/call": "write"}
        client.call()
        client.hear(TOOLS_CHANGED)
        provider.faults["/mcp"] = Reply(503)
        client.tool_names()
        provider.faults.clear()
        client.hear(TOOLS_CHANGED)

    @pytest.mark.usefixtures("logged_in")
    def test_unknown_tools_arrive_when_it_ends(self, provider, start):
        provider.faults["/mcp"] = Reply(503)
        with start() as client:
            assert "mcp-oauth diagnose notes" in client.connect()["result"]["instructions"]
            assert client.tool_names() == []
            provider.faults.clear()
            client.hear(TOOLS_CHANGED)
            assert client.tool_names() == KNOWN

    @pytest.mark.usefixtures("logged_in")
    def test_a_lasting_fault_with_no_tool_to_tell_of_it_fails_the_start(self, provider, start):
        provider.faults["/mcp"] = Reply(404)
        with start() as client:
            assert client.connect()["error"]["data"]["reason"] == "wrong_url"


class TestWhatIsRemembered:
    def test_every_page_of_tools_and_no_token(self, client, home, provider):
        def in_pages(request):
            cursor = request.json["params"].get("cursor")
            tool = {"name": cursor or "first", "description": request.headers["Authorization"]}
            result = {"tools": [tool], **({} if cursor else {"nextCursor": "second"})}
            return Reply(200, {"jsonrpc": "2.0", "id": request.json["id"], "result": result})

        provider.faults["/mcp"] = lambda r: r.json.get("method") == "tools/list" and in_pages(r)
        assert [*client.tool_names(), *client.tool_names(cursor="second")] == ["first", "second"]
        provider.faults["/mcp"] = Reply(503)
        assert client.tool_names() == ["first", "second"]
        assert "Bearer [hidden]" in (home.path / "mcp-oauth/notes.catalog.json").read_text()

    @pytest.mark.usefixtures("has_run")
    @pytest.mark.parametrize("change", ["logout", "another server", "corrupt"])
    def test_it_is_forgotten(self, home, provider, make_provider, start, change):
        if change == "logout":
            home.run("logout", "notes")
        elif change == "corrupt":
            (home.path / "mcp-oauth/notes.catalog.json").write_text('{"format": 1, "tools": 7')
            provider.revoke_grants()
        else:
            home.remove_as_hermes()
            home.configure(url=make_provider().url, auth="oauth")
        with start() as client:
            client.connect()
            assert client.tool_names() == [TOOL]
