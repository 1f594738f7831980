"""Each real agent after `connect`, with a scripted model."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import json5
import pytest

from tests.interop.coding_agents import SETUPS, CodingAgent
from tests.interop.programs import assert_hermes_connects
from tests.interop.scripted_model import ScriptedModel
from tests.support.home import approve, until
from tests.support.provider import new_secret

LOGIN = "mcp_oauth_login"


@pytest.fixture
def make_agent(home):
    models = []

    def make(name, machine=home):
        models.append(ScriptedModel())
        return CodingAgent(name, machine, models[-1])

    yield make
    for model in models:
        model.stop()


def echo(view, word):
    assert view.named("echo"), list(view.tools)
    view = yield view.named("echo"), {"word": word}
    assert word in view.result
    assert "error" not in view.result.lower(), view.result
    return view


def expire(home, provider):
    home.expire()
    provider.drop_access_tokens()


@pytest.mark.parametrize("name", SETUPS)
def test_a_logins_life(home, provider, make_agent, name):
    def across_an_expiry(view):
        assert not view.named(LOGIN)
        view = yield from echo(view, "first")
        expire(home, provider)
        yield from echo(view, "second")

    def log_in(view):
        assert view.named(LOGIN), list(view.tools)
        view = yield view.named(LOGIN), {}
        link = re.search(r"http://[^\s/]+/authorize[^\s\\]+", view.result)[0]
        view = yield view.named(LOGIN), {"paste": approve(link)}
        yield from echo(view, "third")

    home.without_hermes()
    agent = make_agent(name)
    home.login(provider)
    before = agent.config.file(home).read_bytes()
    home.run("connect", "notes", "--to", name)
    provider.mcp.latency = 0.4  # Too slow for an agent that does not wait for its servers.

    agent.take_turn(across_an_expiry)
    assert len(provider.refreshes) == 1
    provider.revoke_grants()
    agent.take_turn(log_in)
    assert [call["word"] for call in provider.mcp.calls] == ["first", "second", "third"]

    home.run("disconnect", "notes")
    after = agent.config.file(home).read_text()
    if name == "claude-code":  # It keeps its own state in this file.
        assert agent.config.parse(after) == {}
    else:
        assert after.encode() == before


@pytest.mark.parametrize("name", SETUPS)
def test_an_entry_that_was_there_keeps_its_header_and_its_filter(home, provider, make_agent, name):
    def turn(view):
        assert bool(view.named("regional")) == (name in ("claude-code", "opencode"))
        yield from echo(view, "hello")

    agent, key = make_agent(name), new_secret("key")
    config = agent.config
    text = config.sample.replace("URL", provider.url).replace("KEY", key)
    text = text.replace("delete_customer", "regional").replace('"prompt"', '"approve"')
    own = config.file(home).read_text()
    if name == "codex":
        config.write(home, own + text.partition("\n\n")[2])
    else:
        config.write(home, json.dumps(json.loads(own) | json5.loads(text)))
    home.login(provider)
    home.run("connect", "notes", "--to", name)
    agent.take_turn(turn)
    calls = [each for each in provider.requests if each.json.get("method") == "tools/call"]
    assert [each.headers["X-Api-Key"] for each in calls] == [key]


def test_they_all_and_two_hermes_profiles_share_one_rotating_login(home, provider, make_agent):
    """They meet before each expiry, and then all call at once."""
    everyone = threading.Barrier(len(SETUPS) + 2, lambda: expire(home, provider), timeout=300)

    def turn(view):
        for word in ("one", "two"):
            everyone.wait()
            view = yield from echo(view, word)

    def hermes_turns(profile):
        for _ in range(2):
            everyone.wait()
            assert_hermes_connects(profile)

    agents, profiles = list(map(make_agent, SETUPS)), [home, home.profile("work")]
    home.login(provider)
    connected = home.json("connect", "notes", "--to", "all,openclaw,hermes:work").json["agents"]
    assert [each["proven"] for each in connected] == [True] * (len(SETUPS) + 2)
    jobs = [partial(agent.take_turn, turn) for agent in agents]
    jobs += [partial(hermes_turns, profile) for profile in profiles]
    with ThreadPoolExecutor(len(jobs)) as pool:
        turns = []
        for job in jobs:  # One by one, or on a small machine they would miss their own deadlines.
            turns.append(pool.submit(job))
            turns[-1].add_done_callback(lambda turn: turn.exception() and everyone.abort())
            if job is not jobs[-1]:
                until(lambda: everyone.broken or everyone.n_waiting == len(turns), patience=200)
        assert [each.exception() for each in turns] == [None] * len(jobs)
    assert (len(provider.mcp.calls), len(provider.refreshes), provider.replays) == (
        2 * len(SETUPS),
        2,
        0,
    )
