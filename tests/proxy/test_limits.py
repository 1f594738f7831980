"""No call goes out without its limits, in another's session, or past a person's time to answer."""

import json
import time

import pytest

from tests.support.agents import CONFIGS, started
from tests.support.home import approve, until
from tests.support.provider import new_secret
from tests.support.replies import Reply
from tests.support.stdio_client import StdioClient, echoed, text_of

READ_ONLY = {"X-Read-Only": "true"}
CLAUDE = CONFIGS["claude-code"]
VAULT = "secrets: {bitwarden: {enabled: true}}\n"


def calls(provider):
    return [each for each in provider.requests if each.json.get("method") == "tools/call"]


def refusal(client, provider):
    sent = len(calls(provider))
    error = client.call()["error"]
    assert len(calls(provider)) == sent
    return error


def refusal_at_start(home, provider, entry):
    with started(home, entry) as client:
        client.connect()
        return refusal(client, provider)


@pytest.mark.usefixtures("logged_in")
class TestHeaders:
    @pytest.fixture
    def entry(self, home, provider):
        own = {"type": "http", "url": provider.url, "headers": {"X-Key": new_secret("key")}}
        CLAUDE.write(home, CLAUDE.with_entry(own))
        home.configure(headers={"X-Team": "docs"})
        home.run("connect", "notes", "--to", "claude-code")
        return CLAUDE.entry(home)

    def test_after_disconnect(self, home, provider, entry):
        with started(home, entry) as client:
            client.connect()
            assert "result" in client.call()
            home.run("disconnect", "notes")
            assert refusal(client, provider)["data"]["reason"] == "limits_unknown"

    def test_on_a_machine_that_lacks_the_record(self, home, provider, entry):
        for record in home.path.rglob("notes.agents.json"):
            record.unlink()
        assert "entry_broken" in home.diagnose().findings
        command = refusal_at_start(home, provider, entry)["message"].splitlines()[-1]
        (change, *_) = home.follow(command).json["agents"]
        assert [each["code"] for each in change["findings"]] == ["filter_not_carried"]
        assert change["proven"]

    @pytest.mark.parametrize(
        ("right", "typo", "cause"),
        [
            ("  notes:", "\tnotes:", "does not parse"),
            ("X-Team: docs", "X-Team:docs", "not names with values"),
            ("  X-Team: docs", "X-Team: docs", "not names with values"),
            ("headers:", "header:", "not names with values"),
            ("mcp_servers:", "mcp_server:", "no longer has the entry"),
            ("  notes:", "  ntoes:", "no longer has the entry"),
        ],
    )
    def test_with_a_typo_in_the_config(self, home, provider, entry, right, typo, cause):
        text = home.config.read_text()
        home.config.write_text(text.replace(right, typo))
        with started(home, entry) as client:
            client.connect()
            assert cause in refusal(client, provider)["message"]
            home.config.write_text(text)
            assert "result" in client.call()
        assert calls(provider)[-1].headers["X-Team"] == "docs"

    def test_a_client_that_we_never_saw_is_refused_a_misplaced_entry(self, home, provider):
        home.configure(headers=READ_ONLY)
        home.config.write_text(f"{home.config.read_text()}mcp_servers: {{}}\n")
        with StdioClient(home.start("proxy", "notes")) as client:
            assert client.connect()["error"]["data"]["reason"] == "limits_unknown"

    def test_taking_over_brings_no_stale_record_of_the_copys(self, home, provider):
        home.run("connect", "notes", "--to", "claude-code")
        home.clone()
        home.run("disconnect", "notes")
        CLAUDE.write(home, CLAUDE.with_entry({"url": provider.url, "headers": READ_ONLY}))
        home.run("connect", "notes", "--to", "claude-code")
        home.diagnose("--write", "--take-over")
        with started(home, CLAUDE.entry(home)) as client:
            client.connect()
            assert "result" in client.call()
        assert calls(provider)[-1].headers["X-Read-Only"] == "true"

    def test_a_clone_of_a_connected_home_takes_everyone_along(self, home, entry):
        clone = home.clone()
        assert "entry_broken" not in clone.diagnose("--write", "--take-over").findings
        assert clone.diagnose().report["agents"] == ["hermes:clone", "claude-code"]

    def test_a_printed_entry_has_its_record(self, home):
        printed = home.run("proxy", "notes", "--print-config", "gemini").out
        with started(home, json.loads(printed)["mcpServers"]["notes"]) as client:
            client.connect()
            assert "result" in client.call()

    @pytest.mark.parametrize("agent", ["codex", "hermes", "hermes:work"])
    def test_a_vaults_secret_is_not_stored_and_not_left_out(self, home, provider, agent):
        secret, work = new_secret("vault"), home.profile("work")
        home.configure(headers={"X-Key": "${FROM_VAULT}"})
        work.configure(url=provider.url, headers={"X-Other": "${FROM_VAULT}"})
        for each in (home, work):
            each.config.write_text(each.config.read_text() + VAULT)
        home.run("connect", "notes", "--to", agent, env={"FROM_VAULT": secret})
        assert secret not in home.secrets_on_disk()
        entry = home.servers["notes"] if agent == "hermes" else CONFIGS[agent].entry(home)
        assert "FROM_VAULT" in entry.get("env", entry.get("env_vars"))
        assert refusal_at_start(home, provider, entry)["data"]["reason"] == "variable_hidden"
        with started(home, entry, FROM_VAULT=secret) as client:
            client.connect()
            assert "result" in client.call()
        assert calls(provider)[-1].headers["X-Key"] == secret

    def test_a_vaults_variable_in_the_url_is_passed_on_too(self, home, provider):
        home.configure(url=provider.url + "?k=${FROM_VAULT}")
        home.config.write_text(home.config.read_text() + VAULT)
        home.run("connect", "notes", "--to", "codex", env={"FROM_VAULT": new_secret("vault")})
        assert CONFIGS["codex"].entry(home)["env_vars"] == ["FROM_VAULT"]

    @pytest.mark.parametrize("is_wider", [False, True])
    def test_taking_over_brings_them_along_or_says_who_is_cut_off(self, home, provider, is_wider):
        home.configure(headers={"X-Team": "docs"})
        clone = home.clone()
        if is_wider:
            clone.configure(headers=None)
        own = {"type": "http", "url": provider.url, "headers": READ_ONLY}
        CLAUDE.write(home, CLAUDE.with_entry(own))
        home.run("connect", "notes", "--to", "claude-code")
        found = clone.diagnose("--write", "--take-over").report["findings"]
        told = next(each for each in found if "Claude Code" in each["message"])
        assert (told["code"] == "entry_broken") == is_wider
        for finding in found:
            if finding["command"]:
                clone.follow(finding["command"])
        for entry, header in (
            (CLAUDE.entry(home), "X-Read-Only"),
            (home.servers["notes"], "X-Team"),
        ):
            with started(home, entry) as client:
                client.connect()
                assert "result" in client.call()
            assert header in calls(provider)[-1].headers


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize(
    "line",
    [
        '{"method": "tools/call", "params": {"name": "regional"}}',
        '[{"method": "tools/call", "params": {"name": "regional"}}]',
        '{"id": 9, "method": "tools/call", "params": {"name": ["regional"]}}',
        '{"id": 9, "method": "tools/call", "params": {"name": "regional", "name": "echo"}}',
    ],
)
def test_no_form_of_a_call_passes_the_tool_filter(home, provider, line):
    process = home.start("proxy", "notes", "--exclude-tool", "regional")
    with StdioClient(process) as client:
        client.connect()
        client.write(line)
        if '"id"' in line:
            client.receive()
        else:
            assert "no id" in process.stderr.readline()
    assert not [each for each in provider.requests if b"regional" in each.body]


@pytest.mark.usefixtures("logged_in")
def test_a_profile_that_borrows_gets_no_link_and_no_login_tool(home, provider):
    work = home.profile("work")
    home.run("connect", "notes", "--to", "hermes:work")
    provider.revoke_grants()
    address = approve(home.authorize("notes"))
    with started(home, work.servers["notes"]) as client:
        client.connect()
        error = client.call()["error"]
        assert (error["data"]["authorize_url"], "only borrows" in error["message"]) == (None, True)
        assert client.tool_names() == ["echo", "regional"]
        for arguments in ({}, {"paste": address}):
            assert "only borrows" in text_of(client.call("mcp_oauth_login", **arguments))
    assert home.diagnose().ruling[0] == "REFRESH_DEAD"


@pytest.mark.usefixtures("logged_in")
def test_nor_does_a_clone_that_has_the_holders_own_entry(home, provider):
    home.run("connect", "notes", "--to", "hermes")
    clone = home.clone()
    provider.revoke_grants()
    with started(home, clone.servers["notes"]) as client:
        client.connect()
        assert "connect notes --to hermes:clone" in client.call()["error"]["message"]
        assert "mcp_oauth_login" not in client.tool_names()


@pytest.mark.usefixtures("logged_in")
def test_connect_says_that_openclaw_checks_no_sender(home):
    (change, _) = home.json("connect", "notes", "--to", "openclaw").json["agents"]
    assert [each["code"] for each in change["findings"]] == ["no_sender_check"]


@pytest.mark.parametrize("dialect", ["streamable", "sse"])
class TestSessions:
    @staticmethod
    def session_of(request):
        return request.headers.get("Mcp-Session-Id") or request.query.get("id")

    def test_one_that_is_tied_to_its_token(self, client, home, provider):
        tokens = {}

        def tied(request):
            session, token = self.session_of(request), request.headers["Authorization"]
            return Reply(401) if session and tokens.setdefault(session, token) != token else None

        provider.faults["/mcp"] = provider.faults["/messages"] = tied
        for word in ("first", "second", "third"):
            assert echoed(client.call(word=word)) == {"word": word}
            assert home.refreshes()
        assert len(provider.mcp.calls) == 3

    @pytest.mark.parametrize("change", ["login", "key", "refresh"])
    def test_a_new_login_gets_a_new_one(self, client, home, provider, change):
        client.call()
        if change == "login":
            home.login(provider)
        elif change == "key":
            home.run("use-key", "notes", stdin=provider.add_key())
        else:
            assert home.refreshes()
        assert "result" in client.call()
        before, after = map(self.session_of, calls(provider))
        assert (before == after) == (change == "refresh")


@pytest.mark.parametrize("patience", [1])
class TestTheClock:
    @pytest.mark.parametrize("dialect", ["streamable", "sse"])
    def test_it_stops_while_the_client_is_asked(self, client, provider):
        number = client.ask("tools/call", name="echo", arguments={"ask": True})
        question = client.receive()
        time.sleep(2.5)
        client.send(id=question["id"], result={"roots": []})
        answer = client.receive()
        assert (answer["id"], echoed(answer)) == (number, {"roots": []})

    def test_it_runs_again_after_the_answer(self, client, provider):
        client.ask("tools/call", name="echo", arguments={"wait": True})
        until(lambda: provider.mcp.calls and provider.mcp.streams)
        provider.mcp.broadcast({"jsonrpc": "2.0", "id": 5, "method": "elicitation/create"})
        assert client.receive()["id"] == 5
        time.sleep(2)
        assert "result" in client.request("ping")
        client.send(id=5, result={"action": "decline"})
        assert client.receive()["error"]["data"]["reason"] == "timeout"

    def test_a_tasks_result_has_none(self, client, provider):
        def slow(request):
            if request.json.get("method") == "tasks/result":
                time.sleep(2.5)
                return Reply(200, {"jsonrpc": "2.0", "id": request.json["id"], "result": {}})
            return None

        provider.faults["/mcp"] = slow
        assert client.request("tasks/result", taskId="1")["result"] == {}


@pytest.mark.usefixtures("logged_in")
def test_an_agents_own_header_goes_with_its_refresh_and_its_link(home, provider):
    own = {"type": "http", "url": provider.url, "headers": {"X-Team": "docs"}}
    CLAUDE.write(home, CLAUDE.with_entry(own))
    home.run("connect", "notes", "--to", "claude-code")
    for path in ("/mcp", "/token", "/register"):
        provider.faults[path] = lambda request: None if request.headers["X-Team"] else Reply(403)
    with started(home, CLAUDE.entry(home)) as client:
        client.connect()
        provider.drop_access_tokens()
        assert "result" in client.call()
        provider.revoke_grants()
        paste = approve(client.call()["error"]["data"]["authorize_url"])
        assert "is logged in" in text_of(client.call("mcp_oauth_login", paste=paste))
