"""Two accounts at one server: which entry `connect` changes, and whom it passes over."""

import json

import pytest

from tests.support.agents import CONFIGS, codes, command_of, direct, log_in_as, reach, rows
from tests.support.terminal import Terminal

CODEX, CLAUDE, GEMINI = (CONFIGS[each] for each in ("codex", "claude-code", "gemini"))


@pytest.fixture(autouse=True)
def _two_accounts(home, provider):
    home.without_hermes()
    log_in_as(home, provider, "personal", "linear")
    log_in_as(home, provider, "work", "linear-work")


def connect(home, name, *options, expect=0):
    return rows(home.json("connect", name, *options, expect=expect))


def accounts(home, provider, config):
    entries = config.entries(home).items()
    return {
        name: reach(home, provider, e).account if "command" in e else "own" for name, e in entries
    }


@pytest.mark.parametrize("order", [1, -1])
def test_each_entry_gets_the_login_of_its_name(home, provider, order):
    CODEX.put(home, **{name: direct("codex", provider.url) for name in ("linear-work", "Linear")})
    for name, entry in [("linear", "Linear"), ("linear-work", "linear-work")][::order]:
        assert connect(home, name, "--to", "codex")["codex"]["entry"] == entry
    assert accounts(home, provider, CODEX) == {"linear-work": "work", "Linear": "personal"}


@pytest.mark.parametrize("how", ["url", "query", "mcp-remote"])
def test_another_name_is_not_guessed_at(home, provider, how):
    entry = {
        "url": direct("gemini", provider.url),
        "query": direct("gemini", f"{provider.url}?read_only=true"),
        "mcp-remote": {"command": "npx", "args": ["-y", "mcp-remote@latest", provider.url]},
    }[how]
    before = GEMINI.write(home, GEMINI.with_entry(entry, "tracker"))
    (finding,) = connect(home, "linear", "--to", "gemini", expect=1)["gemini"]["findings"]
    assert (finding["code"], finding["needs_person"]) == ("entry_ambiguous", True)
    assert GEMINI.file(home).read_bytes() == before

    assert rows(home.follow(finding["command"]))["gemini"]["entry"] == "tracker"
    assert accounts(home, provider, GEMINI) == {"tracker": "personal"}
    assert connect(home, "linear", "--to", "gemini")["gemini"]["changed"] is False
    home.run("disconnect", "linear")
    assert GEMINI.file(home).read_bytes() == before


def test_a_new_entry_can_stand_beside_the_other(home, provider):
    GEMINI.put(home, tracker=direct("gemini", f"{provider.url}?read_only=true"))
    row = connect(home, "linear", "--to", "gemini", "--entry", "linear")["gemini"]
    assert codes(row) == ["filter_not_carried"]
    assert accounts(home, provider, GEMINI) == {"tracker": "own", "linear": "personal"}


def test_one_that_is_already_another_login_is_no_rival(home, provider):
    connect(home, "linear-work", "--to", "codex")
    assert "linear in " in home.run("connect", "linear", "--to", "codex").out
    assert accounts(home, provider, CODEX) == {"linear-work": "work", "linear": "personal"}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("tracker", {"tracker": "personal"}), ("linear", {"tracker": "own", "linear": "personal"})],
)
def test_a_terminal_asks(home, provider, typed, expected):
    CODEX.put(home, tracker=direct("codex", provider.url))
    terminal = Terminal(home, "connect", "linear", "--to", "codex")
    terminal.expect("has this server as tracker")
    terminal.type(f"{typed}\n")
    assert (terminal.wait(), accounts(home, provider, CODEX)) == (0, expected)


def test_only_naming_an_entry_switches_its_account(home, provider):
    entry = direct("codex", provider.url, {"X-Key": "hidden", "X-Read-Only": "true"})
    before = CODEX.write(home, CODEX.with_entry(entry, "linear"))
    connect(home, "linear-work", "--to", "codex", "--entry", "linear")
    assert codes(connect(home, "linear", "--to", "codex", expect=1)["codex"]) == ["name_taken"]
    assert accounts(home, provider, CODEX) == {"linear": "work"}

    connect(home, "linear", "--to", "codex", "--entry", "linear")
    found = reach(home, provider, CODEX.entry(home, "linear"))
    assert (found.account, found.headers) == (
        "personal",
        {"x-key": "hidden", "x-read-only": "true"},
    )
    assert home.json("disconnect", "linear-work").json["agents"] == []
    home.run("disconnect", "linear")
    assert CODEX.file(home).read_bytes() == before


def test_all_passes_over_a_key_another_name_and_a_bot(home, provider):
    key = {"Authorization": f"Bearer {provider.add_key()}"}
    CODEX.put(home, linear=direct("codex", provider.url, bearer_token_env_var="KEY"))
    CLAUDE.put(home, linear=direct("claude-code", provider.url, key))
    GEMINI.put(home, tracker=direct("gemini", provider.url))
    CONFIGS["openclaw"].put(home)
    CONFIGS["opencode"].put(home)
    connect(home, "linear-work", "--to", "copilot")
    before = {
        each: each.file(home).read_bytes() for each in CONFIGS.values() if each.file(home).exists()
    }

    found = connect(home, "linear", "--to", "all")
    assert {name: codes(row) for name, row in found.items() if row["passed_over"]} == {
        "codex": ["passed_over"],
        "claude-code": ["passed_over"],
        "gemini": ["entry_ambiguous"],
        "openclaw": ["passed_over"],
        "copilot": ["passed_over"],
    }
    changed = [each for each, data in before.items() if each.file(home).read_bytes() != data]
    assert changed == [CONFIGS["opencode"]]
    for name in ("codex", "claude-code", "openclaw", "copilot"):
        assert rows(home.follow(found[name]["findings"][0]["command"]))[name]["proven"]
    again = connect(home, "linear", "--to", "all")
    assert [name for name, row in again.items() if row["passed_over"]] == ["gemini"]


def test_two_config_folders_of_claude_code_are_two_agents(home, provider):
    places = {name: {"CLAUDE_CONFIG_DIR": str(home.user / name)} for name in ("job", "hobby")}
    configs, before = {name: CLAUDE.at(home.user / name / ".claude.json") for name in places}, {}
    for name, config in configs.items():
        entry = direct("claude-code", provider.url, {"X-Key": name})
        before[name] = config.write(home, config.with_entry(entry, "linear"))
        home.run("connect", "linear", "--to", "claude-code", env=places[name])
    for name, config in configs.items():
        assert reach(home, provider, config.entry(home, "linear")).headers == {"x-key": name}

    home.run("disconnect", "linear", "--from", "claude-code", env=places["job"])
    assert configs["job"].file(home).read_bytes() == before["job"]
    assert reach(home, provider, configs["hobby"].entry(home, "linear")).headers == {
        "x-key": "hobby"
    }
    home.run("disconnect", "linear")
    assert configs["hobby"].file(home).read_bytes() == before["hobby"]


def test_an_entry_with_only_a_url_is_mended_once_there_are_two(home, provider):
    CLAUDE.put(home, tracker={"command": "mcp-oauth", "args": ["proxy", provider.url]})
    finding = home.diagnose(name="linear-work").findings["entry_ambiguous"]
    home.follow(finding["command"])
    command = command_of(CLAUDE.entry(home, "tracker"))
    assert command == ["mcp-oauth", "proxy", "linear-work", "--url", provider.url]
    assert home.diagnose(name="linear").findings == {}


def test_a_rename_takes_each_entry_along(home, provider):
    (app := home.user / "app").mkdir()
    connect(home, "linear-work", "--to", "codex", "--portable")
    connect(home, "linear-work", "--to", "claude-code,gemini", "--project", "--folder", app)
    home.run("rename", "linear-work", "job")
    personal = json.loads(CLAUDE.file(home).read_text())["projects"][str(app)]["mcpServers"]
    shared = GEMINI.at(app / ".gemini/settings.json").entries(home)
    for entries in (CODEX.entries(home), personal, shared):
        assert command_of(entries["linear-work"])[2] == "job"
        assert reach(home, provider, entries["linear-work"]).account == "work"
    home.run("remove", "job")
    assert (CODEX.entries(home), list(app.rglob("*.json"))) == ({}, [])


def test_remove_hands_no_entry_with_only_a_url_to_the_other_account(home, provider):
    CLAUDE.put(home, tracker={"command": "mcp-oauth", "args": ["proxy", provider.url]})
    error = home.json("remove", "linear").error
    assert (error["code"], provider.grants[0].is_revoked) == ("entry_ambiguous", False)
    home.follow(error["command"])
    assert home.json("remove", "linear").json["removed"]
    assert accounts(home, provider, CLAUDE) == {"tracker": "work"}


def test_a_header_hook_for_another_login_is_that_accounts(home, provider):
    hook = f"mcp-oauth headers linear-work --home {home.path}"
    CLAUDE.put(home, linear=direct("claude-code", provider.url, headersHelper=hook))
    row = connect(home, "linear", "--to", "all")["claude-code"]
    (refusal,) = connect(home, "linear", "--to", "claude-code", expect=1)["claude-code"]["findings"]
    assert (row["passed_over"], f"linear-work in {home.path}" in refusal["message"]) == (True, True)
    home.follow(row["findings"][0]["command"])
    assert accounts(home, provider, CLAUDE) == {"linear": "personal"}


@pytest.mark.parametrize(
    ("agent", "keys"),
    [
        ("gemini", {"authProviderType": "service_account_impersonation"}),
        ("antigravity", {"authProviderType": "google_credentials"}),
        ("copilot", {"oidc": True}),
    ],
)
def test_a_credential_that_is_no_header_is_a_key_too(home, provider, agent, keys):
    CONFIGS[agent].put(home, linear=direct(agent, provider.url, **keys))
    assert connect(home, "linear", "--to", "all")[agent]["passed_over"]
    assert codes(connect(home, "linear", "--to", agent)[agent]) == ["key_set_aside"]


@pytest.mark.parametrize(
    ("name", "code"), [("tracker", "entry_ambiguous"), ("linear", "passed_over")]
)
def test_a_projects_other_name_or_key_counts_too(home, provider, name, code):
    entry = direct("claude-code", provider.url, {"Authorization": provider.add_key()})
    (app := home.user / "app").mkdir()
    before = CLAUDE.write(home, json.dumps({"projects": {str(app): {"mcpServers": {name: entry}}}}))
    (finding,) = connect(home, "linear", "--to", "all")["claude-code"]["findings"]
    assert (finding["code"], CLAUDE.file(home).read_bytes()) == (code, before)
    assert home.follow(finding["command"]).json["agents"][0]["entry"] == name


def test_a_proxy_on_another_machine_is_not_ours(home):
    CODEX.put(home, linear={"command": "ssh", "args": ["workbox", "mcp-oauth", "proxy", "linear"]})
    assert codes(connect(home, "linear", "--to", "codex", expect=1)["codex"]) == ["name_taken"]
    home.run("remove", "linear")
    assert CODEX.entry(home, "linear")["command"] == "ssh"
