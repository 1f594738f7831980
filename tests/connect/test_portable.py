"""Entries with no path, in configs that several machines share."""

import pytest

from tests.support.agents import CONFIGS, codes, command_of, direct, reach, rows
from tests.support.home import Home
from tests.support.provider import new_secret

CODEX, CLAUDE = CONFIGS["codex"], CONFIGS["claude-code"]


@pytest.fixture
def laptop(tmp_path):
    """Another machine, with other paths."""
    other = Home(tmp_path / "Users/other/hermes", prepare=[])
    other.without_hermes()
    return other


def connect(home, agent, *options, expect=0):
    return rows(home.json("connect", "notes", "--to", agent, *options, expect=expect))[agent]


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("agent", ["codex", "claude-code"])
def test_every_limit_travels_and_neither_machine_changes_the_file(home, laptop, provider, agent):
    config = CONFIGS[agent]
    home.configure(headers={"X-Team": "docs"}, tools={"exclude": ["regional"]})
    config.put(home, notes=direct(agent, provider.url, {"X-Read-Only": "true"}))
    assert connect(home, agent, "--portable")["proven"]
    shared = config.write(laptop, config.file(home).read_text())
    assert (str(home.user).encode() in shared, command_of(config.entry(home))[0]) == (
        False,
        "mcp-oauth",
    )

    laptop.login(provider)
    for machine in (home, laptop):
        assert connect(machine, agent)["changed"] is False
        found = reach(machine, provider, config.entry(machine))
        assert (found.headers, found.tools) == ({"x-team": "docs", "x-read-only": "true"}, {"echo"})


@pytest.mark.parametrize("program", [["mcp-oauth"], ["uvx", "mcp-oauth"]])
def test_one_that_was_written_by_hand_stays_as_portable(home, provider, set_up_login, program):
    set_up_login(home, provider)
    command = [*program, "proxy", provider.url, "--header", "X-Team: ${TEAM:-docs}"]
    CLAUDE.put(home, tracker={"command": command[0], "args": command[1:]})
    home.configure(tools={"exclude": ["regional"]})
    assert connect(home, "claude-code")["entry"] == "tracker"
    assert command_of(CLAUDE.entry(home, "tracker")) == [*command, "--exclude-tool", "regional"]


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("place", ["header", "query", "holder's header", "holder's query"])
def test_one_with_a_secret_cannot_be(home, provider, place):
    key = new_secret("key")
    url, headers = provider.url, {"X-Id": key} if "header" in place else None
    url += f"?id={key}" if "query" in place else ""
    if "holder" in place:
        home.configure(url=url, headers=headers)
    else:
        CODEX.put(home, notes=direct("codex", url, headers))
    assert codes(connect(home, "codex", "--portable", expect=1)) == ["not_portable"]
    assert "command" not in CODEX.entries(home).get("notes", {})


def test_nor_can_one_for_a_login_that_it_would_not_find(home, provider):
    work = home.profile("work")
    work.env["HOME"] = home.env["HOME"]
    work.login(provider)
    assert codes(connect(work, "codex", "--portable", expect=1)) == ["not_portable"]


def test_the_logins_scope_and_app_travel_too(home, provider):
    provider.add_client("my-app", "none")
    home.login(provider, "--scope", "peek", "--client-id", "my-app")
    connect(home, "claude-code", "--portable")
    assert CLAUDE.entry(home)["args"][4:] == ["--scope", "peek", "--client-id", "my-app"]
    home.login(provider, "--add-scope", "write")
    home.follow(home.diagnose().findings["entry_broken"]["command"])
    assert "peek write" in CLAUDE.entry(home)["args"]


def test_a_program_that_is_not_on_the_path_is_told_of(home, provider):
    home.login(provider)
    home.env["PATH"] = "/nowhere"
    assert codes(connect(home, "codex", "--portable")) == ["entry_broken"]


@pytest.mark.usefixtures("logged_in")
def test_what_other_machines_would_meet_is_said(home, laptop):
    (home.user / "dotfiles").mkdir()
    CODEX.file(home).parent.symlink_to(home.user / "dotfiles")
    assert "--portable" in connect(home, "codex")["findings"][0]["remedy"]
    elsewhere = [word.replace(str(home.user), "/gone") for word in CODEX.entry(home)["args"]]
    assert "another machine" in " ".join(laptop.run(*elsewhere, expect=1).err.split())
    connect(home, "codex", "--portable")
    assert codes(rows(home.json("rename", "notes", "mine"))["codex"]) == ["shared_with_team"]
