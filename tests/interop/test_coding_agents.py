"""Each real agent after `connect`, with a scripted model."""

import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import json5
import pytest

from tests.interop.coding_agents import SERVERS, SETUPS, CodingAgent
from tests.interop.programs import assert_hermes_connects
from tests.interop.scripted_model import ScriptedModel
from tests.support.agents import CONFIGS, direct, log_in_as
from tests.support.home import COMMAND, Home, approve, until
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


def calling(*servers):
    """A script that calls the tool of each of these entries, with the entry's name as its word."""

    def turn(view):
        for server in servers:
            tools = [name for name in view.tools if name.endswith("echo") and server in name]
            assert tools, list(view.tools)
            view = yield tools[0], {"word": server}
            assert server in view.result

    return turn


def calls(provider):
    """Takes the calls so far, each as its word, its account and its read-only header."""
    sent = [each for each in provider.requests if each.json.get("method") == "tools/call"]
    provider.requests.clear()
    return [
        (
            each.json["params"]["arguments"]["word"],
            provider.grant_of(each.headers["Authorization"].split()[1]).person.get("sub"),
            each.headers["X-Read-Only"],
        )
        for each in sent
    ]


def install(machine):
    machine.without_hermes()
    (machine.user / ".local/bin").mkdir(parents=True)
    (machine.user / ".local/bin/mcp-oauth").symlink_to(COMMAND)


@pytest.mark.parametrize("name", ["codex", "claude-code"])
def test_two_accounts_at_one_server(home, provider, make_agent, name):
    install(home)
    agent = make_agent(name)
    agent.add(work=direct(name, provider.url), notes=direct(name, provider.url))
    for login, account in (("notes", "personal"), ("work", "employee")):
        log_in_as(home, provider, account, login)
        home.run("connect", login, "--to", name)
    agent.take_turn(calling("work", "notes"))
    assert calls(provider) == [("work", "employee", None), ("notes", "personal", None)]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("codex", ".codex/config.toml"),
        ("claude-code", ".mcp.json"),
        ("gemini", ".gemini/settings.json"),
        ("opencode", "opencode.json"),
        ("copilot", ".mcp.json"),
        ("qwen", ".qwen/settings.json"),
    ],
)
def test_in_a_repository_whose_config_names_the_server(home, provider, make_agent, name, file):
    install(home)
    agent, home.cwd = make_agent(name), home.user / "app"
    subprocess.run(["git", "init", "-q", home.cwd], check=True)
    CONFIGS[name].at(home.cwd / file).put(
        home, notes=direct(name, provider.url, {"X-Read-Only": "true"})
    )
    if name == "codex":
        trust = f'\n[projects."{home.cwd}"]\ntrust_level = "trusted"\n'
        agent.config.write(home, agent.config.file(home).read_text() + trust)
    log_in_as(home, provider, "me", "notes")
    result = home.json("connect", "notes", "--to", name, expect=int(name == "codex"))
    home.follow(result.json["next_step"]["command"])
    agent.take_turn(calling("notes"), home.cwd)
    assert (calls(provider), home.diagnose().findings) == ([("notes", "me", "true")], {})


@pytest.mark.parametrize("name", ["codex", "claude-code"])
def test_one_portable_config_on_two_machines(home, provider, make_agent, tmp_path, name):
    def first_use(view):
        view = yield view.named(LOGIN), {}
        link = re.search(r"http://[^\s/]+/authorize[^\s\\]+", view.result)[0]
        yield view.named(LOGIN), {"paste": approve(link)}

    laptop = Home(tmp_path / "Users/me/hermes", prepare=[])
    for machine in (home, laptop):
        install(machine)
    agent, other = make_agent(name), make_agent(name, laptop)
    agent.add(notes=direct(name, provider.url, {"X-Read-Only": "true"}))
    log_in_as(home, provider, "desk", "notes")
    home.run("connect", "notes", "--to", name, "--portable")
    agent.take_turn(calling("notes"))
    other.copy_config_of(agent)
    provider.person = {"sub": "laptop"}
    other.take_turn(first_use)
    other.take_turn(calling("notes"))
    assert calls(provider) == [("notes", "desk", "true"), ("notes", "laptop", "true")]


def test_adopt_moves_six_servers_in_four_agents_with_one_paste(home, make_provider, make_agent):
    install(home)
    providers = {server: make_provider() for server in SERVERS}
    has = {
        "codex": ("notes", "work", "tasks"),
        "claude-code": ("notes", "mail"),
        "gemini": ("wiki", "tasks"),
        "opencode": ("files", "notes"),
    }
    agents = {name: make_agent(name) for name in has}
    for name, agent in agents.items():
        agent.add(**{server: direct(name, providers[server].url) for server in has[name]})
    links = re.findall(r"(?m)^http\S+$", home.json("adopt", expect=4).json["message"])
    home.run("exchange", "-", stdin="\n".join(map(approve, links)))
    home.run("adopt")
    for name, agent in agents.items():
        agent.take_turn(calling(*has[name]))
        assert list(agent.config.entries(home)) == list(has[name])
    assert [len(each.mcp.calls) for each in providers.values()] == [3, 1, 2, 1, 1, 1]
