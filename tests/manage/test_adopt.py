"""adopt: one message with every link, one paste, and each entry moved where it stands."""

import json
import re

import pytest

from tests.support.agents import CONFIGS, codes, direct, log_in_as, reach
from tests.support.home import BIN, approve, query_of
from tests.support.replies import Reply
from tests.support.terminal import Terminal

CODEX, CLAUDE, GEMINI = (CONFIGS[each] for each in ("codex", "claude-code", "gemini"))


@pytest.fixture(autouse=True)
def _none_of_the_machines_own_agents(home):
    home.env["PATH"] = str(BIN)


def adopt(home, *names, expect):
    return {
        each["name"]: each for each in home.json("adopt", *names, expect=expect).json["servers"]
    }


def approve_all(home, servers, expect=0):
    links = [each["authorize_url"] for each in servers.values() if "authorize_url" in each]
    return home.json("exchange", "-", stdin="\n".join(map(approve, links)), expect=expect)


def states(server):
    return {
        row["agent"]: "moved" if row["changed"] else codes(row)[0] if row["findings"] else "waits"
        for row in server["agents"]
    }


@pytest.mark.parametrize("has_hermes", [False, True])
def test_from_the_first_status_to_the_last_entry(home, provider, make_provider, has_hermes):
    tasks, hermes = make_provider(), home.path
    if not has_hermes:
        home.without_hermes()
    CODEX.put(home, notes=direct("codex", provider.url), local={"command": "true"})
    GEMINI.put(home, Notes=direct("gemini", provider.url, {"X-Read-Only": "true"}))
    personal = {"/src/app": {"mcpServers": {"tasks": direct("claude-code", tasks.url)}}}
    CLAUDE.write(home, json.dumps({"projects": personal}))
    files = {each.file(home): each.file(home).read_bytes() for each in (CODEX, GEMINI, CLAUDE)}
    assert home.run("status").out.endswith("mcp-oauth adopt\n")
    assert "would be connected" in home.run("adopt", "--dry-run").out
    assert provider.requests == []

    first = home.json("adopt", expect=4).json
    servers = {each["name"]: each for each in first["servers"]}
    assert "notes: Codex and Gemini CLI will act" in first["message"]
    assert "tasks: Claude Code (in " in first["message"]
    assert all(each["authorize_url"] in first["message"] for each in servers.values())
    assert {path: path.read_bytes() for path in files} == files
    done = approve_all(home, servers).json["servers"]

    moved = home.follow(done[0]["next_step"]["command"], expect=0).json["servers"]
    assert list(map(states, moved)) == [
        {"codex": "moved", "gemini": "moved"},
        {"claude-code": "moved"},
    ]
    assert reach(home, provider, GEMINI.entry(home, "Notes")).headers == {"x-read-only": "true"}
    assert (list(CODEX.entries(home)), CLAUDE.entries(home)) == (["notes", "local"], {})
    assert (adopt(home, expect=0), list(hermes.glob("*"))) == ({}, [])
    for name in servers:
        home.run("disconnect", name)
    assert {path: path.read_bytes() for path in files} == files


def test_entries_share_a_login_only_where_they_agree(home, provider):
    provider.add_client("my-app", "none")
    CODEX.put(home, notes=direct("codex", provider.url), work=direct("codex", provider.url))
    CLAUDE.put(home, notes=direct("claude-code", provider.url, oauth={"clientId": "my-app"}))
    GEMINI.put(home, notes=direct("gemini", provider.url, oauth={"scopes": ["peek"]}))
    CONFIGS["opencode"].put(home, notes=direct("opencode", f"{provider.url}?read_only=true"))
    servers = adopt(home, expect=4)
    assert list(servers) == ["notes", "work", "notes-2", "notes-3", "notes-4"]
    assert query_of(servers["notes-2"]["authorize_url"])["client_id"] == "my-app"
    assert query_of(servers["notes-3"]["authorize_url"])["scope"] == "peek"
    for name, server in reversed(servers.items()):  # Each run goes on from where the last ended.
        provider.person = {"sub": name}
        approve_all(home, {name: server})
        adopt(home, expect=0 if name == "notes" else 4)
    entries = [
        *CODEX.entries(home).values(),
        *(CONFIGS[a].entry(home) for a in ("claude-code", "gemini", "opencode")),
    ]
    assert [reach(home, provider, each).account for each in entries] == list(servers)


def test_what_it_passes_over(home, provider, make_provider):
    public, home.cwd = make_provider(), home.user / "app"
    public.mcp.open_methods = ("*",)
    public.faults |= {
        path: Reply(404)
        for path in (
            "/.well-known/oauth-protected-resource/mcp",
            "/.well-known/oauth-authorization-server",
        )
    }
    CODEX.put(home, notes=direct("codex", provider.url), docs=direct("codex", public.url))
    GEMINI.put(home, notes=direct("gemini", provider.url, {"Authorization": provider.add_key()}))
    CONFIGS["openclaw"].put(home, notes=direct("openclaw", provider.url))
    CONFIGS["kiro"].put(home, notes=direct("kiro", provider.url, disabled=True))
    shared = CLAUDE.at(home.cwd / ".mcp.json")
    shared.put(home, notes=direct("claude-code", provider.url))
    first = home.json("adopt", expect=4).json
    assert "Codex will act" in first["message"]
    approve_all(home, {each["name"]: each for each in first["servers"]})
    servers = adopt(home, expect=0)
    left = dict.fromkeys(("claude-code", "gemini", "openclaw", "kiro"), "passed_over")
    assert (states(servers["notes"]), codes(servers["docs"])) == (
        {"codex": "moved", **left},
        ["passed_over"],
    )
    assert ("url" in shared.entry(home), "url" in CODEX.entry(home, "docs")) == (True, True)
    for row in servers["notes"]["agents"][1:]:
        assert home.follow(row["findings"][0]["command"]).json["agents"][0]["proven"]


def test_nobody_is_asked_for_an_entry_that_cannot_move(home, provider):
    CLAUDE.put(home, notes=direct("claude-code", provider.url, headersHelper="vault"))
    server = adopt(home, expect=1)["notes"]
    assert (states(server), provider.requests) == ({"claude-code": "config_not_edited"}, [])


def test_codex_is_left_able_to_start(home, provider):
    home.cwd = home.user / "app"
    for config in (CODEX, CODEX.at(home.cwd / ".codex/config.toml")):
        config.put(home, notes=direct("codex", provider.url))
    approve_all(home, adopt(home, expect=4))
    step = home.json("adopt", expect=0).json["next_step"]
    assert "url" in CODEX.entry(home)
    assert [row["proven"] for row in home.follow(step["command"]).json["agents"]] == [True, True]


@pytest.mark.parametrize("made_by", ["login", "adopt, for others"])
def test_another_login_is_used_only_if_it_is_named(home, provider, made_by):
    if made_by == "login":
        log_in_as(home, provider, "mine", "notes")
    else:
        provider.person = {"sub": "mine"}
        GEMINI.put(home, notes=direct("gemini", provider.url))
        approve_all(home, adopt(home, expect=4))
        adopt(home, expect=0)
    CODEX.put(home, notes=direct("codex", provider.url))
    result = home.json("adopt", expect=4).json
    assert (result["message"], "url" in CODEX.entry(home)) == (None, True)
    home.follow(result["next_step"]["command"], expect=0)
    assert reach(home, provider, CODEX.entry(home)).account == "mine"


def test_an_entry_that_comes_after_the_link_does_not_get_its_account(home, provider):
    CODEX.put(home, notes=direct("codex", provider.url))
    servers = adopt(home, expect=4)
    GEMINI.put(home, notes=direct("gemini", provider.url))
    approve_all(home, servers)
    server = adopt(home, expect=4)["notes"]
    assert (codes(server), states(server)) == (
        ["not_adopted"],
        {"codex": "moved", "gemini": "waits"},
    )
    assert "httpUrl" in GEMINI.entry(home)


def test_a_login_that_has_died_moves_nothing(home, provider):
    CODEX.put(home, notes=direct("codex", provider.url))
    approve_all(home, adopt(home, expect=4))
    provider.revoke_grants()
    assert "authorize_url" in adopt(home, expect=4)["notes"]
    assert "url" in CODEX.entry(home)


def test_portable_entries_on_a_new_machine_get_their_links(home, provider):
    entry = {
        "type": "stdio",
        "command": "mcp-oauth",
        "args": ["proxy", "notes", "--url", provider.url],
    }
    before = CLAUDE.write(home, CLAUDE.with_entry(entry, "tracker"))
    approve_all(home, adopt(home, expect=4))
    assert (adopt(home, expect=0), CLAUDE.file(home).read_bytes()) == ({}, before)
    assert reach(home, provider, entry)


@pytest.mark.parametrize(("answer", "account"), [("y", "mine"), ("n", "new")])
def test_on_a_terminal_it_is_one_run(home, provider, answer, account):
    log_in_as(home, provider, "mine", "notes")
    provider.person = {"sub": "new"}
    CODEX.put(home, notes=direct("codex", provider.url), tasks=direct("codex", provider.url))
    terminal = Terminal(home, "adopt")
    terminal.expect("May Codex use it")
    terminal.type(f"{answer}\n")
    terminal.expect("press\\s+Enter")
    terminal.type(" ".join(map(approve, re.findall(r"http\S+/authorize\S+", terminal.text))) + "\n")
    assert terminal.wait() == 0, terminal.text
    assert "Logged in to tasks" in terminal.text
    assert "mcp-oauth adopt" not in terminal.text
    assert [reach(home, provider, e).account for e in CODEX.entries(home).values()] == [
        account,
        "new",
    ]


def test_a_name_picks_one_and_a_wrong_one_is_said_to_be(home, provider):
    CODEX.put(home, notes=direct("codex", provider.url), tasks=direct("codex", provider.url))
    assert list(adopt(home, "Tasks", expect=4)) == ["tasks"]
    assert home.json("adopt", "mail").error["code"] == "unknown_server"


@pytest.mark.parametrize("has_login", [False, True])
def test_an_entry_with_only_a_url_keeps_to_its_own_login(home, provider, has_login):
    by_url = {
        name: {"command": "mcp-oauth", "args": ["proxy", provider.url + query]}
        for name, query in (("all", ""), ("ro", "?read_only=true"))
    }
    CLAUDE.put(home, **by_url)
    CODEX.put(home, work=direct("codex", provider.url))
    if has_login:
        log_in_as(home, provider, "mine", "notes")
    for name, server in adopt(home, expect=4).items():
        provider.person = {"sub": "work" if name == "work" else "mine"}
        approve_all(home, {name: server})
    adopt(home, expect=0)
    entries = (*CLAUDE.entries(home).values(), CODEX.entry(home, "work"))
    assert [reach(home, provider, each).account for each in entries] == ["mine", "mine", "work"]


def test_the_advice_for_an_entry_with_a_key_can_be_followed(home, provider):
    GEMINI.put(home, notes=direct("gemini", f"{provider.url}?api_key={provider.add_key()}"))
    (finding,) = adopt(home, expect=0)["notes"]["agents"][0]["findings"]
    link = home.follow(finding["remedy"].split("`")[1], expect=4).json["authorize_url"]
    home.run("exchange", approve(link))
    assert home.follow(finding["command"]).json["agents"][0]["proven"]


def test_its_logins_are_looked_after_beside_hermes_own(home, provider):
    CODEX.put(home, notes=direct("codex", provider.url))
    approve_all(home, adopt(home, expect=4))
    provider.revoke_grants()
    for command in (["diagnose", "--all"], ["keepalive"], ["status"]):
        assert home.json(*command).ruling[0] == "REFRESH_DEAD"
    assert home.profile("bot").json("status", env={"HOME": home.env["HOME"]}).json["servers"] == []


def test_a_provider_with_only_the_device_flow(home, provider):
    device = {"device_authorization_endpoint": f"{provider.origin}/device"}
    provider.metadata |= {**device, "authorization_endpoint": None, "grant_types_supported": None}
    CODEX.put(home, notes=direct("codex", provider.url))
    first = home.json("adopt", expect=4).json
    assert "WDJB-MJHT" in first["message"]
    home.follow(first["next_step"]["command"])
    assert (states(adopt(home, expect=0)["notes"]), home.config.exists()) == (
        {"codex": "moved"},
        False,
    )


def test_a_provider_that_needs_an_app(home, provider):
    provider.metadata["registration_endpoint"] = None
    CODEX.put(home, notes=direct("codex", provider.url))
    (finding,) = adopt(home, expect=4)["notes"]["findings"]
    link = home.follow(finding["command"], stdin=provider.add_client("CLIENT_ID"), expect=4)
    report = home.json("exchange", approve(link.json["authorize_url"])).report
    assert "Hermes" not in report["next_step"]["message"]
    home.follow(finding["remedy"].split("`")[-2], expect=0)
    assert reach(home, provider, CODEX.entry(home))


def test_a_config_that_does_not_parse_is_named(home):
    GEMINI.write(home, '{"mcpServers": {"a": {} "b": {}}}')
    (finding,) = home.json("adopt", expect=1).json["findings"]
    assert str(GEMINI.file(home)) in finding["message"]


def test_ctrl_d_at_a_question_changes_nothing(home, provider):
    home.login(provider)
    CODEX.put(home, notes=direct("codex", provider.url))
    terminal = Terminal(home, "adopt")
    terminal.expect("May Codex use it")
    terminal.type("\x04")
    assert (terminal.wait(), "url" in CODEX.entry(home)) == (1, True)


def test_a_dry_run_gives_no_command_for_a_login_that_is_not_there(home, provider):
    (app := home.user / "app").mkdir()
    personal = {str(app): {"mcpServers": {"notes": direct("claude-code", provider.url)}}}
    entry = direct("claude-code", f"{provider.url}?read_only=true")
    CLAUDE.write(home, CLAUDE.with_entries({"notes": entry}, projects=personal))
    shown = home.run("adopt", "--dry-run").out
    assert (shown.count("would be connected"), "mcp-oauth connect" in shown) == (2, False)
