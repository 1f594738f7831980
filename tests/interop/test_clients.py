"""Other clients on one shared login."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

import pytest
from mcp import Client, StdioServerParameters
from prometheus_client.parser import text_string_to_metric_families

from tests.interop.programs import (
    HERMES,
    HERMES_ENV,
    MCP_PROXY,
    MCP_REMOTE,
    NODE,
    SDK1_PYTHON,
    free_port,
    serving,
)
from tests.support.home import COMMAND
from tests.support.manual import example_under
from tests.support.stdio_client import StdioClient, link_in


def printed_entry(home, command, client):
    return home.run(command, "notes", "--print-config", client).out


def connect_at_once_across_expiries(home, provider, profiles):
    for expiry in range(1, 4):
        home.expire()
        provider.drop_access_tokens()
        tests = [
            each.start("mcp", "test", "notes", program=[HERMES], env=HERMES_ENV)
            for each in profiles
        ]
        for output in [home.finish(test).out for test in tests]:
            assert "✓ Connected" in output, output
            assert "echo" in output
        assert (len(provider.refreshes), provider.replays) == (expiry, 0)


@pytest.mark.usefixtures("logged_in")
def test_three_hermes_profiles(home, provider):
    profiles = [home.profile(name) for name in ("one", "two", "three")]
    for profile in profiles:
        profile.config.write_text(printed_entry(home, "proxy", "hermes"))
    connect_at_once_across_expiries(home, provider, profiles)
    assert [profile.secrets_on_disk() for profile in profiles] == [[], [], []]


@pytest.mark.usefixtures("logged_in")
def test_three_hermes_profiles_behind_mcp_proxy(home, provider, tmp_path):
    port, named = free_port(), tmp_path / "servers.json"
    named.write_text(printed_entry(home, "proxy", "mcp-proxy"))
    profiles = [home.profile(name) for name in ("one", "two", "three")]
    for profile in profiles:
        profile.configure(url=f"http://127.0.0.1:{port}/servers/notes/mcp")
    options = ["--host", "127.0.0.1", "--port", port, "--stateless", "--named-server-config", named]
    with serving(port, MCP_PROXY, *options):
        connect_at_once_across_expiries(home, provider, profiles)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_through_the_proxy(home, certified, mode):
    async def call():
        server = StdioServerParameters(
            command=COMMAND, args=["proxy", "notes", "--home", str(home.path)]
        )
        async with Client(server, mode=mode) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["echo"]
            home.expire()
            return await client.call_tool("echo", {"word": "hello"})

    certified.login(home)
    assert asyncio.run(call()).content[0].text == "hello"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("has_run", [True, False])
def test_the_official_client_logs_in_by_the_tool(home, certified, mode, has_run):
    server = StdioServerParameters(
        command=COMMAND, args=["proxy", "notes", "--home", str(home.path)]
    )

    async def names(client):
        return [tool.name for tool in (await client.list_tools()).tools]

    async def earlier_run():
        async with Client(server, mode=mode) as client:
            assert await names(client) == ["echo"]

    async def run():
        heard = asyncio.Queue()
        async with (
            Client(server, mode=mode, message_handler=heard.put) as client,
            AsyncExitStack() as stack,
        ):
            is_stateless = client.protocol_version == "2026-07-28"
            assert is_stateless == (has_run and mode == "auto")
            if is_stateless:
                changes = await stack.enter_async_context(client.listen(tools_list_changed=True))
            assert await names(client) == ["mcp_oauth_login", *["echo"] * has_run]
            link = link_in((await client.call_tool("mcp_oauth_login")).content[0].text)
            await client.call_tool("mcp_oauth_login", {"paste": certified.consent(link)})
            change = await asyncio.wait_for(anext(changes) if is_stateless else heard.get(), 30)
            assert "ListChanged" in type(change).__name__
            assert await names(client) == ["echo"]
            return await client.call_tool("echo", {"word": "hello"})

    certified.login(home)
    if has_run:
        asyncio.run(earlier_run())
    certified.revoke(home)
    assert asyncio.run(run()).content[0].text == "hello"


@pytest.mark.usefixtures("logged_in")
def test_mcp_remote_through_headers(home, provider):
    args = json.loads(printed_entry(home, "headers", "json"))["mcpServers"]["notes"]["args"]
    assert args[:2] == ["-y", "mcp-remote"]
    with StdioClient(home.start(*args[2:], program=[NODE, MCP_REMOTE])) as client:
        assert "result" in client.connect()
        assert "result" in client.call()
        provider.drop_access_tokens()
        assert "result" in client.call()
    assert len(provider.refreshes) == 1


@pytest.mark.parametrize("library", ["httpx", "SDK 2.x", "SDK 1.x", "fastmcp"])
@pytest.mark.parametrize("options", [[], ["--dpop"]])
def test_the_documented_auth_examples(home, certified, library, options):
    example = example_under("docs/python-api.md", library)
    certified.login(home, *options)
    home.expire()
    result = home.run(
        "-c", example, program=[SDK1_PYTHON if library == "SDK 1.x" else sys.executable]
    )
    assert (result.code, "echo" in result.out) == (0, True), result.err


def test_prometheus_reads_the_metrics(home, provider, tmp_path):
    home.login(provider, name='say "hi" \\')
    home.run("keepalive", "--metrics", tmp_path / "oauth.prom")
    families = text_string_to_metric_families((tmp_path / "oauth.prom").read_text())
    samples = {s.name: s for family in families for s in family.samples if s.value}
    assert samples["mcp_oauth_verdict"].labels == {
        "server": 'say "hi" \\',
        "profile": "default",
        "verdict": "TOKEN_OK",
    }
    assert samples["mcp_oauth_token_expiry_seconds"].value == pytest.approx(3600, abs=120)
    assert len(samples) == 4
