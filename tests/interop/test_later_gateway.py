"""The plugin in an imitation of a later Hermes."""

import re

import pytest
import yaml

from tests.interop import later_hermes
from tests.interop.gateway import (
    CONNECTED,
    INVITED,
    MEMBER,
    OWNER,
    assert_never_seen,
    assert_tool_works,
    call,
    link_in,
)
from tests.support.agents import CONFIGS
from tests.support.home import approve, until
from tests.support.replies import rpc_error

WITHOUT_INTAKE = """
def register(ctx):
    def hide(gateway, **_):
        if hasattr(gateway, "_intake_adapter_for"):
            del type(gateway)._intake_adapter_for
    ctx.register_hook("pre_gateway_dispatch", hide)
"""


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    return {"PYTHONPATH": str(later_hermes.build(tmp_path_factory.mktemp("later")))}


def test_a_server_that_has_just_failed_is_connected_by_an_admins_paste(
    gateway, home, provider, later
):
    home.login(provider)
    provider.revoke_grants()
    gateway.start(**later)
    until(lambda: "Failed to connect to MCP server 'notes'" in gateway.log, 90)
    assert gateway.run("env", "--json").json["plugin"]["off"] == []

    callback = approve(link_in(gateway.ask("/mcp-login notes", INVITED)))
    gateway.ask(callback, "nothing was done", MEMBER, in_group=True)
    assert "notes is connected" in gateway.ask(callback, CONNECTED)
    assert_tool_works(gateway, provider)
    assert_never_seen(gateway, callback)

    provider.faults["/mcp"] = lambda request: (
        rpc_error(200, -32602, "No such note", request.json["id"])
        if b"bad" in request.body
        else None
    )
    greetings = provider.mcp.methods.count("initialize")
    assert "MCPError" in call(gateway, word="bad")
    assert provider.mcp.methods.count("initialize") == greetings

    CONFIGS["codex"].write(home, home.run("proxy", "notes", "--print-config", "codex").out)
    assert "hermes_refresh_risk" not in home.diagnose().findings


def test_a_server_that_it_gave_up_is_mended(gateway, home, provider, later):
    home.login(provider)
    provider.drop_access_tokens()
    gateway.start(**later)
    until(lambda: re.search(r"MCP server 'notes' \S+ registered", gateway.log), 90)
    assert_tool_works(gateway, provider)


def test_a_slow_refresh_at_the_start_costs_no_command(gateway, home, provider, later):
    home.login(provider)
    home.expire()
    provider.rotates, provider.token_delay = False, 12
    gateway.start(**later)
    gateway.ask("/mcp-status", "notes is")
    assert "load timed out" not in gateway.log


def test_its_public_hook_answers_a_paste_that_cannot_be_taken(gateway, home, provider, later):
    gateway.add_plugin(WITHOUT_INTAKE)
    callback = approve(home.authorize("notes", provider.url))
    gateway.start(**later).ask(callback, "cannot tell who sent")
    gateway.ask("/mcp-login notes", "cannot tell who sent")
    assert (provider.seen("/token"), gateway.told_to_model) == ([], [])


def test_a_plugin_outside_the_gateway_logs_nobody_in_and_says_so(gateway, home, provider):
    config = yaml.safe_load(home.config.read_text())
    config["plugins"]["isolation"] = "host"
    home.config.write_text(yaml.safe_dump(config))
    callback = approve(home.authorize("notes", provider.url))
    gateway.start(HERMES_PLUGIN_HOST_PROCESS="1").irc.say(OWNER, callback)
    until(lambda: "the callback of an MCP login" in gateway.log)
    # In another chat, since Hermes can lose a message that comes just as a turn is ending.
    gateway.ask("/mcp-login notes", "cannot tell who sent", in_group=True)
    assert (provider.seen("/token"), gateway.told_to_model) == ([], [])
    (finding,) = gateway.run("env", "--json").json["findings"]
    assert "plugins.isolation" in finding["message"]
