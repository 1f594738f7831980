"""No command costs a key, a comment, an ACL or access to the home, or expands outside text."""

import json
import os
import re
import struct
import sys
from itertools import count

import pytest
import yaml

from tests.support import systemctl
from tests.support.agents import CONFIGS
from tests.support.home import COMMAND, Home, approve
from tests.support.provider import new_secret

ACL = "system.posix_acl_access"
ANYONE = 0xFFFFFFFF
# The owner may read and write, user 4242 may read, and the file's group may do nothing.
ONE_READER = struct.pack(
    "<I" + "HHI" * 5, 2, 1, 6, ANYONE, 2, 4, 4242, 4, 0, ANYONE, 16, 4, ANYONE, 32, 0, ANYONE
)


def add_to_config(home, text):
    home.config.write_text(home.config.read_text() + text)


def jobs(home, *lists):
    path = home.path / "cron/jobs.json"
    if lists:
        path.parent.mkdir(exist_ok=True)
        listed = [{"id": "1", "name": "j", "enabled_toolsets": each} for each in lists]
        path.write_text(json.dumps({"jobs": listed}))
    return [job["enabled_toolsets"] for job in json.loads(path.read_text())["jobs"]]


class TestOutsideText:
    @pytest.mark.parametrize(
        "tail", ["?k=${OTHER_KEY}", "/${env:OTHER_KEY}", "?k={env:OTHER_KEY}", "?k={file:.env}"]
    )
    def test_a_url_with_a_variable_is_refused(self, home, provider, tail):
        url = provider.url + tail
        assert "refers to a variable" in home.tell_plugin("login", f"notes {url}")
        for verb in ("login", "use-key"):
            assert home.json(verb, "notes", url, stdin="key").error["code"] == "invalid_url"
        assert (provider.requests, home.config.exists()) == ([], False)

    def test_so_is_one_that_an_earlier_version_left_pending(self, home, provider):
        link = home.authorize("notes", f"{provider.url}?k=HERE")
        path = home.path / "mcp-tokens/mcp-oauth/notes.pending.json"
        path.write_text(path.read_text().replace("HERE", "${OTHER_KEY}"))
        assert home.json("exchange", approve(link)).error["code"] == "invalid_url"
        assert not home.config.exists()

    @pytest.mark.parametrize("name", ["${OTHER_KEY}", "a$OTHER_KEY", "{env:OTHER_KEY}"])
    def test_so_is_such_a_name(self, home, provider, name):
        assert "/authorize" not in home.tell_plugin("login", f"{name} {provider.url}")
        assert home.json("login", name, provider.url).error["code"] == "invalid_name"
        home.login(provider)
        assert home.json("rename", "notes", name).error["code"] == "invalid_name"

    def test_a_name_that_is_there_goes_into_no_command_that_expands_it(self, home, provider):
        home.plant(provider, "x_OTHER_KEY", configure=False)
        home.configure("x$OTHER_KEY", url=provider.url, auth="oauth")
        (change,) = home.json("connect", "x$OTHER_KEY", "--to", "gemini", expect=1).json["agents"]
        assert "for a variable" in change["findings"][0]["message"]

    def test_the_operators_own_entry_is_expanded(self, home, provider):
        (home.path / ".env").write_text(f"OWN_KEY={(key := new_secret('key'))}\n")
        home.configure(url=provider.url + "?k=${OWN_KEY}", auth="oauth")
        home.run("exchange", approve(home.authorize("notes")))
        assert provider.seen("/mcp")[-1].query == {"k": key}


class TestKeys:
    @pytest.mark.parametrize("verb", ["logout", "remove"])
    @pytest.mark.parametrize(
        "other",
        [
            {"url": "https://other.example/mcp", "headers": {"X-Key": "${MCP_NOTES_API_KEY}"}},
            {"command": "true", "env": {"KEY": "${env:MCP_NOTES_API_KEY}"}},
        ],
    )
    def test_one_that_another_entry_uses_stays(self, home, provider, verb, other):
        home.run("use-key", "notes", provider.url, stdin=(key := provider.add_key()))
        home.configure("other", **other)
        assert "left_to_delete" in home.json(verb, "notes").findings
        assert home.secrets_on_disk() == [key]

    def test_nor_is_it_overwritten(self, home, provider):
        home.run("use-key", "notes", provider.url, stdin=(key := provider.add_key()))
        home.configure("other", command="true", args=["${MCP_NOTES_API_KEY}"])
        home.run("use-key", "notes", stdin=provider.add_key())
        assert f"MCP_NOTES_API_KEY='{key}'" in (home.path / ".env").read_text()

    def test_no_earlier_one_outlasts_remove(self, home, provider):
        home.run("use-key", "notes", provider.url, stdin=provider.add_key())
        home.run("rename", "notes", "tracker")
        home.run("use-key", "tracker", stdin=provider.add_key())
        home.run("remove", "tracker")
        assert home.secrets_on_disk() == []

    def test_nor_one_whose_command_was_killed(self, home, provider):
        for step in count(1):
            each = Home(home.path.parent / f"home-{step}", home.prepare)
            was_killed = each.killed_at(
                step, "use-key", "n", provider.url, stdin=provider.add_key()
            )
            each.run("use-key", "n", provider.url, stdin=provider.add_key())
            each.run("remove", "n")
            assert each.secrets_on_disk() == []
            if not was_killed:
                break

    def test_one_that_we_did_not_store_is_named(self, home, provider):
        (home.path / ".env").write_text(f"MCP_NOTES_API_KEY={provider.add_key()}\n")
        home.configure(url=provider.url, headers={"Authorization": "Bearer ${MCP_NOTES_API_KEY}"})
        home.login(provider)
        left = home.json("remove", "notes").findings["left_to_delete"]
        assert "MCP_NOTES_API_KEY" in left["message"]


@pytest.mark.usefixtures("logged_in")
class TestFilesThatWeAreToldToWrite:
    @pytest.mark.parametrize("command", ["diagnose notes --report", "keepalive --metrics"])
    @pytest.mark.parametrize("name", ["config.yaml", ".env", "mcp-tokens/notes.json", "mine.txt"])
    def test_only_our_own_is_replaced(self, home, command, name):
        for own in ("mine.txt", ".env"):
            (home.path / own).write_text("MINE=1")
        path = home.path / name
        before = path.read_bytes()
        assert home.run(*command.split(), path).code in (1, 2)
        assert path.read_bytes() == before
        for _ in range(2):
            home.run(*command.split(), home.path / "ours.txt")

    @pytest.mark.parametrize("key", ["k9Xq2", "lowercaseonly", "Zq8" * 12])
    def test_a_report_has_no_key_of_the_path(self, home, make_provider, key):
        other = make_provider()
        other.url = f"{other.origin}/s/{key}/mcp"
        other.faults[f"/s/{key}/mcp"] = other.mcp.handle
        home.login(other, name="keyed")
        home.run("diagnose", "keyed", "--report", "report.txt")
        text = (home.user / "report.txt").read_text()
        assert (key in text, f"{other.origin}/[hidden]/[hidden]/mcp" in text) == (False, True)


class TestToolsets:
    LISTS = (
        "platform_toolsets:\n  irc: [web, memory]\n  cli: [search]\n"
        "agent:\n  disabled_toolsets: [browser]\n"
    )

    @pytest.mark.parametrize("command", ["remove {}", "rename {} cloud"])
    @pytest.mark.parametrize("name", ["memory", "browser", "search"])
    def test_a_built_in_one_is_not_the_server(self, home, provider, name, command):
        assert "name_built_in" in home.login(provider, name=name).findings
        add_to_config(home, self.LISTS)
        home.run(*command.format(name).split())
        after = yaml.safe_load(home.config.read_text())
        # Hermes does count `search` as the one server of its list.
        cli = ["search", "no_mcp"] if name == "search" else ["search"]
        assert after["platform_toolsets"] == {"irc": ["web", "memory"], "cli": cli}
        assert after["agent"] == {"disabled_toolsets": ["browser"]}

    @pytest.mark.usefixtures("logged_in")
    def test_no_server_takes_a_built_in_name(self, home, provider):
        assert home.json("rename", "notes", "terminal").error["code"] == "name_taken"
        assert "another name" in home.tell_plugin("login", f"terminal {provider.url}")

    def test_no_job_gets_every_server_whenever_the_power_is_cut(self, home, provider):
        for step in count(1):
            each = Home(home.path.parent / f"home-{step}", home.prepare)
            each.plant(provider)
            each.configure("private", url="https://private.example/mcp")
            jobs(each, ["web", "notes"], ["notes", "private"], ["web"])
            was_killed = each.killed_at(step, "rename", "notes", "tracker")
            assert {*jobs(each)[0]} & {*each.servers}
            if not was_killed:
                break
            assert each.run("rename", "notes", "tracker").code in (0, 1)
            assert jobs(each) == [["web", "tracker"], ["tracker", "private"], ["web"]]
        each.run("remove", "tracker")
        assert jobs(each) == [["web", "no_mcp"], ["tracker", "private"], ["web"]]

    @pytest.mark.usefixtures("logged_in")
    def test_nor_does_a_job_of_a_profile_that_is_disconnected(self, home):
        work = home.profile("work")
        home.run("connect", "notes", "--to", "hermes:work")
        jobs(work, ["notes"])
        home.run("disconnect", "notes", "--dry-run")
        assert jobs(work) == [["notes"]]
        home.run("disconnect", "notes")
        assert jobs(work) == [["no_mcp"]]

    @pytest.mark.usefixtures("logged_in")
    def test_a_lists_comments_stay(self, home):
        home.env["PATH"] = "/usr/bin:/bin"
        lists = (
            "platform_toolsets:\n  irc:\n    # Public\n    - web  # Read only\n    - {}  # Ours\n"
            "  cli: [\n    {},  # Mine\n    web]\n"
            "plugins:\n  enabled:\n  - audit  # Required\n  # - debug\n  - other\n"
        )
        add_to_config(home, lists.format("notes", "notes"))
        home.run("setup")
        home.run("rename", "notes", "tracker")
        home.run("setup", "--undo")
        assert home.config.read_text().endswith(lists.format("tracker", "tracker"))
        home.run("remove", "tracker")
        assert home.config.read_text().endswith(lists.format("no_mcp", "no_mcp"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's ACLs")
@pytest.mark.usefixtures("logged_in")
class TestAcls:
    def test_a_file_keeps_its_own(self, home, provider):
        CONFIGS["gemini"].write(home, "{}")
        (home.path / ".env").touch()
        files = (home.config, home.path / ".env", CONFIGS["gemini"].file(home))
        for path in files:
            os.setxattr(path, ACL, ONE_READER)
        before = [path.read_bytes() for path in files]
        home.run("connect", "notes", "--to", "gemini")
        home.run("use-key", "keyed", provider.url, stdin=provider.add_key())
        assert all(path.read_bytes() != old for path, old in zip(files, before, strict=True))
        assert [os.getxattr(path, ACL) for path in files] == [ONE_READER] * 3

    def test_and_gains_none_from_its_folder(self, home):
        home.config.chmod(0o640)
        os.setxattr(home.path, "system.posix_acl_default", ONE_READER)
        home.run("rename", "notes", "tracker")
        assert os.listxattr(home.config) == []


@pytest.mark.usefixtures("root")
@pytest.mark.parametrize("has_folders", [False, True])
def test_a_root_that_may_not_chown_leaves_nothing_of_its_own(home, provider, has_folders):
    if has_folders:
        home.login(provider)
    for path in (home.path, *home.path.rglob("*")):
        os.chown(path, 10000, 10000)
    without_chown = ["setpriv", "--bounding-set=-chown", COMMAND]
    for place in (home.path, home.path / "profiles/new"):
        result = home.json("login", "other", provider.url, "--home", place, program=without_chown)
        assert result.error["code"] == "store_unwritable"
    assert [path for path in home.path.rglob("*") if path.stat().st_uid == 0] == []


def test_a_setup_can_be_undone_whenever_the_power_is_cut(home):
    def files():
        found = (path for path in home.user.rglob("*") if path.is_file())
        return {p for p in found if re.search(r"/(?:skills|plugins|systemd)/", str(p))}

    home.env["PATH"] = "/usr/bin:/bin"
    systemctl.provide(home)
    home.config.write_text("model: x\n")
    for step in count(1):
        was_killed = home.killed_at(step, "setup")
        home.run("setup", "--undo")
        assert (files(), home.config.read_text()) == (set(), "model: x\n")
        if not was_killed:
            break
