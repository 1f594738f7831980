"""setup, on a machine where Hermes' own command cannot be found."""

import os
import re

import pytest
import yaml

from tests.support import injected, systemctl
from tests.support.agents import CONFIGS
from tests.support.home import COMMAND


@pytest.fixture(autouse=True)
def _with_no_scheduler(home):
    home.env["PATH"] = "/usr/bin:/bin"
    home.env.pop("DBUS_SESSION_BUS_ADDRESS", None)


def parts(result, kind):
    return [each for each in result.json["parts"] if each["part"] == kind]


def findings(result, kind):
    return {f["code"]: f for each in parts(result, kind) for f in each["findings"]}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class TestTheSkill:
    def test_it_goes_where_each_agent_reads_it_and_works_without_the_path(self, home):
        for name in ("codex", "gemini", "claude-code"):
            CONFIGS[name].write(home, "" if name == "codex" else "{}")
        places = [each["place"] for each in parts(home.json("setup"), "skill")]
        folders = [home.path, home.user / ".agents", home.user / ".claude"]
        assert places == [str(folder / "skills/mcp-oauth") for folder in folders]
        home.run("skill", "install")  # It keeps the pin.
        text = (folders[0] / "skills/mcp-oauth/SKILL.md").read_text()
        first = re.search(r"```sh\n(.*)", text)[1]
        assert all(each["skill"] for each in home.run("-c", first, program=["sh"]).json["agents"])

    def test_a_profile_leaves_the_other_agents_alone(self, home):
        CONFIGS["codex"].write(home, "")
        home.profile("work")
        assert [
            each["profile"] for each in parts(home.json("setup", "--profile", "work"), "skill")
        ] == ["work"]

    @pytest.mark.parametrize("more", [(), ("--undo",)])
    def test_an_edit_is_kept_and_the_rest_goes_on(self, home, more):
        home.run("setup")
        (skill := home.path / "skills/mcp-oauth/SKILL.md").write_text("mine")
        result = home.json("setup", *more, expect=1)
        assert (list(findings(result, "skill")), skill.read_text()) == (["skill_edited"], "mine")
        assert (home.path / "plugins/mcp-oauth").exists() == (not more)


class TestThePlugin:
    @pytest.mark.parametrize(
        "text",
        [
            "# Mine\nmodel: x  # Too\n",
            "\ufeffmodel: x\r\nplugins:\r\n  entries: {}\r\nlast: 1\r\n",
            "plugins:\n  enabled:\n  - other\n# Mine\nlast: 1\n",
        ],
    )
    def test_it_is_switched_on_and_the_config_comes_back(self, home, text):
        home.config.write_bytes(text.encode())
        home.run("setup")
        assert yaml.safe_load(home.config.read_bytes())["plugins"]["enabled"][-1] == "mcp-oauth"
        assert home.json("env").json["plugin"] == {
            "installed": True,
            "enabled": True,
            "loaded": False,
            "off": [],
        }
        home.run("setup", "--undo")
        assert home.config.read_bytes() == text.encode()

    def test_it_is_taken_off_the_list_of_disabled_ones(self, home):
        home.config.write_text("plugins: {enabled: null, disabled: [other, mcp-oauth]}")
        home.run("setup")
        assert yaml.safe_load(home.config.read_text())["plugins"] == {
            "enabled": ["mcp-oauth"],
            "disabled": ["other"],
        }

    @pytest.mark.parametrize(
        ("text", "code"),
        [
            ("a: [", "config_invalid"),
            ("plugins: 3", "config_not_edited"),
            ("plugins: {enabled: other}", "config_not_edited"),
        ],
    )
    def test_a_config_that_cannot_be_edited_is_left(self, home, text, code):
        home.config.write_text(text)
        assert list(findings(home.json("setup", expect=1), "plugin")) == [code]
        assert home.config.read_text() == text

    def test_a_running_gateway_needs_a_restart(self, home):
        assert home.json("setup").json["restart_needed"] is False
        (home.path / "gateway.pid").write_text("{}")
        result = home.json("setup").json
        assert result["restart_needed"]
        assert "Restart the gateway of the default profile" in result["next_step"]["message"]
        assert [each["code"] for each in home.json("env").json["findings"]] == ["plugin_not_loaded"]

    def test_an_earlier_versions_is_noticed_and_replaced(self, home):
        home.run("setup")
        (home.path / "plugins/mcp-oauth/calls.py").write_text("")
        (finding,) = home.json("status").json["homes"][0]["findings"]
        assert finding["code"] == "plugin_outdated"
        home.follow(finding["command"])
        assert home.json("env").json["findings"] == []


class TestTheSchedule:
    @pytest.mark.usefixtures("logged_in")
    def test_the_line_for_cron_works(self, home, provider):
        found = findings(home.json("setup"), "keepalive")
        assert list(found) == ["not_scheduled", "no_alerts"]
        *schedule, command = found["not_scheduled"]["remedy"].splitlines()[-1].split(maxsplit=5)
        home.expire(after=60)
        home.run(program=["env", "-i", "PATH=/usr/bin:/bin", "sh", "-c", command])
        assert (schedule, len(provider.refreshes)) == (["*/5", "*", "*", "*", "*"], 1)

    def test_a_timer_where_there_is_no_hermes(self, home):
        home.without_hermes()
        calls = systemctl.provide(home)
        first, second = (home.json("setup") for _ in range(2))
        assert [[each["changed"] for each in r.json["parts"]] for r in (first, second)] == [
            [True],
            [False],
        ]
        timer = os.path.basename(parts(first, "keepalive")[0]["place"])
        assert calls.read_text().count(f"--user enable --now {timer}") == 1
        (service,) = home.user.glob(".config/systemd/user/*.service")
        assert f'ExecStart="{COMMAND}" "keepalive" "--home" "{home.path}"' in service.read_text()
        assert home.json("env").json["keepalive"]["scheduler"] == "systemd"
        home.run("setup", "--undo")
        assert (files_in(home.user / ".config"), (home.user / "is-active").exists()) == ({}, False)

    def test_an_alert_that_cannot_be_sent_is_a_failure(self, home):
        result = home.json("setup", "--deliver", "telegram", "--test-alert", expect=1)
        assert findings(result, "keepalive")["no_alerts"]["severity"] == "error"
        assert list(findings(result, "alert")) == ["alert_failed"]

    @pytest.mark.usefixtures("logged_in")
    def test_one_that_has_stopped_is_told_of(self, home, clock):
        home.run("setup")
        home.run("keepalive")
        state = home.json("env").json["keepalive"]
        assert (state["stopped"], round(state["last_run_at"] - clock.now(), -2)) == (False, 0)
        clock.skip(16 * 60)
        for command in ("env", "status"):
            assert "has not run for 16 minutes" in home.run(command).out
        home.run("setup", "--undo")
        assert home.json("env").json["findings"] == []

    @pytest.mark.usefixtures("logged_in")
    @pytest.mark.parametrize(
        ("gaps", "is_stopped"), [([300] * 5, True), ([300, 30, 900, 300, 60], False)]
    )
    def test_the_users_own_is_known_by_its_rhythm(self, home, clock, gaps, is_stopped):
        for gap in gaps:
            clock.skip(gap)
            home.run("keepalive")
        clock.skip(3600)
        assert home.json("env").json["keepalive"]["stopped"] == is_stopped


@pytest.mark.usefixtures("logged_in")
def test_a_dry_run_changes_nothing(home):
    systemctl.provide(home)
    for more in ((), ("--undo",)):
        before = files_in(home.path), files_in(home.user / ".config")
        assert all(each["changed"] for each in home.json("setup", "--dry-run", *more).json["parts"])
        assert (files_in(home.path), files_in(home.user / ".config")) == before
        home.run("setup")


@pytest.mark.usefixtures("root")
def test_root_gives_everything_to_the_homes_owner(home):
    os.chown(home.path, 10000, 10000)
    home.run("setup", prepare=[injected.assume_that_the_owner_can_run_us])
    assert {path.stat().st_uid for path in home.path.rglob("*")} == {10000}


def test_a_home_that_is_not_there(home):
    assert home.json("setup", "--home", home.user / "typo").error["code"] == "no_home"
