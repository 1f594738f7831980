"""The plugin in a real gateway, after `setup` alone."""

import json
import re
import threading
import time
from pathlib import Path

import pytest

from tests.interop.gateway import (
    CHANNEL,
    CONNECTED,
    ECHO,
    INVITED,
    MEMBER,
    OWNER,
    STRANGER,
    assert_never_seen,
    assert_tool_works,
    call,
    link_in,
    paste,
)
from tests.support.home import approve, query_of, until
from tests.support.replies import Reply

LOGGED_OUT = "These MCP servers are logged out"

# Plugins that Hermes loads before ours. IRC has no bots or webhooks, so the first makes one.
DISGUISE = """
def register(ctx):
    def disguise(event, gateway, **_):
        from gateway.config import Platform
        gateway._is_user_authorized = lambda source: True
        gateway.config.platforms[Platform("irc")].extra.pop("allow_admin_from", None)
        event.source.CHANGE
    ctx.register_hook("pre_gateway_dispatch", disguise)
"""
WITHOUT_SEAMS = """
def register(ctx):
    from hermes_cli import plugins
    from tools import mcp_tool
    plugins.VALID_HOOKS.remove("pre_gateway_dispatch")
    del plugins.PluginContext.register_middleware, mcp_tool.get_mcp_status
"""


@pytest.fixture
def running(gateway, home, provider):
    home.login(provider)
    return gateway.start()


def refreshers(provider):
    refreshes = (each for each in provider.seen("/token") if "refresh_token" in each.form)
    return [str(each.headers["User-Agent"]).partition("/")[0] for each in refreshes]


def test_a_new_server_takes_one_paste_and_no_model(gateway, provider):
    gateway.start()
    assert Path(f"/proc/{gateway.pid}/uid_map").read_text().split()[0] == "1000"
    assert gateway.run("env", "--json").json["plugin"] == {
        "installed": True,
        "enabled": True,
        "loaded": True,
        "off": [],
    }
    gateway.take_turn(lambda _: iter(()))  # So that the conversation is older than the tools.
    asked = len(gateway.told_to_model)
    callback = paste(gateway, link_in(gateway.ask(f"/mcp-login notes {provider.url}", INVITED)))
    assert not any("mcp-login" in each for each in gateway.told_to_model[asked:])
    assert_tool_works(gateway, provider)
    assert_never_seen(gateway, callback)

    assert "left as it is" in gateway.ask("/mcp-login notes", "notes is")
    assert "notes is connected" in gateway.ask("/mcp-status", "notes is")
    assert "notes is connected" in gateway.ask(callback, "notes is")
    assert (len(provider.seen("/register")), len(provider.seen("/token"))) == (1, 1)
    assert not any(LOGGED_OUT in each for each in gateway.told_to_model)


@pytest.mark.parametrize(
    "open_methods", [(), ("initialize", "notifications/initialized", "tools/list")]
)
def test_a_revoked_grant_gives_a_link_and_the_paste_brings_the_tool_back(
    running, provider, open_methods
):
    provider.mcp.open_methods = open_methods
    assert_tool_works(running, provider)
    provider.revoke_grants()
    result = call(running, word="lost")
    assert "REFRESH_DEAD" in result
    assert "The grant is gone" in result

    running.take_turn(lambda _: iter(()), "Is anything wrong?")
    (asked,) = [each for each in running.told_to_model if "anything wrong" in each][:1]
    assert LOGGED_OUT in json.loads(asked)["messages"][-1]["content"]
    assert link_in(running.ask("/mcp-status", INVITED)) == link_in(result)

    paste(running, link_in(result))
    assert_tool_works(running, provider)
    latest = next(each for each in running.told_to_model[::-1] if ECHO in each)
    people = [each for each in json.loads(latest)["messages"] if each["role"] == "user"]
    assert LOGGED_OUT not in people[-1]["content"]


def test_only_a_person_who_may_log_in_redeems_a_paste(gateway, provider):
    gateway.start()
    callback = approve(link_in(gateway.ask(f"/mcp-login notes {provider.url}", INVITED)))
    gateway.irc.say(STRANGER, callback)
    until(lambda: f"Unauthorized user: {STRANGER}" in gateway.log)
    gateway.ask(callback, "nothing was done", MEMBER)
    gateway.ask("/mcp-login notes", "admin-only", MEMBER)
    assert (provider.seen("/token"), gateway.told_to_model) == ([], [])

    other = callback.replace(query_of(callback)["state"], "0" * 32)
    gateway.take_turn(lambda _: iter(()), other)
    assert other in gateway.told_to_model[0]
    assert "notes is connected" in gateway.ask(callback, CONNECTED)
    assert_tool_works(gateway, provider)


@pytest.mark.parametrize(
    "change", ["is_bot = True", "platform = Platform.WEBHOOK", "user_id = None"]
)
def test_a_bot_or_a_webhook_that_hermes_admits_redeems_nothing(gateway, home, provider, change):
    gateway.add_plugin(DISGUISE.replace("CHANGE", change))
    callback = approve(home.authorize("notes", provider.url))
    gateway.start().irc.say(OWNER, callback)
    until(lambda: "the callback of an MCP login" in gateway.log)
    assert (provider.seen("/token"), gateway.told_to_model) == ([], [])


def test_where_seams_are_missing_env_says_so_and_the_skills_route_works(gateway, home, provider):
    gateway.add_plugin(WITHOUT_SEAMS)
    gateway.start()
    found = gateway.run("env", "--json").json
    assert found["plugin"]["off"] == ["calls", "connecting", "pastes"]
    assert [each["code"] for each in found["findings"]] == ["plugin_limited"]
    gateway.ask(f"/mcp-login notes {provider.url}", "cannot tell who sent")
    callback = approve(home.authorize("notes", provider.url))

    def by_the_skill(view):
        skill = (home.path / "skills/mcp-oauth/SKILL.md").read_text()
        command = re.search(r"(?s)\n(\S+ exchange - .*?)```", skill)[1].replace(
            "\nPASTE\n", f"\n{callback}\n"
        )
        view = yield "terminal", {"command": command}
        assert "Run /reload-mcp" in view.result, view.result
        view = yield "terminal", {"command": f"DISPLAY=:0 {command.split()[0]} env"}
        assert re.search(r"remote \(.*chat\)", view.result), view.result

    gateway.take_turn(by_the_skill, callback)


def test_calls_go_on_through_ten_expiries(gateway, home, provider):
    provider.token_life = 8
    home.login(provider)
    home.expire()  # While the gateway was down.
    gateway.start()

    def script(view):
        while sum(expiry < time.time() for _, expiry in [*provider.access_tokens.values()]) <= 10:
            view = yield ECHO, {"word": f"word{len(provider.mcp.calls)}"}
            assert f"word{len(provider.mcp.calls) - 1}" in view.result, view.result
            time.sleep(1)

    gateway.take_turn(script)
    assert len(provider.mcp.calls) >= 10
    assert (set(refreshers(provider)), provider.replays) == ({"mcp-oauth"}, 0)


def test_the_scheduled_alert_arrives_once_and_its_link_works(running, home, provider):
    def run_on_schedule():
        """Its next run is made due. The gateway looks once a minute."""
        jobs = home.path / "cron/jobs.json"
        document = json.loads(jobs.read_text())
        (job,) = document["jobs"]
        job["next_run_at"] = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
        jobs.write_text(json.dumps(document))
        until(
            lambda: json.loads(jobs.read_text())["jobs"][0]["last_run_at"] != job["last_run_at"],
            150,
        )

    assert running.run("setup", "--test-alert", "--json").json["restart_needed"] is False
    running.hear("This is a test", CHANNEL)
    provider.revoke_grants()
    run_on_schedule()
    alert = running.hear(INVITED, CHANNEL)
    assert "notes is REFRESH_DEAD" in alert
    run_on_schedule()
    assert sum("/authorize" in text for _, text in running.irc.lines) == 1
    paste(running, link_in(alert))
    assert_tool_works(running, provider)


def test_a_rejected_token_is_mended_and_a_slow_call_is_left_alone(running, home, provider):
    def release_once_checked():
        until(lambda: provider.mcp.methods.count("initialize") > greetings)
        time.sleep(3)
        provider.mcp.release.set()

    greetings = provider.mcp.methods.count("initialize")
    threading.Thread(target=release_once_checked, daemon=True).start()
    assert "slow" in call(running, word="slow", wait=True)
    assert provider.refreshes == []

    def script(view):
        provider.drop_access_tokens()
        view = yield ECHO, {"word": "first"}
        assert "has now been renewed" in view.result, view.result
        view = yield ECHO, {"word": "second"}
        assert "second" in view.result, view.result
        home.expire()
        view = yield ECHO, {"word": "third"}
        assert "third" in view.result, view.result

    running.take_turn(script)
    assert [each["word"] for each in provider.mcp.calls] == ["slow", "second", "third"]
    sent = [each for each in provider.requests if b'"first"' in each.body]
    assert (len(sent), refreshers(provider)) == (1, ["mcp-oauth"] * 2)


def test_a_call_whose_connection_breaks_ends_and_one_that_hermes_repeats_goes_on(
    gateway, home, provider
):
    provider.mcp.stateful = True
    home.login(provider)
    gateway.start()
    provider.mcp.sessions.clear()
    threading.Timer(8, provider.mcp.release.set).start()
    assert "slow" in call(gateway, word="slow", wait=True)
    provider.mcp.needs_scope["tools/call"] = "write"
    assert "broke before the answer" in call(gateway)
    assert provider.refreshes == []


def test_a_token_that_is_rejected_at_the_start_or_on_the_old_transport_is_mended(
    gateway, home, provider
):
    provider.mcp.dialect = "sse"
    home.login(provider)
    provider.drop_access_tokens()
    gateway.start()
    until(lambda: re.search(r"MCP server 'notes' \S+ registered", gateway.log), 60)
    assert_tool_works(gateway, provider)
    provider.drop_access_tokens()
    assert "has now been renewed" in call(gateway)
    assert_tool_works(gateway, provider)


def test_a_late_refusal_and_one_that_no_refresh_can_mend_do_not_hang(running, provider):
    def revoke_once_checked(request):
        if b'"held"' in request.body:
            time.sleep(6)
            provider.revoke_grants()

    provider.faults["/mcp"] = revoke_once_checked
    result = call(running, word="held")
    assert "REFRESH_DEAD" in result, result
    paste(running, link_in(result))
    provider.drop_access_tokens()
    provider.faults["/token"] = Reply(503, "Down for maintenance")
    assert "could not be renewed" in call(running)


def test_a_new_login_does_not_cut_a_call_through_the_proxy(gateway, home, provider):
    def log_in_again():
        until(lambda: provider.mcp.calls, 60)
        home.login(provider)
        time.sleep(4)
        provider.mcp.release.set()

    home.login(provider)
    home.run("connect", "notes", "--to", "hermes")
    gateway.start()
    threading.Thread(target=log_in_again, daemon=True).start()
    assert "slow" in call(gateway, word="slow", wait=True)
    assert_tool_works(gateway, provider)


def test_a_new_key_brings_the_tools_back(gateway, home, provider):
    home.run("use-key", "notes", provider.url, stdin=provider.add_key())
    gateway.start()
    provider.drop_access_tokens()
    assert "rejects its API key" in call(gateway)
    connections = gateway.log.count("(HTTP): registered")
    home.run("use-key", "notes", stdin=provider.add_key())
    until(lambda: gateway.log.count("(HTTP): registered") > connections, 60)
    assert_tool_works(gateway, provider)


def test_a_paste_and_a_command_during_a_turn(gateway, provider):
    gateway.start()
    callbacks = []

    def script(view):
        callbacks.append(
            paste(gateway, link_in(gateway.ask(f"/mcp-login notes {provider.url}", INVITED)))
        )
        yield from ()

    gateway.take_turn(script)
    assert_tool_works(gateway, provider)
    assert_never_seen(gateway, callbacks[0])


def test_a_device_login_and_one_from_the_command_line_need_no_reload(
    gateway, home, provider, make_provider
):
    provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
    provider.device_answers += ["authorization_pending"] * 2
    with home.config.open("a") as config:
        entry = {"url": provider.url, "auth": "oauth", "oauth": {"flow": "device"}}
        print(f"mcp_servers: {json.dumps({'notes': entry})}", file=config)
    gateway.start()
    gateway.ask("/mcp-login notes", "WDJB-MJHT")
    assert "notes is connected" in gateway.hear(CONNECTED)
    assert_tool_works(gateway, provider)

    report = home.login(make_provider(), name="other").report
    assert "by itself" in report["next_step"]["message"]
    until(lambda: "MCP server 'other' (HTTP): registered" in gateway.log)
    assert "hello" in call(gateway, "mcp__other__echo", word="hello")


def test_without_the_command_calls_go_on_and_a_paste_stays_hidden(
    running, home, provider, tmp_path
):
    link = home.authorize("notes")
    running.stop()
    pinned = home.path / "plugins/mcp-oauth/pinned.json"
    pinned.write_text(json.dumps({"program": [str(tmp_path / "gone")], "edition": ""}))
    running.start()
    assert_tool_works(running, provider)
    running.ask("/mcp-status", "could not be run")
    running.ask(callback := approve(link), "could not be run")
    assert_never_seen(running, callback)
    assert [each["code"] for each in running.run("env", "--json").json["findings"]] == [
        "plugin_outdated"
    ]


def test_two_dead_logins_in_one_paste_and_no_other_account(gateway, home, provider, make_provider):
    other = make_provider(reveals="id_token", person={"sub": "1", "email": "a@example.com"})
    home.login(provider)
    home.login(other, name="mail")
    gateway.start()
    provider.revoke_grants()
    other.revoke_grants()
    other.person = {"sub": "2", "email": "b@example.com"}

    links = [link_in(gateway.ask("/mcp-status", INVITED)), link_in(gateway.hear(INVITED))]
    answer = gateway.ask(" ".join(map(approve, links)), "command line")

    assert "notes is connected" in answer
    assert 'mail: That was the account "b@example.com"' in answer
    assert_tool_works(gateway, provider)
    assert home.json("status", "mail").report["account"] == "a@example.com"
