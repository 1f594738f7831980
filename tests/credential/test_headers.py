import json
import os
import shlex
import signal
import tomllib

import pytest
import yaml

from tests.support import injected
from tests.support.home import until
from tests.support.replies import Reply, silence
from tests.support.stdio_client import StdioClient

pytestmark = pytest.mark.usefixtures("logged_in")


def stored(home):
    return {"Authorization": f"Bearer {home.read()['access_token']}"}


def test_a_good_token_is_printed(home, provider):
    assert (home.run("headers", "notes").json, provider.refreshes) == (stored(home), [])


@pytest.mark.parametrize("cause", ["rejected", "expired"])
def test_it_refreshes_when_it_must(home, provider, cause):
    before = stored(home)
    provider.drop_access_tokens() if cause == "rejected" else home.expire()
    assert home.run("headers", "notes").json == stored(home) != before


@pytest.mark.parametrize("fault", [Reply(503), silence])
def test_through_an_outage_it_prints_the_stored_token(home, provider, fault):
    provider.faults["/mcp"] = fault
    home.inject(injected.assign, "credential.header_hook", _PROBE_BUDGET=0.5)
    assert (home.run("headers", "notes").json, provider.refreshes) == (stored(home), [])


@pytest.mark.parametrize("fault", [Reply(503), silence])
def test_a_slow_or_failing_server_does_not_get_an_expired_token_printed(home, provider, fault):
    before, provider.faults["/mcp"] = stored(home), fault
    home.inject(injected.assign, "credential.header_hook", _PROBE_BUDGET=0.5)
    home.inject(injected.assign, "credential.credential", _PROOF_PATIENCE=0.5)
    home.expire()
    assert home.run("headers", "notes").json == stored(home) != before


def test_an_expired_token_that_cannot_be_renewed_is_printed_only_if_it_works(home, provider):
    provider.faults["/token"] = Reply(503)
    home.expire()
    assert home.run("headers", "notes").json == stored(home)
    provider.faults["/mcp"] = Reply(503)
    assert home.run("headers", "notes", expect=6).out == ""


def test_a_repair_of_the_token_file_is_not_taken_for_its_refresh(home, provider):
    home.inject(injected.assign, "credential.credential", _PROOF_PATIENCE=0)
    provider.token_delay = 0.5
    home.expire()
    home.file().chmod(0o644)
    before = stored(home)
    assert home.run("headers", "notes", expect=0).json == stored(home) != before


def test_a_dead_login_prints_nothing_and_is_not_retried(home, provider):
    provider.revoke_grants()
    for _ in range(2):
        result = home.run("headers", "notes")
        assert (result.code, result.out, "mcp-oauth login notes" in result.err) == (4, "", True)
    assert len(provider.refreshes) == 1


def test_the_refresh_survives_its_caller_being_killed(home, provider):
    provider.drop_access_tokens()
    provider.token_request_seen.clear()
    provider.token_delay = 2
    helper = home.start("headers", "notes", start_new_session=True)
    assert provider.token_request_seen.wait(60)
    os.killpg(helper.pid, signal.SIGKILL)
    killed = home.finish(helper)
    assert (killed.code, killed.out) == (-signal.SIGKILL, "")
    assert until(lambda: provider.grant_of(home.read()["access_token"]))


def test_it_gives_up_on_a_slow_refresh_which_goes_on(home, provider):
    provider.drop_access_tokens()
    provider.token_delay = 2
    home.inject(injected.assign, "credential.header_hook", _BUDGET=1)
    result = home.run("headers", "notes")
    assert (result.code, result.out) == (6, "")
    assert until(lambda: provider.grant_of(home.read()["access_token"]))


def test_it_refuses_a_client_that_is_connecting_elsewhere(home, provider):
    assert home.run("headers", "notes", env={"MCP_REMOTE_SERVER_URL": provider.url}).code == 0
    elsewhere = home.run(
        "headers", "notes", env={"CLAUDE_CODE_MCP_SERVER_URL": "https://other.example/mcp"}
    )
    assert (elsewhere.code, elsewhere.out) == (5, "")


def entry_for(home, command, client):
    text = home.run(command, "notes", "--print-config", client).out
    read = {"hermes": yaml.safe_load, "codex": tomllib.loads}.get(client, json.loads)
    (servers,) = read(text).values()
    home.env = {"PATH": os.defpath}  # All that a client is sure to pass on.
    return servers["notes"]


@pytest.mark.parametrize("client", ["hermes", "codex", "claude-code", "mcp-proxy", "json"])
def test_the_printed_proxy_entry_runs(home, client):
    entry = entry_for(home, "proxy", client)
    with StdioClient(home.start(*entry["args"], program=[entry["command"]])) as proxy:
        assert "result" in proxy.connect()


@pytest.mark.parametrize(
    ("client", "key"), [("codex", "http_headers_helper"), ("claude-code", "headersHelper")]
)
def test_the_printed_hook_runs(home, provider, client, key):
    entry = entry_for(home, "headers", client)
    program, *args = shlex.split(entry[key])
    assert (entry["url"], home.run(*args, program=[program]).json) == (provider.url, stored(home))
