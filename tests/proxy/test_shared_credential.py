"""Several clients in one process, each with its own relay, share one credential."""

import itertools
import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_oauth_tools.credential.credential import Credential
from mcp_oauth_tools.home.context import Context
from mcp_oauth_tools.home.proxied import Proxied
from mcp_oauth_tools.home.tool_filter import ToolFilter
from mcp_oauth_tools.machine.lookup import find_server
from mcp_oauth_tools.proxy.limits import Limits
from mcp_oauth_tools.proxy.relay import Relay
from tests.support.agents import CONFIGS
from tests.support.home import until
from tests.support.provider import new_secret
from tests.support.stdio_client import HELLO

pytestmark = pytest.mark.usefixtures("logged_in", "in_process")


class InMemory:
    """A client, and the channel by which a relay reaches it."""

    def __init__(self, limits):
        self._sent, self._received = queue.Queue(), queue.Queue()
        self._numbers = itertools.count()
        self._relay = threading.Thread(target=Relay(limits, self, patience=30).run, daemon=True)
        self._relay.start()

    def read(self):
        return iter(self._sent.get, None)

    def write(self, encoded):
        self._received.put(json.loads(encoded))

    def log(self, text):
        pass

    def request(self, method, **params):
        number = next(self._numbers)
        self._sent.put({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        while (message := self._received.get(timeout=60)).get("id") != number:
            assert "method" in message, message
        return message

    def call(self, **arguments):
        return self.request("tools/call", name="echo", arguments=arguments)

    def leave(self):
        self._sent.put(None)
        self._relay.join(30)
        assert not self._relay.is_alive()


@pytest.fixture
def join(home, provider):
    """Gives a function that adds a client to the one credential."""
    provider.mcp.stateful = True
    credential, clients = Credential(find_server(Context(home.env), "notes")), []

    def add(**asked):
        clients.append(client := InMemory(Limits(credential, Proxied(**asked))))
        client.request("initialize", **HELLO)
        return client

    yield add
    for client in clients:
        client.leave()


def connect_claude_code(home, provider, headers):
    config = CONFIGS["claude-code"]
    config.write(home, config.with_entry({"type": "http", "url": provider.url, "headers": headers}))
    home.run("connect", "notes", "--to", "claude-code")


def calls(provider):
    return [each for each in provider.requests if each.json.get("method") == "tools/call"]


def test_two_clients_that_are_refused_together_cause_one_refresh(provider, join):
    clients = [join(), join()]
    provider.drop_access_tokens()
    with ThreadPoolExecutor() as pool, provider.holding_replies() as until_spent:
        answers = [pool.submit(client.call) for client in clients]
        until_spent()
        until(lambda: len(calls(provider)) == 2)
    assert ["result" in each.result() for each in answers] == [True, True]
    assert (len(provider.refreshes), provider.replays) == (1, 0)


def test_each_has_its_own_headers_tools_and_session(home, provider, join):
    home.configure(headers={"X-Team": "docs"})
    limited, plain = join(headers={"X-Read-Only": "true"}), join()
    barred = join(tools=ToolFilter(exclude=("echo",)))
    assert "result" in limited.call()
    assert "result" in plain.call()
    assert "switched this tool off" in barred.call()["error"]["message"]
    sent = [each.headers for each in calls(provider)]
    assert [(each["X-Team"], each.get("X-Read-Only")) for each in sent] == [
        ("docs", "true"),
        ("docs", None),
    ]
    assert sent[0]["Mcp-Session-Id"] != sent[1]["Mcp-Session-Id"]


def test_one_whose_limits_are_lost_costs_the_other_nothing(home, provider, join):
    connect_claude_code(home, provider, {"X-Key": new_secret("key")})
    limited, plain = join(agent="claude-code"), join()
    home.run("disconnect", "notes", "--from", "claude-code")
    assert limited.call()["error"]["data"]["reason"] == "limits_unknown"
    assert "result" in plain.call()


def test_one_never_hears_the_key_of_another(home, provider, join):
    key = new_secret("key")
    connect_claude_code(home, provider, {"X-Api-Key": key})
    keyed, plain = join(agent="claude-code"), join()
    for client in (keyed, plain):
        assert key not in json.dumps(client.call(text=key)["result"])
