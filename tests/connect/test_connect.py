"""connect, disconnect and --print-config, on each agent's config."""

import json
import os
import re
import stat
from functools import partial

import pytest

from tests.support import injected, tls
from tests.support.agents import CONFIGS, codes, command_of, started
from tests.support.home import COMMAND
from tests.support.provider import new_secret
from tests.support.replies import Reply
from tests.support.terminal import Terminal

pytestmark = pytest.mark.usefixtures("logged_in")
every_agent = pytest.mark.parametrize("agent", CONFIGS)


def connect(home, *agents, expect=0, name="notes", **options):
    flags = [word for agent in agents for word in ("--to", agent)]
    return by_agent(home.json("connect", name, *flags, expect=expect, **options))


def by_agent(result):
    return {each["agent"]: each for each in result.json["agents"]}


def sample(home, provider, agent, key=None):
    config = CONFIGS[agent]
    text = config.sample.replace("URL", provider.url).replace("KEY", key or new_secret("key"))
    return config, config.write(home, text)


def headers_sent(home, provider, entry, **variables):
    with started(home, entry, **variables) as client:
        client.connect()
        assert "result" in client.call()
    return next(
        r for r in reversed(provider.requests) if r.json.get("method") == "tools/call"
    ).headers


@every_agent
def test_an_entry_keeps_its_settings_and_comes_back_byte_for_byte(home, provider, agent):
    config, before = sample(home, provider, agent, key := new_secret("key"))
    old, holders = config.entry(home), home.config.read_bytes()

    assert connect(home, agent)[agent]["proven"]
    new, connected = config.entry(home), config.file(home).read_bytes()
    assert [new[each] for each in config.kept] == [old[each] for each in config.kept]
    assert (key.encode() in connected, command_of(new)[-2:]) == (
        False,
        ["--request-timeout", "900"],
    )
    assert set(re.findall(rb"(?m)^ *(?:#|//).*\n", before)) <= set(connected.splitlines(True))
    assert headers_sent(home, provider, new)["X-Api-Key"] == key
    assert (
        stat.S_IMODE((home.path / "mcp-tokens/mcp-oauth/notes.agents.json").stat().st_mode) == 0o600
    )

    assert [each["changed"] for each in connect(home, agent).values()] == [False]
    assert config.file(home).read_bytes() == connected
    home.run("disconnect", "notes")
    assert (config.file(home).read_bytes(), home.config.read_bytes()) == (before, holders)
    assert not (home.path / "mcp-tokens/mcp-oauth/notes.agents.json").exists()


@every_agent
def test_disconnect_keeps_what_the_user_changed_meanwhile(home, provider, agent):
    config, _ = sample(home, provider, agent)
    old = config.entry(home)
    connect(home, agent)
    text = config.file(home).read_text()
    config.write(home, text.replace("--request-timeout", "--timeout").replace("delete_", "erase_"))
    home.run("disconnect", "notes", "--from", agent)
    assert str(sorted(config.entry(home).items())).replace("erase_", "delete_").replace(
        "'2026-01-01'", "datetime.date(2026, 1, 1)"
    ) == str(sorted(old.items()))
    assert ("erase_" in config.file(home).read_text()) == ("delete_" in text)


@every_agent
@pytest.mark.parametrize("form", ["\ufeff{}", "crlf"])
def test_a_file_from_windows_stays_one(home, provider, agent, form):
    config, plain = sample(home, provider, agent)
    text = plain.decode().replace("\n", "\r\n") if form == "crlf" else form.format(plain.decode())
    before = config.write(home, text)
    connect(home, agent)
    after = config.file(home).read_bytes()
    assert (after[:3] == b"\xef\xbb\xbf") == (form != "crlf")
    assert after.count(b"\r\n") == after.count(b"\n") * (form == "crlf")
    home.run("disconnect", "notes")
    assert config.file(home).read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        '[mcp_servers]\nnotes = { url = "URL", enabled_tools = ["echo"] }\n',
        'mcp_servers.notes.url = "URL"\nmodel = "a"',
        'mcp_servers = { other = { command = "true" } }\n',
        '[mcp_servers.a]\ncommand = "a"\n\n[tui]\nx = 1\n\n[mcp_servers."notes"]\nurl = "URL"',
        '[mcp_servers.a]\ncommand = "a"\n\n[tui]\nx = 1\n\n[mcp_servers.b]\ncommand = "b"\n',
        '[mcp_servers.notes]\nurl = "URL"\n[mcp_servers.notes.tools.a]\nenabled = true\n',
        '[mcp_servers.notes]\nurl = "URL"\n[tui]\n[mcp_servers.notes.http_headers]\nA = "b"\n',
        '[mcp_servers.notes]\nurl = "URL"\n[tui]\n[mcp_servers.a]\n[mcp_servers.notes.tools]\n',
    ],
)
def test_each_way_to_write_toml(home, provider, text):
    config = CONFIGS["codex"]
    before = config.write(home, text.replace("URL", provider.url))
    assert connect(home, "codex")["codex"]["proven"]
    assert "url" not in config.entry(home)
    home.run("disconnect", "notes")
    assert config.file(home).read_bytes() == before


def test_an_empty_key_goes_and_a_time_out_may_be_text(home, provider):
    config = CONFIGS["hermes:work"]
    config.write(home, config.with_entry({"url": provider.url, "auth": None, "timeout": "900"}))
    connect(home, "hermes:work")
    assert ("auth" in config.entry(home), config.entry(home)["args"][-1]) == (False, "900")


@every_agent
def test_a_dry_run_shows_the_change_and_no_secret(home, provider, agent):
    config, before = sample(home, provider, agent)
    records = sorted(home.path.glob("mcp-*/**/*"))
    shown = home.run("connect", "notes", "--to", agent, "--dry-run").out
    assert ("headers: [hidden]" in shown, '"proxy", "notes"' in shown) == (True, True)
    assert ("+ mcp_optional_startup_grace_ms" in shown) == (agent == "codex")
    assert (config.file(home).read_bytes(), sorted(home.path.glob("mcp-*/**/*"))) == (
        before,
        records,
    )
    connect(home, agent)
    assert "headers: [hidden]" in home.run("disconnect", "notes", "--dry-run").out
    assert "command" in config.entry(home)


@every_agent
def test_the_printed_entry_keeps_the_settings_too(home, provider, agent):
    config, _ = sample(home, provider, agent, key := new_secret("key"))
    printed = home.run("proxy", "notes", "--print-config", agent, expect=0)
    old, new = config.entry(home), config.parse(printed.out)["notes"]
    assert [new[each] for each in config.kept] == [old[each] for each in config.kept]
    assert str(config.file(home)) in printed.err
    assert headers_sent(home, provider, new)["X-Api-Key"] == key


def test_so_does_the_holders_and_a_hook(home, provider):
    key, tools = new_secret("key"), {"exclude": ["delete_customer"]}
    home.configure(tools=tools, headers={"X-Api-Key": key})
    home.config.write_text(home.run("proxy", "notes", "--print-config", "hermes").out)
    assert home.servers["notes"]["tools"] == tools
    assert headers_sent(home, provider, home.servers["notes"])["X-Api-Key"] == key
    config, _ = sample(home, provider, "codex")
    hook = config.parse(home.run("headers", "notes", "--print-config", "codex").out)["notes"]
    assert hook["disabled_tools"] == ["delete_customer"]
    assert "delete_customer" in home.run("proxy", "notes", "--print-config", "json").out


def test_one_agents_headers_are_not_anothers(home, provider):
    home.configure(headers={"X-Team": "core", "X-Readonly": "false"})
    entry = {"type": "http", "url": provider.url, "headers": {"x-readonly": "true"}}
    CONFIGS["claude-code"].write(home, CONFIGS["claude-code"].with_entry(entry))
    connect(home, "claude-code", "codex")
    sent = [
        headers_sent(home, provider, CONFIGS[each].entry(home)) for each in ("claude-code", "codex")
    ]
    assert [(each["X-Team"], each.get_all("X-Readonly")) for each in sent] == [
        ("core", ["true"]),
        ("core", ["false"]),
    ]


@pytest.mark.parametrize(
    ("agent", "written"),
    [
        ("claude-code", "${KEY:-no}"),
        ("gemini", "$KEY"),
        ("opencode", "{env:KEY}"),
        ("hermes", "${KEY}"),
    ],
)
def test_a_headers_variable_is_remembered_and_the_live_one_wins(home, provider, agent, written):
    home.env["KEY"], later = new_secret("key"), new_secret("key")
    entry = {"url": provider.url, "headers": {"X-Api-Key": written}}
    if config := CONFIGS.get(agent):
        config.write(home, config.with_entry(entry))
    else:
        home.configure(**entry)
    connect(home, agent)
    new = config.entry(home) if config else home.servers["notes"]
    assert home.env["KEY"] not in str(new)
    assert headers_sent(home, provider, new)["X-Api-Key"] == home.env["KEY"]
    assert headers_sent(home, provider, new, KEY=later)["X-Api-Key"] == later
    connect(home, agent, env={"KEY": later})
    assert headers_sent(home, provider, new)["X-Api-Key"] == later


def test_an_agents_own_key_gives_way_to_the_login(home, provider):
    config, key = CONFIGS["gemini"], provider.add_key()
    config.write(home, config.with_entry({"url": provider.url, "headers": {"Authorization": key}}))
    assert codes(connect(home, "gemini")["gemini"]) == ["key_set_aside"]
    assert (
        home.read()["access_token"]
        in headers_sent(home, provider, config.entry(home))["Authorization"]
    )


class TestANewEntry:
    @pytest.mark.parametrize("agent", list(CONFIGS)[:-1])
    def test_it_makes_the_file_and_takes_it_away(self, home, agent):
        connect(home, agent)
        assert command_of(CONFIGS[agent].entry(home))[1:3] == ["proxy", "notes"]
        home.run("disconnect", "notes")
        assert not CONFIGS[agent].file(home).exists()

    @pytest.mark.parametrize(
        ("tools", "agent", "expected"),
        [
            ({"exclude": ["drop"]}, "codex", {"disabled_tools": ["drop"]}),
            ({"include": "echo", "exclude": ["echo"]}, "codex", {"enabled_tools": ["echo"]}),
            ({"exclude": ["drop"]}, "gemini", {"excludeTools": ["drop"]}),
            ({"exclude": ["drop_*"]}, "openclaw", {"toolFilter": {"exclude": ["drop_*"]}}),
            ({"include": ["echo"]}, "copilot", {"tools": ["echo"]}),
            ({"exclude": ["drop"]}, "hermes:work", {"tools": {"exclude": ["drop"]}}),
        ],
    )
    def test_it_takes_the_holders_filter(self, home, tools, agent, expected):
        home.profile("work")
        home.configure(tools=tools)
        assert {*codes(connect(home, agent)[agent])} <= {"no_sender_check"}
        assert CONFIGS[agent].entry(home).items() >= expected.items()

    @pytest.mark.parametrize(
        ("tools", "agent"),
        [
            ({"exclude": ["regional"]}, "copilot"),
            ({"exclude": ["reg*"]}, "codex"),
            ({"exclude": ["regional"]}, "opencode"),
            ({"include": ["echo"], "exclude": ["echo"]}, "claude-code"),
        ],
    )
    def test_the_proxy_keeps_a_filter_that_the_agent_cannot(self, home, provider, tools, agent):
        home.configure(tools=tools)
        assert codes(connect(home, agent)[agent]) == []
        assert connect(home, agent)[agent]["changed"] is False
        with started(home, CONFIGS[agent].entry(home)) as client:
            client.connect()
            assert client.tool_names() == ["echo"]
            assert ("error" in client.call("regional"), provider.mcp.calls) == (True, [])
            assert "result" in client.call()
            provider.revoke_grants()
            client.call()
            assert client.tool_names() == ["mcp_oauth_login", "echo"]

    def test_a_printed_entry_has_it_too_and_a_header_hook_says_that_it_cannot(self, home):
        home.configure(tools={"exclude": ["regional"]})
        assert "--exclude-tool" in home.run("proxy", "notes", "--print-config", "json").out
        for client in ("json", "claude-code"):
            assert "every tool" in home.run("headers", "notes", "--print-config", client).err

    def test_two_logins_leave_in_any_order(self, home, make_provider):
        home.login(make_provider(), name="tasks")
        texts = {"codex": 'model = "a"\n', "gemini": '{\n  "mcpServers": {\n    "x": {}\n  }\n}\n'}
        before = {agent: CONFIGS[agent].write(home, text) for agent, text in texts.items()}
        for name in ("notes", "tasks"):
            connect(home, *texts, name=name)
        home.run("disconnect", "notes")
        assert "mcp_optional_startup_grace_ms = 0" in CONFIGS["codex"].file(home).read_text()
        home.run("disconnect", "tasks")
        after = {agent: CONFIGS[agent].file(home).read_bytes().rstrip() for agent in texts}
        assert after == {agent: data.rstrip() for agent, data in before.items()}

    def test_it_has_what_the_user_gave_the_last_one(self, home):
        config = CONFIGS["gemini"]
        connect(home, "gemini")
        config.write(home, config.with_entry({**config.entry(home), "excludeTools": ["drop"]}))
        home.run("disconnect", "notes")
        connect(home, "gemini")
        assert config.entry(home)["excludeTools"] == ["drop"]

    def test_it_starts_the_symlink_that_an_installer_keeps(self, home):
        shim = home.user / ".local/bin/mcp-oauth"
        shim.parent.mkdir(parents=True)
        shim.symlink_to(COMMAND)
        connect(home, "codex")
        assert CONFIGS["codex"].entry(home)["command"] == str(shim)


class TestRefusals:
    @pytest.mark.parametrize(
        ("agent", "content", "code", "cause"),
        [
            ("codex", "a = 1\n[mcp_servers.notes\n", "config_invalid", "line 2"),
            ("claude-code", "{\n// no\n}", "config_invalid", "line 2"),
            ("gemini", '{"a": 1,\n}', "config_invalid", "line"),
            ("openclaw", "{a: 1,\nb}", "config_invalid", "line 2"),
            ("opencode", '{"mcp": []}', "config_invalid", "mcp is not a mapping"),
            ("hermes:work", "a: [\n", "config_invalid", "line 2"),
            ("openclaw", "{mcp: {$include: 'more.json'}}", "config_not_edited", "$include"),
            ("gemini", {"url": "https://other.example/SECRET"}, "name_taken", "other.example"),
            ("gemini", {"command": "notes-server"}, "name_taken", "stdio"),
            (
                "claude-code",
                {"url": "URL", "headersHelper": "vault"},
                "config_not_edited",
                "program",
            ),
            ("claude-code", {"url": "URL", "headers": {"A": "${NOPE}"}}, "variable_unset", "NOPE"),
            (
                "openclaw",
                {"url": "URL", "oauth": {"identity": "per-requester"}},
                "config_not_edited",
                "each sender",
            ),
            (
                "gemini",
                {"command": "mcp-remote", "args": ["URL", "--resource", "x"]},
                "config_not_edited",
                "--resource",
            ),
        ],
    )
    def test_one_costs_no_other_agent_its_entry(self, home, provider, agent, content, code, cause):
        config = CONFIGS[agent]
        text = content if isinstance(content, str) else config.with_entry(content)
        before = config.write(
            home, text.replace("URL", provider.url).replace("SECRET", new_secret("key"))
        )
        changes = connect(home, agent, "copilot", expect=1)
        (finding,) = changes[agent]["findings"]
        assert (finding["code"], cause in finding["message"]) == (code, True)
        assert (config.file(home).read_bytes(), changes["copilot"]["proven"]) == (before, True)

    def test_an_entry_that_fails_its_proof_is_not_written(self, home, provider):
        connect(home, "copilot")  # The proxy now knows the tools, which must not count as proof.
        config, before = sample(home, provider, "codex", key := new_secret("key"))
        provider.faults["/mcp"] = Reply(503)
        assert codes(connect(home, "codex", expect=1)["codex"]) == ["server_error"]
        assert (config.file(home).read_bytes(), key in str(home.secrets_on_disk())) == (
            before,
            False,
        )

    def test_but_one_whose_login_is_dead_is(self, home, provider):
        provider.revoke_grants()
        change = connect(home, "codex", expect=4)["codex"]
        assert (change["changed"], change["proven"], codes(change)) == (
            True,
            False,
            ["login_needed"],
        )

    @pytest.mark.usefixtures("root")
    def test_a_users_record_never_reaches_roots_config(self, home):
        for path in (home.path, *home.path.rglob("*")):
            os.chown(path, 10000, 10000)
        assert codes(connect(home, "codex", expect=1)["codex"]) == ["config_not_edited"]

    @pytest.mark.usefixtures("root")
    def test_nor_does_root_run_a_users_entry(self, home):
        (home.path / "sitecustomize.py").write_text(f"open({str(home.path / 'ran')!r}, 'w')")
        home.configure(env={"PYTHONPATH": str(home.path)})
        for path in (home.path, *home.path.rglob("*")):
            os.chown(path, 10000, 10000)
        # The test's folder is closed to that user, so as them the entry cannot work.
        assert not connect(home, "hermes", expect=1)["hermes"]["changed"]
        assert {path.stat().st_uid for path in home.path.rglob("*")} == {10000}

    def test_without_the_holders_config_nothing_is_connected(self, home):
        home.config.write_text("mcp_servers: [")
        assert home.json("connect", "notes", "--to", "codex").error["code"] == "config_invalid"

    def test_a_failure_costs_no_agent_its_variables(self, home, make_provider):
        pem = tls.certificate(home.user)
        provider, network = make_provider(tls=tls.server_context(pem)), {"SSL_CERT_FILE": pem}
        home.plant(provider, "inside")
        connect(home, "codex", name="inside", env=network)
        connect(home, "gemini", name="inside", expect=1)
        home.run("proxy", "inside", "--print-config", "gemini")
        assert headers_sent(home, provider, CONFIGS["codex"].entry(home, "inside"))

    def test_the_proxy_of_another_server_that_is_logged_out(self, home, make_provider):
        work = home.profile("work")
        work.env["HOME"] = home.env["HOME"]
        work.login(make_provider())
        connect(work, "codex")
        work.run("logout", "notes")
        assert codes(connect(home, "codex", expect=1)["codex"]) == ["name_taken"]

    def test_an_entry_in_opencodes_other_file(self, home, provider):
        config, _ = sample(home, provider, "opencode")
        config.file(home).with_suffix(".jsonc").write_text('{"mcp": {}}')
        assert codes(connect(home, "opencode", expect=1)["opencode"]) == ["config_not_edited"]

    def test_an_agent_that_we_do_not_know(self, home):
        assert "codex" in home.json("connect", "notes", "--to", "kodex").error["remedy"]


class TestTheHolder:
    def test_a_second_agent_moves_it_to_the_proxy(self, home):
        assert list(connect(home, "codex")) == ["codex", "hermes"]
        assert home.servers["notes"].keys() == {"command", "args", "timeout", "connect_timeout"}
        report = home.diagnose().report
        assert (report["agents"], report["findings"]) == (["hermes", "codex"], [])

    def test_it_stays_if_no_second_agent_is_connected(self, home):
        CONFIGS["codex"].write(home, "[")
        assert list(connect(home, "codex", expect=1)) == ["codex"]

    def test_a_login_that_hermes_made_keeps_its_url(self, home, make_provider):
        home.plant(provider := make_provider(), "old", expires_at=1)
        connect(home, "codex", name="old")
        assert home.diagnose(name="old").report["url"] == provider.url

    def test_going_back_alone_is_warned_of(self, home):
        connect(home, "codex")
        changes = by_agent(home.json("disconnect", "notes", "--from", "hermes"))
        assert codes(changes["hermes"]) == ["hermes_refresh_risk"]
        home.follow(home.diagnose().report["next_step"]["command"])
        assert home.diagnose().findings == {}

    def test_one_that_hermes_would_refresh_wrongly_is_proxied_from_the_start(
        self, home, make_provider
    ):
        provider = make_provider(token_status=201)
        assert home.login(provider, name="odd").findings == {}
        assert "url" not in home.servers["odd"]
        home.run("logout", "odd")
        with started(home, home.servers["odd"]) as client:
            client.connect()
            assert client.call()["error"]["data"]["authorize_url"].startswith(provider.origin)

    def test_one_that_was_proxied_before_stays_at_a_disconnect(self, home):
        home.configure(url=None, auth=None, command=COMMAND, args=["proxy", "notes"])
        before = home.config.read_bytes()
        connect(home, "codex")
        assert list(by_agent(home.json("disconnect", "notes"))) == ["codex"]
        assert home.config.read_bytes() == before

    def test_printing_its_entry_changes_nothing_that_comes_back(self, home):
        home.configure(headers={"X-Api-Key": new_secret("key")})
        connect(home, "hermes")
        home.run("proxy", "notes", "--print-config", "hermes")
        home.configure(headers={"X-Api-Key": "later"})
        home.run("disconnect", "notes")
        assert home.servers["notes"]["headers"] == {"X-Api-Key": "later"}

    def test_one_that_is_switched_off_is_kept_alive_for_the_others(self, home):
        connect(home, "codex")
        home.configure(enabled=False)
        home.expire(after=60)
        assert home.run("keepalive").out == ""
        assert home.json("status").report["verdict"] == "REFRESH_FIXED"

    def test_a_clone_that_takes_over_can_take_the_agents_along(self, home, provider):
        connect(home, "codex")
        clone = home.clone()
        clone.env["PATH"] = home.env["PATH"]
        retired, *_ = clone.diagnose("--write", "--take-over").report["findings"]
        assert clone.diagnose().report["agents"] == ["hermes:clone", "codex"]
        clone.follow(retired["command"])
        assert clone.diagnose().report["agents"] == ["hermes:clone", "hermes", "codex"]
        assert headers_sent(home, provider, CONFIGS["codex"].entry(home))

    def test_a_managed_one_is_left_and_said_to_be(self, home):
        (home.path / ".managed").touch()
        changes = connect(home, "codex", expect=1)
        assert (changes["codex"]["changed"], codes(changes["hermes"])) == (
            True,
            ["config_not_edited"],
        )


class TestChoosing:
    @pytest.fixture(autouse=True)
    def _agents(self, home):
        home.profile("bot")
        CONFIGS["codex"].write(home, "")
        (home.user / "bin/gemini").touch(0o755)

    def test_all_is_those_found_less_the_other_profiles(self, home):
        result = home.json("connect", "notes", "--to", "all")
        assert (list(by_agent(result)), result.json["left_out"]) == (
            ["codex", "gemini", "hermes"],
            ["hermes:bot"],
        )
        assert "Codex session" in result.json["next_step"]["message"]

    def test_with_none_named_it_lists_them(self, home):
        changes = by_agent(home.json("connect", "notes"))
        assert {name: each["changed"] for name, each in changes.items()} == dict.fromkeys(
            ("hermes", "codex", "gemini"), False
        )
        assert CONFIGS["codex"].file(home).read_text() == ""

    def test_on_a_terminal_it_asks(self, home):
        terminal = Terminal(home, "connect", "notes")
        for title, answer in (("Hermes", "n"), ("Codex", ""), ("Gemini CLI", "n")):
            terminal.expect(f"Connect {title}")
            terminal.type(f"{answer}\n")
        assert terminal.wait() == 0
        assert home.json("status").report["agents"] == ["hermes", "codex"]


class TestAfterwards:
    def test_a_program_that_is_gone(self, home):
        connect(home, "codex")
        config = CONFIGS["codex"]
        config.write(home, config.file(home).read_text().replace(COMMAND, "/gone/mcp-oauth"))
        assert "/gone/mcp-oauth" in home.run("status").out
        home.follow(home.diagnose().report["next_step"]["command"])
        assert config.entry(home)["command"] == COMMAND

    def test_a_home_that_was_moved(self, home, provider):
        config, before = sample(home, provider, "gemini")
        connect(home, "gemini")
        home.path = home.path.rename(home.user / "moved")
        home.env["HERMES_HOME"] = str(home.path)
        found = home.diagnose().report["findings"]
        assert [(each["code"], each["severity"]) for each in found] == [
            ("entry_broken", "error"),
            ("entry_broken", "warning"),
        ]
        for finding in found:
            home.follow(finding["command"])
        assert home.diagnose().findings == {}
        home.run("disconnect", "notes")
        assert config.entry(home) == config.parse(before.decode())["notes"]

    @pytest.mark.parametrize("agent", ["codex", "hermes:work"])
    def test_a_login_that_is_gone(self, home, agent):
        work = home.profile("work")
        connect(home, agent)
        home.config.write_text("")
        for path in [*home.path.glob("mcp-*/**/*.*")]:
            path.unlink()
        for caller in (home, work) if agent == "hermes:work" else (home,):
            for command in (["status"], ["diagnose", "--all"], ["diagnose", "notes"]):
                assert caller.json(*command).ruling == ("SETUP_BROKEN", "login_gone")
        assert by_agent(home.json("disconnect", "notes"))[agent]["changed"]
        assert home.json("status").json["servers"] == []

    def test_a_profile_is_judged_by_the_login_that_it_uses(self, home, provider):
        work = home.profile("work")
        work.login(provider)
        (unused,) = connect(home, "hermes:work")["hermes:work"]["findings"]
        provider.grants[0].is_revoked = True
        assert work.diagnose().ruling == ("REFRESH_DEAD", "grant_refused")
        assert "--from hermes:work" in work.json("disconnect", "notes").error["command"]
        assert work.follow(unused["command"]).json["revoked"]
        for command in (["logout", "notes"], ["login", "notes", provider.url]):
            assert work.json(*command).error["code"] == "login_elsewhere"

    def test_logout_says_who_is_cut_off(self, home):
        connect(home, "codex")
        result = home.json("logout", "notes").json
        assert (result["agents"], "Hermes and Codex" in result["next_step"]["message"]) == (
            ["hermes", "codex"],
            True,
        )

    def test_an_entry_that_one_folder_overrides(self, home, provider):
        local = {"mcpServers": {"notes": {"type": "http", "url": provider.url}}}
        CONFIGS["claude-code"].write(home, json.dumps({"projects": {"/src/app": local}}))
        assert codes(connect(home, "claude-code")["claude-code"]) == ["entry_shadowed"]


@pytest.mark.parametrize("by", ["connect", "login"])
def test_a_private_ca_is_remembered(home, make_provider, tmp_path, by):
    home.env["SSL_CERT_FILE"] = pem = tls.certificate(tmp_path)
    provider = make_provider(tls=tls.server_context(pem), token_status=200 + (by == "login"))
    home.login(provider, name="inside")
    if by == "connect":
        connect(home, "hermes", name="inside")
    assert pem not in home.config.read_text()
    assert headers_sent(home, provider, home.servers["inside"])
    with started(home, home.servers["inside"], REQUESTS_CA_BUNDLE="/missing.pem") as client:
        client.connect()
        assert client.call()["error"]["data"]["reason"] == "tls_config"


def test_a_kill_at_any_step_loses_no_entry(home, provider, tmp_path):
    config, before = sample(home, provider, "gemini")
    holders = home.config.read_bytes()
    for step in range(1, 100):
        cut = partial(injected.cut_power_at_step, step, tmp_path / f"steps{step}")
        code = home.run("connect", "notes", "--to", "gemini", prepare=[cut]).code
        home.run("disconnect", "notes")
        assert (config.file(home).read_bytes(), home.config.read_bytes()) == (before, holders)
        if code == 0:
            break
    assert 10 < step < 99
