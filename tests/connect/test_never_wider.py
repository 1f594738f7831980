"""An entry ends with its own limits and the holder's, or else nothing changes."""

import json
from itertools import count

import pytest

from tests.support.agents import CONFIGS, codes, command_of, direct, reach, rows, started
from tests.support.home import COMMAND
from tests.support.provider import new_secret

pytestmark = pytest.mark.usefixtures("logged_in")
CODEX, CLAUDE, GEMINI = (CONFIGS[each] for each in ("codex", "claude-code", "gemini"))
TOOLS = {"echo", "delete_customer", "delete_user", "list_users"}
ONE_OF_EACH_KIND = ["codex", "claude-code", "openclaw", "copilot", "kiro", "hermes:work"]


@pytest.fixture(autouse=True)
def _tools(home, provider):
    provider.mcp.tools = [
        {"name": name, "inputSchema": {"type": "object"}} for name in sorted(TOOLS)
    ]
    home.profile("work")


def connect(home, agent, *options, expect=0):
    return rows(home.json("connect", "notes", "--to", agent, *options, expect=expect))[agent]


def add_by_hand(home, config, *options):
    entry = config.entry(home)
    config.put(home, notes={**entry, "args": [*entry["args"], *options]})


def test_the_entry_says_what_it_means(home, provider):
    key, url = new_secret("key"), f"{provider.url}?read_only=true"
    CLAUDE.put(home, notes=direct("claude-code", url, {"X-Toolsets": "issues"}))
    CODEX.put(
        home, notes=direct("codex", f"{url}&token={key}", {"X-Toolsets": "issues", "X-Id": key})
    )
    home.run("connect", "notes", "--to", "claude-code,codex")
    start = ["proxy", "notes", "--url", url, "--home", str(home.path)]
    assert CLAUDE.entry(home)["args"] == [*start, "--header", "X-Toolsets: issues"]
    assert CODEX.entry(home)["args"] == [*start, "--for", "codex", "--header", "X-Toolsets: issues"]
    found = reach(home, provider, CODEX.entry(home))
    assert (found.headers["x-id"], found.query) == (key, {"read_only": "true", "token": key})

    for record in home.path.rglob("notes.agents.json"):
        record.unlink()
    assert reach(home, provider, CLAUDE.entry(home)).headers == {"x-toolsets": "issues"}
    assert reach(home, provider, CODEX.entry(home)) is None


@pytest.mark.parametrize("agent", ONE_OF_EACH_KIND)
def test_both_filters_hold_and_the_holders_next_one_too(home, provider, agent):
    config = CONFIGS[agent]
    config.write(home, config.sample.replace("URL", provider.url).replace('["echo"]', '["*"]'))
    home.configure(tools={"exclude": ["delete_[u]*"]})
    connect(home, agent, "--exclude-tool", "delete_customer")
    assert reach(home, provider, config.entry(home)).tools == {"echo", "list_users"}
    home.configure(tools={"exclude": ["list_users"]})
    connect(home, agent)
    assert reach(home, provider, config.entry(home)).tools == {"echo"}
    assert connect(home, agent)["changed"] is False


@pytest.mark.parametrize("agent", ONE_OF_EACH_KIND)
def test_two_include_lists_leave_what_is_in_both(home, provider, agent):
    home.configure(tools={"include": ["echo", "*_users"]})
    connect(home, agent, "--include-tool", "list_users", "--include-tool", "delete_user")
    assert reach(home, provider, CONFIGS[agent].entry(home)).tools == {"list_users"}


@pytest.mark.parametrize("agent", ["codex", "openclaw", "hermes:work"])
def test_an_empty_include_list_and_no_prompts_or_resources(home, agent):
    home.configure(tools={"include": [], "prompts": False, "resources": False})
    connect(home, agent)
    entry = CONFIGS[agent].entry(home)
    with started(home, entry) as client:
        client.connect()
        assert (client.tool_names(), "error" in client.call()) == ([], True)
        for kind, verb in (("prompts", "get"), ("resources", "read")):
            is_native = agent == "hermes:work" and entry["tools"][kind] is False
            assert is_native or "switched" in client.request(f"{kind}/{verb}")["error"]["message"]


def test_a_pattern_that_openclaw_cannot_read_is_the_proxys(home, provider):
    config, tools = CONFIGS["openclaw"], {"exclude": ["delete_[cu]*"]}
    config.put(home, notes=direct("openclaw", provider.url, toolFilter=tools))
    connect(home, "openclaw")
    assert reach(home, provider, config.entry(home)).tools == {"echo", "list_users"}


@pytest.mark.parametrize(
    ("agent", "holders", "query", "more", "named"),
    [
        ("codex", {}, "", {"scopes": ["peek"]}, '"peek"'),
        ("opencode", {}, "", {"oauth": {"scope": "peek"}}, '"peek"'),
        ("gemini", {"X-Readonly": "true"}, "", {"headers": {"x-readonly": "false"}}, "x-readonly"),
        ("gemini", {}, "?project=other", {}, "project"),
    ],
)
def test_a_limit_that_cannot_be_kept_stops_it(home, provider, agent, holders, query, more, named):
    home.configure(url=f"{provider.url}?project=one", headers=holders or None)
    config = CONFIGS[agent]
    before = config.write(home, config.with_entry(direct(agent, provider.url + query, **more)))
    (finding,) = connect(home, agent, expect=1)["findings"]
    assert (finding["code"], named in finding["message"]) == ("limit_not_kept", True)
    assert config.file(home).read_bytes() == before


def test_a_scope_that_fits_holds_against_a_wider_login_later(home, provider):
    CODEX.put(home, notes=direct("codex", provider.url, scopes=["read"]))
    connect(home, "codex")
    assert reach(home, provider, CODEX.entry(home))
    home.login(provider, "--add-scope", "write")
    assert reach(home, provider, CODEX.entry(home)) is None
    result = home.diagnose()
    finding = result.findings["entry_broken"]
    assert result.json["servers"][0]["next_step"]["message"] == finding["remedy"]
    assert '"read"' in finding["message"]
    assert (finding["command"], str(CODEX.file(home)) in finding["remedy"]) == (None, True)
    entry = CODEX.entry(home)
    CODEX.put(home, notes={**entry, "args": entry["args"][: entry["args"].index("--scope")]})
    assert reach(home, provider, CODEX.entry(home))


def test_a_query_that_the_holder_changes_is_followed_at_the_next_connect(home, provider):
    home.configure(url=f"{provider.url}?project=one")
    CLAUDE.put(home, notes=direct("claude-code", f"{provider.url}?read_only=true"))
    connect(home, "claude-code")
    home.config.write_text(home.config.read_text().replace("=one", "=two"))
    assert reach(home, provider, CLAUDE.entry(home)) is None
    home.follow(home.diagnose().findings["entry_broken"]["command"])
    assert reach(home, provider, CLAUDE.entry(home)).query == {
        "project": "two",
        "read_only": "true",
    }


class TestWhatWasAddedByHand:
    BY_HAND = ("--header", "X-Read-Only: true", "--exclude-tool", "delete_user")

    def test_it_stays_in_the_entry_that_comes_back(self, home, provider):
        home.configure(tools={"exclude": ["list_users"]})
        CODEX.put(home, notes=direct("codex", provider.url, disabled_tools=["delete_customer"]))
        connect(home, "codex")
        add_by_hand(home, CODEX, *self.BY_HAND)
        connect(home, "codex")
        home.run("disconnect", "notes")
        assert CODEX.entry(home) == direct(
            "codex",
            provider.url,
            {"X-Read-Only": "true"},
            disabled_tools=["delete_customer", "delete_user"],
        )

    def test_it_outlasts_an_entry_that_was_ours_alone(self, home, provider):
        connect(home, "claude-code")
        add_by_hand(home, CLAUDE, *self.BY_HAND)
        home.run("disconnect", "notes")
        assert CLAUDE.entries(home) == {}
        home.run("logout", "notes")
        home.login(provider)
        connect(home, "claude-code")
        found = reach(home, provider, CLAUDE.entry(home))
        assert (found.headers, found.tools) == ({"x-read-only": "true"}, TOOLS - {"delete_user"})

    def test_it_stops_a_disconnect_that_would_lose_it(self, home, provider):
        CLAUDE.put(home, notes=direct("claude-code", provider.url))
        connect(home, "claude-code")
        add_by_hand(home, CLAUDE, *self.BY_HAND)
        before = CLAUDE.file(home).read_bytes()
        (finding,) = rows(home.json("disconnect", "notes", expect=1))["claude-code"]["findings"]
        assert (finding["code"], "delete_user" in finding["message"]) == ("limit_not_kept", True)
        assert CLAUDE.file(home).read_bytes() == before
        assert home.json("remove", "notes").json["removed"]
        assert CLAUDE.entries(home) == {}

    def test_a_variable_for_the_proxy_does_not_stop_codex_afterwards(self, home, provider):
        CODEX.put(home, notes=direct("codex", provider.url))
        connect(home, "codex")
        CODEX.put(home, notes={**CODEX.entry(home), "env": {"HTTPS_PROXY": "x"}})
        home.run("disconnect", "notes")
        assert CODEX.entry(home) == {"url": provider.url}


class TestWithNothingToPutBack:
    def test_it_becomes_a_direct_entry_with_the_same_limits(self, home, provider):
        home.configure(headers={"X-Team": "docs"})
        options = ["--header", "X-Read-Only: true", "--exclude-tool", "echo", "--scope", "read"]
        url = f"{provider.url}?read_only=true"
        GEMINI.put(
            home, notes={"command": "mcp-oauth", "args": ["proxy", url, *options], "trust": True}
        )
        home.run("disconnect", "notes")
        assert GEMINI.entry(home) == {
            **direct("gemini", url, {"X-Team": "docs", "X-Read-Only": "true"}),
            "excludeTools": ["echo"],
            "oauth": {"scopes": ["read"]},
            "trust": True,
        }

    def test_one_whose_record_is_on_another_machine_stays(self, home):
        args = ["proxy", "notes", "--home", str(home.path), "--for", "gemini"]
        before = GEMINI.write(home, GEMINI.with_entry({"command": COMMAND, "args": args}))
        assert codes(rows(home.json("disconnect", "notes", expect=1))["gemini"]) == [
            "limit_not_kept"
        ]
        assert GEMINI.file(home).read_bytes() == before


@pytest.mark.parametrize(
    ("agent", "seconds"), [("gemini", "600"), ("qwen", "600"), ("codex", None)]
)
def test_no_time_out_gets_shorter(home, agent, seconds):
    connect(home, agent)
    options = command_of(CONFIGS[agent].entry(home))
    assert (options[-1] if "--request-timeout" in options else None) == seconds


def test_a_profile_is_as_wary_as_the_holder_and_others_are_warned(home):
    home.configure(trust="untrusted")
    assert codes(connect(home, "codex")) == ["filter_not_carried"]
    assert codes(connect(home, "hermes:work")) == []
    assert CONFIGS["hermes:work"].entry(home)["trust"] == "untrusted"


@pytest.mark.parametrize("value", ["KEY", "${ID}"])
def test_the_holder_keeps_a_query_that_its_entry_cannot_show(home, provider, value):
    (home.path / ".env").write_text(f"ID={(key := new_secret('key'))}\n")
    home.configure(url=f"{provider.url}?id={value.replace('KEY', key)}")
    connect(home, "codex")
    for entry in (home.servers["notes"], CODEX.entry(home)):
        assert (key in str(entry), reach(home, provider, entry).query) == (False, {"id": key})


def test_an_entry_of_version_0_5_works_and_comes_to_say_what_it_means(home, provider):
    """Its header was in our record alone, which is as 0.5 wrote it."""
    original = direct("claude-code", provider.url, {"X-Read-Only": "true"})
    args = ["proxy", "notes", "--home", str(home.path), "--for", "claude-code"]
    CLAUDE.put(home, notes=(old := {"type": "stdio", "command": COMMAND, "args": args}))
    kept = {
        "file": str(CLAUDE.file(home)),
        "settings": {"headers": original["headers"]},
        "replaced": {"command": None, "args": None, **original},
    }
    record = {"format": 1, "environ": {}, "agents": {"claude-code": kept}, "set_aside": {}}
    (home.path / "mcp-oauth/notes.agents.json").write_text(json.dumps(record))
    assert reach(home, provider, old).headers == {"x-read-only": "true"}
    connect(home, "claude-code")
    assert CLAUDE.entry(home)["args"][-2:] == ["--header", "X-Read-Only: true"]
    assert "--for" not in CLAUDE.entry(home)["args"]
    assert reach(home, provider, old) == reach(home, provider, CLAUDE.entry(home))
    home.run("disconnect", "notes")
    assert CLAUDE.entry(home) == original


@pytest.mark.parametrize("second", ["write", "w8f3k2j9x"])
def test_a_parameter_that_is_repeated_keeps_each_value(home, provider, second):
    CODEX.put(home, notes=direct("codex", f"{provider.url}?exclude={second}&exclude=delete"))
    connect(home, "codex")
    assert reach(home, provider, CODEX.entry(home))
    assert provider.requests[-1].target.endswith(f"?exclude={second}&exclude=delete")


@pytest.mark.parametrize("holders", ["delete_*", "delete_user"])
def test_an_exclusion_by_hand_outlasts_the_holders_that_covered_it(home, provider, holders):
    home.configure(tools={"exclude": [holders]})
    GEMINI.put(home, notes=direct("gemini", provider.url))
    connect(home, "gemini")
    add_by_hand(home, GEMINI, "--exclude-tool", "delete_user")
    home.run("disconnect", "notes")
    assert GEMINI.entry(home) == direct("gemini", provider.url, excludeTools=["delete_user"])


def test_a_secret_that_was_put_in_the_command_by_hand_is_never_shown(home, provider):
    args = ["proxy", f"{provider.url}?token={new_secret('key')}"]
    args += ["--header", f"X-Id: {new_secret('key')}", f"--header=X-Other:{new_secret('key')}"]
    GEMINI.put(home, notes={"command": "mcp-oauth", "args": args})
    assert "[hidden]" in home.run("connect", "notes", "--to", "gemini", "--dry-run").out
    assert "[hidden]" in home.run("proxy", "notes", "--print-config", "gemini").out
    assert "[hidden]" in home.json("disconnect", "notes").out


def test_a_second_connect_that_is_killed_is_finished_by_the_next(home, provider):
    home.configure(url=f"{provider.url}?project=one")
    connect(home, "claude-code")
    home.config.write_text(home.config.read_text().replace("=one", "=two"))
    saved = {**home.snapshot(), CLAUDE.file(home): CLAUDE.file(home).read_bytes()}
    for step in count(1):
        for path, data in saved.items():
            path.write_bytes(data)
        if not home.killed_at(step, "connect", "notes", "--to", "claude-code"):
            break
        assert connect(home, "claude-code")["proven"]
    assert step > 3


@pytest.mark.parametrize("agent", ["codex", "claude-code"])
def test_remove_loses_no_limit_of_an_entry_that_we_did_not_write(home, provider, agent):
    config, args = (
        CONFIGS[agent],
        ["proxy", "notes", "--url", provider.url, "--exclude-tool", "echo"],
    )
    config.put(home, notes={"command": "mcp-oauth", "args": args})
    assert home.json("remove", "notes").json["removed"]
    home.login(provider)
    connect(home, agent)
    assert reach(home, provider, config.entry(home)).tools == TOOLS - {"echo"}


def test_remove_claims_no_entry_back_that_has_stayed_ours(home, provider):
    CLAUDE.put(home, notes=direct("claude-code", provider.url))
    connect(home, "claude-code", "--portable", "--exclude-tool", "delete_user")
    result = home.json("remove", "notes")
    assert (rows(result)["claude-code"]["passed_over"], result.json["findings"]) == (True, [])
