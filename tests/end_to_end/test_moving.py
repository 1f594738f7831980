"""Follows docs/moving.md, with its own commands."""

import re
import shutil
from itertools import count

import pytest
import yaml

from tests.support.agents import CONFIGS, started
from tests.support.home import COMMAND, Home, approve
from tests.support.manual import example_under
from tests.support.stdio_client import StdioClient


@pytest.fixture(autouse=True)
def _with_no_scheduler(home):
    home.env["PATH"] = "/usr/bin:/bin"
    home.env.pop("DBUS_SESSION_BUS_ADDRESS", None)


def follow(home, heading):
    lines = example_under("docs/moving.md", heading).replace("linear", "notes").splitlines()
    return [home.follow(line.partition("  #")[0]) for line in lines]


def assert_works(home, entry):
    with started(home, entry) as client:
        client.connect()
        assert "result" in client.call()


def test_to_another_machine(home, provider, tmp_path):
    home.login(provider)
    home.login(provider, name="direct")
    home.profile("work")
    home.run("connect", "notes", "--to", "codex", "--to", "hermes:work")
    home.run("setup")
    new = Home(tmp_path / "new/hermes", home.prepare)
    new.env["PATH"] = home.env["PATH"]
    shutil.copytree(home.path, new.path, dirs_exist_ok=True)
    shutil.copytree(home.user / ".codex", new.user / ".codex")
    shutil.rmtree(home.path)
    for config in new.user.rglob("config.*"):
        config.write_text(config.read_text().replace(COMMAND, "/old/bin/mcp-oauth"))
    new.file().chmod(0o644)

    setup, login = follow(new, "Move to another machine")

    assert (setup.code, login.code, len(provider.grants)) == (0, 0, 2)
    for entry in (new.servers["notes"], new.profile("work").servers["notes"]):
        assert_works(new, entry)
    assert_works(new, CONFIGS["codex"].entry(new))
    assert [each["findings"] for each in new.json("diagnose", "--all").json["servers"]] == [[], []]


def test_from_a_backup(home, provider, make_provider, tmp_path):
    steady = make_provider(rotates=False)
    home.login(provider)
    home.login(steady, name="steady")
    shutil.copytree(home.path, tmp_path / "backup")
    for name in ("notes", "steady"):
        home.expire(name)
    home.run("keepalive")
    shutil.rmtree(home.path)
    shutil.move(tmp_path / "backup", home.path)
    provider.drop_access_tokens()
    steady.drop_access_tokens()

    _, login = follow(home, "Restore from a backup")

    assert [each["name"] for each in login.json["servers"]] == ["notes"]
    home.json("exchange", approve(login.json["servers"][0]["authorize_url"]))
    assert home.json("diagnose", "--all").code == 0


@pytest.mark.parametrize("was_proxied", [False, True])
def test_a_cloned_profile(home, provider, was_proxied):
    home.login(provider)
    if was_proxied:
        home.run("connect", "notes", "--to", "hermes")
    clone = home.clone("work")
    assert home.refreshes()

    (connected,) = follow(home, "Clone a profile")

    assert [each["code"] for each in connected.json["agents"][0]["findings"]] == ["copy_retired"]
    assert (clone.login_files(), home.diagnose().findings) == ({}, {})
    assert_works(clone, clone.servers["notes"])
    assert (home.refreshes(), provider.replays) == (True, 0)


@pytest.mark.usefixtures("logged_in")
def test_a_grant_that_only_looked_like_a_copy_is_still_revoked_in_the_end(home, provider):
    clone = home.clone("work")
    assert home.refreshes()
    clone.write({**provider.grant(clone.read("client.json")["client_id"]), "expires_at": 1})
    home.run("connect", "notes", "--to", "hermes:work")
    removed = home.json("remove", "notes")
    assert [grant.is_revoked for grant in provider.grants] == [True, True]
    assert "its own entry" in removed.findings["left_to_delete"]["message"]


@pytest.mark.usefixtures("logged_in")
def test_a_clone_of_a_proxied_entry_with_an_account_of_its_own(home, provider):
    home.run("connect", "notes", "--to", "hermes")
    clone = home.clone("work")
    home.login(provider, "--profile", "work")
    provider.grants[0].is_revoked = True
    assert_works(clone, clone.servers["notes"])


class TestRenaming:
    @pytest.mark.usefixtures("logged_in")
    def test_hermes_limits_on_the_server_follow_it(self, home):
        limits = "platform_toolsets:\n  irc: [web, {0}]\nagent:\n  disabled_toolsets: [mcp-{0}]\n"
        home.config.write_text(home.config.read_text() + limits.format("notes"))
        home.run("rename", "notes", "tracker")
        found = yaml.safe_load(home.config.read_text())
        assert found.items() > yaml.safe_load(limits.format("tracker")).items()

    @pytest.mark.parametrize("broken", ["hermes", "codex"])
    @pytest.mark.usefixtures("logged_in")
    def test_a_config_that_does_not_parse_is_no_success(self, home, broken):
        home.run("connect", "notes", "--to", "codex")
        file = home.config if broken == "hermes" else CONFIGS["codex"].file(home)
        whole = file.read_text()
        file.write_text(f"{whole}\n[broken")
        assert home.run("rename", "notes", "tracker").code == 1
        file.write_text(whole)
        home.run("rename", "notes", "tracker")
        assert_works(home, CONFIGS["codex"].entry(home))

    @pytest.mark.usefixtures("logged_in")
    def test_a_proxy_that_still_runs_asks_for_its_restart(self, home):
        with StdioClient(home.start("proxy", "notes")) as client:
            client.connect()
            home.run("rename", "notes", "tracker")
            assert "renamed or removed" in client.call()["error"]["message"]

    def test_with_its_history_and_its_agents(self, home, provider):
        home.config.write_text(CONFIGS["hermes:work"].sample.replace("URL", provider.url))
        home.login(provider)
        home.login(provider)
        before = CONFIGS["codex"].write(home, CONFIGS["codex"].sample.replace("URL", provider.url))
        home.run("connect", "notes", "--to", "codex")

        follow(home, "Rename a server")

        assert list(home.servers) == ["tracker"]
        assert_works(home, home.servers["tracker"])
        assert_works(home, CONFIGS["codex"].entry(home))
        status = home.json("status", "tracker").report
        assert (status["agents"], len(status["replaced_grants"])) == (["hermes", "codex"], 1)
        assert [path.name for path in home.path.rglob("notes*")] == ["notes.json.refresh.lock"]
        home.run("remove", "tracker")
        assert CONFIGS["codex"].file(home).read_bytes() == before
        assert all(grant.is_revoked for grant in provider.grants)

    @pytest.mark.parametrize("name", ["tracker", "notes_", "123", "a: b"])
    def test_every_other_byte_of_the_config_stays(self, home, provider, name):
        home.config.write_text(CONFIGS["hermes:work"].sample.replace("URL", provider.url))
        home.plant(provider, configure=False)
        before = home.config.read_text()
        home.run("rename", "notes", name)
        assert re.sub(f"'?{name}'?:", "notes:", home.config.read_text()) == before
        provider.drop_access_tokens()
        assert home.diagnose("--write", name=name).ruling[0] == "REFRESH_FIXED"

    @pytest.mark.usefixtures("logged_in")
    def test_after_the_config_was_edited_by_hand(self, home, provider):
        home.config.write_text(home.config.read_text().replace("notes:", "tracker:"))
        home.follow(home.diagnose(name="tracker").report["next_step"]["command"])
        assert (home.json("diagnose", "--all").ruling[0], len(provider.grants)) == ("TOKEN_OK", 1)

    @pytest.mark.usefixtures("logged_in")
    def test_it_overwrites_nothing_and_hides_no_copy(self, home, provider):
        home.login(provider, "--no-config", name="second")
        home.configure("third", command="true")
        for name in ("second", "third", "third_"):
            assert home.json("rename", "notes", name).error["code"] == "name_taken"
        home.configure("fourth", url=f"{provider.origin}/another")
        assert home.json("rename", "second", "fourth").error["code"] == "name_taken"
        home.clone()
        assert home.json("rename", "notes", "tracker").error["code"] == "login_copied"
        assert home.refreshes()

    def test_a_power_cut_never_leaves_two_logins_or_none(self, tmp_path, provider):
        for step in count(1, 2):
            home = Home(tmp_path / f"{step}/hermes", prepare=[])
            home.login(provider)
            if not home.killed_at(step, "rename", "notes", "tracker"):
                break
            assert home.file().exists() != home.file(name="tracker").exists()
            home.run("rename", "notes", "tracker")
            provider.drop_access_tokens()
            assert home.json("keepalive").ruling[0] == "REFRESH_FIXED"
            assert home.json("status").json["leftovers"] == []
        assert (step > 10, provider.replays) == (True, 0)
