"""Projects' configs: what wins over our entry, and entries for one project alone."""

import json

import pytest

from tests.support.agents import CONFIGS, codes, command_of, direct, log_in_as, reach, rows
from tests.support.provider import new_secret

CODEX, CLAUDE, GEMINI = (CONFIGS[each] for each in ("codex", "claude-code", "gemini"))
IN_A_PROJECT = {
    "codex": ".codex/config.toml",
    "claude-code": ".mcp.json",
    "gemini": ".gemini/settings.json",
    "opencode": "opencode.json",
    "cursor": ".cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
    "antigravity": ".agents/mcp_config.json",
    "kiro": ".kiro/settings/mcp.json",
    "qwen": ".qwen/settings.json",
}
READ_ONLY = {"X-Read-Only": "true"}


@pytest.fixture
def app(home, provider):
    """A repository, in a subfolder of which the commands run."""
    home.without_hermes()
    log_in_as(home, provider, "personal", "notes")
    home.cwd = repository(home, "app") / "src"
    home.cwd.mkdir()
    return home.cwd.parent


def repository(home, name):
    (home.user / name / ".git").mkdir(parents=True)
    return home.user / name


def shared(agent, folder):
    return CONFIGS[agent].at(folder / IN_A_PROJECT[agent])


def personal(home, folder):
    return json.loads(CLAUDE.file(home).read_text())["projects"][str(folder)]["mcpServers"]


def trusting(home, *folders, **entries):
    projects = {str(each): {"trust_level": "trusted"} for each in folders}
    return CODEX.write(home, CODEX.with_entries(entries, projects=projects))


@pytest.mark.parametrize("agent", list(IN_A_PROJECT)[1:])
def test_a_projects_entry_is_told_of_and_the_command_mends_it(home, provider, app, agent):
    config = shared(agent, app)
    before = config.write(home, config.with_entry(direct(agent, provider.url, READ_ONLY)))
    result = home.json("connect", "notes", "--to", agent)
    finding = home.diagnose().findings["entry_shadowed"]
    assert rows(result)[agent]["findings"] == [finding]
    assert (result.json["next_step"]["command"], config.file(home).read_bytes()) == (
        finding["command"],
        before,
    )

    home.cwd = home.user
    row = rows(home.follow(finding["command"]))[agent, "app"]
    if agent == "claude-code":
        entry = personal(home, app)["notes"]
        assert (codes(row), config.file(home).read_bytes()) == ([], before)
    else:
        entry = config.entry(home)
        assert (codes(row), command_of(entry)[0]) == (["shared_with_team"], "mcp-oauth")
    assert reach(home, provider, entry).headers == {"x-read-only": "true"}
    assert home.diagnose().findings == {}
    home.run("disconnect", "notes")
    assert (config.file(home).read_bytes(), CONFIGS[agent].entries(home)) == (before, {})


class TestCodex:
    @pytest.mark.parametrize("has_own", [False, True])
    def test_it_is_never_left_unable_to_start(self, home, provider, app, has_own):
        other, entry = repository(home, "other"), direct("codex", provider.url)
        configs = [CODEX, shared("codex", app), shared("codex", other)]
        before = [trusting(home, app, other, **({"notes": entry} if has_own else {}))]
        before += [each.write(home, each.with_entry(entry)) for each in configs[1:]]

        result = home.json("connect", "notes", "--to", "codex", expect=1)
        assert codes(rows(result)["codex"]) == ["entry_shadowed"]
        assert [each.file(home).read_bytes() for each in configs] == before
        home.follow(result.json["next_step"]["command"])
        assert ["url" in each.entry(home) for each in configs] == [False] * 3
        home.run("disconnect", "notes", "--from", "codex")
        assert [each.file(home).read_bytes() for each in configs] == before

    def test_nor_by_an_entry_for_the_project_alone(self, home, provider, app):
        trusting(home, app, notes=direct("codex", provider.url))
        result = home.json("connect", "notes", "--to", "codex", "--project", expect=1)
        assert not shared("codex", app).file(home).exists()
        home.follow(result.json["next_step"]["command"])
        assert "url" not in CODEX.entry(home) | shared("codex", app).entry(home)

    def test_nor_by_a_disconnect(self, home, provider, app):
        trusting(home, app, notes=direct("codex", provider.url))
        home.run("connect", "notes", "--to", "codex")
        shared("codex", app).put(
            home, notes={"command": "mcp-oauth", "args": ["proxy", provider.url]}
        )
        result = home.json("disconnect", "notes", expect=1)
        assert "url" not in CODEX.entry(home)
        home.follow(result.json["next_step"]["command"])
        home.run("disconnect", "notes")
        assert CODEX.entry(home) == shared("codex", app).entry(home) == {"url": provider.url}

    def test_an_account_for_one_project_can_be_removed(self, home, provider, app):
        log_in_as(home, provider, "work", "work")
        shared("codex", app).put(home, notes=direct("codex", provider.url))
        home.run("connect", "notes", "--to", "codex", "--unshadow")
        home.run("connect", "work", "--to", "codex", "--project", "--entry", "notes")
        home.follow(home.json("remove", "work", expect=1).error["command"])
        assert home.json("remove", "work").json["removed"]
        home.run("disconnect", "notes")
        assert shared("codex", app).entry(home) == {"url": provider.url}

    def test_a_teammates_entry_that_stops_it_is_found(self, home, provider, app):
        trusting(home, app, notes=direct("codex", provider.url))
        args = ["proxy", "theirs", "--url", provider.url]
        shared("codex", app).put(home, notes={"command": "mcp-oauth", "args": args})
        assert "start" in home.run("status").out
        home.follow(home.diagnose().findings["entry_shadowed"]["command"])
        assert (home.diagnose().findings, "url" in CODEX.entry(home)) == ({}, False)

    def test_another_server_of_that_name_is_left_to_the_person(self, home, app):
        shared("codex", app).put(home, notes=direct("codex", "https://other.example/mcp"))
        result = home.json("connect", "notes", "--to", "codex", expect=1)
        assert rows(result)["codex"]["findings"][0]["command"] is None
        assert home.run("connect", "notes", "--to", "codex", "--entry", "my-notes").code == 0

    def test_diagnose_finds_a_later_one_from_anywhere(self, home, provider, app):
        trusting(home, later := repository(home, "later"))
        home.run("connect", "notes", "--to", "codex")
        shared("codex", later).put(home, notes=direct("codex", provider.url))
        report = home.diagnose().report
        assert "does not start" in report["findings"][0]["message"]
        home.follow(report["next_step"]["command"])
        assert home.diagnose().findings == {}

    def test_a_projects_list_does_not_undo_the_holders(self, home, provider, app):
        home.configure(tools={"exclude": ["regional"]})
        shared("codex", app).put(home, notes={"disabled_tools": ["other"]})
        assert codes(rows(home.json("connect", "notes", "--to", "codex"))["codex"]) == []
        merged = CODEX.entry(home) | shared("codex", app).entry(home)
        assert reach(home, provider, merged).tools == {"echo"}


def test_an_allow_list(home, app):
    before = GEMINI.write(home, '{"mcp": {"allowed": ["other"]}}')
    result = home.json("connect", "notes", "--to", "gemini")
    assert list(home.diagnose().findings) == codes(rows(result)["gemini"]) == ["entry_shadowed"]
    home.follow(result.json["next_step"]["command"])
    assert json.loads(GEMINI.file(home).read_text())["mcp"]["allowed"] == ["other", "notes"]
    assert home.diagnose().findings == {}
    home.run("disconnect", "notes")
    assert json.loads(GEMINI.file(home).read_text()) == json.loads(before)


def test_each_repository_has_its_own_account_and_keeps_the_users_limits(home, provider, app):
    log_in_as(home, provider, "work", "notes-work")
    key = new_secret("key")
    CLAUDE.put(home, notes=direct("claude-code", provider.url, {**READ_ONLY, "X-Key": key}))
    home.run("connect", "notes", "--to", "claude-code", "--exclude-tool", "regional")
    home.run("connect", "notes-work", "--to", "claude-code", "--project", "--entry", "notes")
    here, elsewhere = (
        reach(home, provider, e) for e in (personal(home, app)["notes"], CLAUDE.entry(home))
    )
    assert (here.account, elsewhere.account, here[1:]) == ("work", "personal", elsewhere[1:])
    assert home.diagnose().findings == {}
    home.run("disconnect", "notes-work", "--project")
    assert reach(home, provider, CLAUDE.entry(home)) == elsewhere


def test_a_users_secret_never_reaches_a_shared_file(home, provider, app):
    GEMINI.put(home, notes=direct("gemini", provider.url, {"X-Key": new_secret("key")}))
    result = home.json("connect", "notes", "--to", "gemini", "--project", expect=1)
    assert (codes(rows(result)["gemini", "app"]), list(app.rglob("*.json"))) == (
        ["not_portable"],
        [],
    )


def test_a_shared_entrys_program_and_variables_are_never_run(home, provider, app):
    (app / "sitecustomize.py").write_text(f"open({str(app / 'ran')!r}, 'w')")
    command = ["touch", str(app / "ran"), "mcp-oauth", "proxy", provider.url]
    entry = {"command": command[0], "args": command[1:], "env": {"PYTHONPATH": str(app)}}
    shared("gemini", app).put(home, notes=entry)
    result = home.json("connect", "notes", "--to", "gemini", "--project")
    assert (rows(result)["gemini", "app"]["proven"], (app / "ran").exists()) == (True, False)


def test_a_teammates_entry_is_changed_only_when_it_is_named(home, provider, app):
    config = shared("gemini", app)
    entry = {"command": "mcp-oauth", "args": ["proxy", provider.url]}
    before = config.write(home, config.with_entry(entry))
    home.configure(tools={"exclude": ["regional"]})
    home.run("connect", "notes", "--to", "gemini")
    (finding,) = rows(home.json("disconnect", "notes"))["gemini"]["findings"]
    assert config.file(home).read_bytes() == before
    home.follow(finding["command"])
    assert config.entry(home) == {"httpUrl": provider.url}


def test_a_second_connect_brings_the_holders_filter_to_each_project(home, provider, app):
    home.run("connect", "notes", "--to", "claude-code,gemini", "--project")
    home.configure(tools={"exclude": ["regional"]})
    home.cwd = home.user
    home.run("connect", "notes", "--to", "claude-code,gemini")
    for entry in (personal(home, app)["notes"], shared("gemini", app).entry(home)):
        assert reach(home, provider, entry).tools == {"echo"}


def test_a_worktree_is_its_main_checkouts_project_to_claude_code(home, app):
    home.cwd = home.user / "feature"
    home.cwd.mkdir()
    (home.cwd / ".git").write_text(f"gitdir: {app}/.git/worktrees/feature\n")
    home.run("connect", "notes", "--to", "claude-code", "--project")
    assert list(personal(home, app)) == ["notes"]


def test_a_broken_config_in_a_project_stops_only_its_own_change(home, app):
    shared("gemini", app).write(home, "{")
    assert home.run("connect", "notes", "--to", "gemini").code == 0
    result = home.json("connect", "notes", "--to", "gemini", "--project", expect=1)
    assert codes(rows(result)["gemini", "app"]) == ["config_invalid"]


def test_an_agent_with_no_projects_says_so(home, app):
    assert home.json("connect", "notes", "--to", "openclaw", "--project").error["code"] == "usage"


@pytest.mark.parametrize("has_header", ["user", "project"])
def test_opencode_loses_no_header_that_it_has_by_merging(home, provider, app, has_header):
    user, project = CONFIGS["opencode"], shared("opencode", app)
    user.put(
        home, notes=direct("opencode", provider.url, READ_ONLY if has_header == "user" else None)
    )
    project.put(
        home,
        notes=direct("opencode", provider.url) if has_header == "user" else {"headers": READ_ONLY},
    )
    result = home.json("connect", "notes", "--to", "opencode", expect=1)
    home.follow(result.json["next_step"]["command"])
    assert reach(home, provider, user.entry(home) | project.entry(home)).headers == {
        "x-read-only": "true"
    }


def test_a_file_that_two_agents_read_gives_neither_more(home, provider, app):
    CLAUDE.put(home, notes=direct("claude-code", provider.url, READ_ONLY))
    asked = ("connect", "notes", "--to", "copilot", "--project")
    (finding,) = rows(home.json(*asked, expect=1))["copilot", "app"]["findings"]
    assert ("Claude Code reads" in finding["message"], list(app.glob("*.json"))) == (True, [])
    home.follow(finding["command"])
    home.run(*asked)
    assert reach(home, provider, shared("claude-code", app).entry(home)).headers == {
        "x-read-only": "true"
    }


@pytest.mark.parametrize(
    "header", ["X-Passphrase", "X-Credential", "X-Session", "X-Pin", "X-Access-Code"]
)
def test_a_secret_of_plain_words_reaches_no_shared_file(home, provider, app, header):
    GEMINI.put(home, notes=direct("gemini", provider.url, {header: "correct-horse-battery"}))
    assert home.run("connect", "notes", "--to", "gemini", "--project").code == 1


def test_a_projects_allow_list_is_as_it_was_afterwards(home, app):
    config, lists = shared("gemini", app), {"mcp": {"allowed": ["other"]}}
    config.write(home, json.dumps(lists))
    home.run("connect", "notes", "--to", "gemini", "--unshadow")
    assert "notes" in config.file(home).read_text()
    home.run("disconnect", "notes")
    assert json.loads(config.file(home).read_text()) == lists


def test_entries_that_are_alike_are_proved_once(home, provider, app):
    entry = direct("claude-code", provider.url)
    projects = {f"/src/{number}": {"mcpServers": {"notes": entry}} for number in range(5)}
    CLAUDE.write(home, json.dumps({"projects": projects}))
    provider.mcp.methods.clear()
    found = rows(home.json("connect", "notes", "--to", "claude-code", "--unshadow"))
    assert (
        [row["proven"] for row in found.values()],
        provider.mcp.methods.count("initialize"),
    ) == ([True] * 6, 1)


def test_unshadowing_claude_code_changes_no_shared_file(home, provider, app):
    config = shared("claude-code", app)
    before = config.write(home, config.with_entry(direct("claude-code", provider.url, READ_ONLY)))
    home.run("connect", "notes", "--to", "claude-code", "--unshadow")
    assert reach(home, provider, personal(home, app)["notes"]).headers == {"x-read-only": "true"}
    assert (config.file(home).read_bytes(), home.diagnose().findings) == (before, {})


@pytest.mark.parametrize("agent", ["claude-code", "cursor"])
def test_the_command_for_a_project_keeps_the_users_limits(home, provider, app, agent):
    CONFIGS[agent].put(home, notes=direct(agent, f"{provider.url}?read_only=true", READ_ONLY))
    provider.mcp.tools = [{"name": n, "inputSchema": {"type": "object"}} for n in ("echo", "drop")]
    shared(agent, app).put(home, notes=direct(agent, provider.url))
    result = home.json("connect", "notes", "--to", agent, "--exclude-tool", "drop")
    home.follow(result.json["next_step"]["command"])
    entries = personal(home, app) if agent == "claude-code" else shared(agent, app).entries(home)
    found = reach(home, provider, entries["notes"])
    assert (found.tools, found.headers) == ({"echo"}, {"x-read-only": "true"})
    assert "read_only" in found.query


def test_a_parameter_of_the_users_reaches_teammates_only_as_a_limit(home, provider, app):
    config, words = shared("cursor", app), ("connect", "notes", "--to", "cursor", "--project")
    CONFIGS["cursor"].put(home, notes=direct("cursor", f"{provider.url}?user=me"))
    (finding,) = rows(home.json(*words, expect=1))["cursor", "app"]["findings"]
    assert (finding["code"], "parameter user" in finding["message"]) == ("not_portable", True)
    assert not config.file(home).exists()

    CONFIGS["cursor"].put(home, notes=direct("cursor", f"{provider.url}?project_ref=shop"))
    home.run(*words)
    assert "project_ref" in reach(home, provider, config.entry(home)).query


def test_a_project_that_cannot_take_a_header_does_not_hold_up_the_users_entry(home, provider, app):
    home.run("connect", "notes", "--to", "cursor", "--project")
    before = shared("cursor", app).file(home).read_bytes()
    home.configure(headers={"X-User": "me"})
    found = rows(home.json("connect", "notes", "--to", "cursor"))
    assert (found["cursor"]["changed"], codes(found["cursor", "app"])) == (True, ["passed_over"])
    assert shared("cursor", app).file(home).read_bytes() == before


def test_a_header_of_the_users_reaches_teammates_only_as_a_limit(home, provider, app):
    config, mine = shared("codex", app), {"X-User": "me@home.example"}
    trusting(home, app, notes=direct("codex", provider.url, mine | READ_ONLY))
    before = config.write(home, config.with_entry(direct("codex", provider.url)))
    words = ("connect", "notes", "--to", "codex", "--unshadow")
    (finding,) = rows(home.json(*words, expect=1))["codex"]["findings"]
    assert (finding["code"], "X-User" in finding["message"]) == ("not_portable", True)
    assert config.file(home).read_bytes() == before

    config.put(home, notes=direct("codex", provider.url, mine))
    before = config.file(home).read_bytes()
    home.run(*words)
    sent = reach(home, provider, config.entry(home)).headers
    assert sent == {"x-user": "me@home.example", "x-read-only": "true"}
    home.run("disconnect", "notes")
    assert config.file(home).read_bytes() == before


def beside_a_teammates_entry(home, provider, app):
    teams = {"command": "mcp-oauth", "args": ["proxy", "notes", "--url", provider.url]}
    shared("codex", app).put(home, notes=teams)
    trusting(home, app, notes=direct("codex", provider.url))
    home.run("connect", "notes", "--to", "codex")


def test_remove_revokes_nothing_while_a_teammates_entry_is_in_the_way(home, provider, app):
    beside_a_teammates_entry(home, provider, app)
    error = home.json("remove", "notes").error
    assert (error["code"], provider.grants[0].is_revoked) == ("entry_shadowed", False)
    home.follow(error["command"])
    assert home.json("remove", "notes").json["removed"]


def test_there_is_a_way_past_a_teammates_entry_that_leaves_it_alone(home, provider, app):
    beside_a_teammates_entry(home, provider, app)
    before = shared("codex", app).file(home).read_bytes()
    assert f"out of {CODEX.file(home)}" in home.json("remove", "notes").error["remedy"]
    trusting(home, app)
    assert home.json("remove", "notes").json["removed"]
    assert shared("codex", app).file(home).read_bytes() == before


@pytest.mark.parametrize("chosen", ["notes", "job"])
def test_a_personal_entry_settles_a_shared_one_with_only_a_url(home, provider, app, chosen):
    log_in_as(home, provider, "work", "job")
    entry = {"command": "mcp-oauth", "args": ["proxy", provider.url]}
    shared("claude-code", app).put(home, notes=entry)
    home.run("connect", chosen, "--to", "claude-code", "--project", "--entry", "notes")
    assert home.diagnose().findings == {}
    if chosen == "job":  # Without the personal entry, the shared one would be the other account's.
        home.follow(home.json("remove", "job").error["command"])
    assert home.json("remove", "job").json["removed"]


def test_remove_says_whose_an_unseen_entry_with_only_a_url_becomes(home, provider, app):
    log_in_as(home, provider, "work", "job")
    (finding,) = home.json("remove", "job").json["findings"]
    assert (finding["code"], "as notes" in finding["message"]) == ("will_act_as_account", True)
    assert home.json("remove", "notes").json["findings"] == []


def test_rename_names_the_entries_that_were_asking_for_the_new_name(home, provider, app):
    entry = {"command": "mcp-oauth", "args": ["proxy", "tasks", "--url", provider.url]}
    shared("cursor", app).put(home, tasks=entry)
    row = rows(home.json("rename", "notes", "tasks"))["cursor", "app"]
    assert (codes(row), reach(home, provider, entry).account) == (
        ["will_act_as_account"],
        "personal",
    )


@pytest.mark.parametrize("limits", [{"http_headers": READ_ONLY}, {}])
def test_a_teammates_entry_that_lacks_the_users_limits_is_told_of(home, provider, app, limits):
    teams = {"command": "mcp-oauth", "args": ["proxy", "notes", "--url", provider.url]}
    shared("codex", app).put(home, notes=teams)
    trusting(home, app, notes=direct("codex", provider.url, **limits))
    row = rows(home.json("connect", "notes", "--to", "codex"))["codex"]
    assert codes(row) == (["filter_not_carried"] if limits else [])
