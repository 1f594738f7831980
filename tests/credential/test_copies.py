"""One grant in two folders: a cloned profile, a backup, and what only looks like one."""

import os
import re
import shutil
import sys

import pytest

from tests.support.home import COMMAND, Home, approve
from tests.support.stdio_client import StdioClient

COPIED = ("SETUP_BROKEN", "login_copied")


@pytest.fixture(params=["by us", "by Hermes"])
def made(request, home, provider, set_up_login):
    set_up_login(home, provider) if request.param == "by us" else home.plant(provider)


def assert_alive(home, provider):
    provider.drop_access_tokens()
    assert (home.diagnose("--write").report["verdict"], provider.replays) == ("REFRESH_FIXED", 0)


def rulings(home):
    reports = home.json("keepalive", "--all-profiles").json["servers"]
    return {report["profile"]: (report["verdict"], report["reason"]) for report in reports}


@pytest.mark.usefixtures("made")
class TestAClone:
    def test_only_the_original_is_refreshed(self, home, provider, clock):
        clone = home.clone()
        for count in (1, 2, 3, 4, 5):
            clock.skip(3600)
            assert rulings(home) == {"default": ("REFRESH_FIXED", "token_expired"), "clone": COPIED}
            assert (len(provider.refreshes), provider.replays) == (count, 0)
        assert clone.run("headers", "notes", expect=5).out == ""
        assert_alive(home, provider)

    @pytest.mark.parametrize(("scope", "told"), [(["--all-profiles"], "clone"), ([], "default")])
    def test_it_is_announced_at_once_and_once(self, home, scope, told):
        home.clone()
        passes = [home.json("keepalive", "--only-changes", *scope).json for _ in range(2)]
        (change,) = passes[0]["changes"] + passes[1]["changes"]
        assert (change["profile"], change["reason"]) == (told, "login_copied")
        assert "--take-over --profile clone" in change["message"]
        assert change["next_step"]["command"] == "mcp-oauth connect notes --to hermes:clone"

    def test_it_is_not_told_to_refresh(self, home):
        (clone := home.clone()).expire()
        assert "past_expiry" not in clone.diagnose("--write").findings

    def test_sharing_the_original_as_advised(self, home, provider):
        clone = home.clone()
        finding = home.diagnose("--profile", "clone").findings["login_copied"]
        home.follow(finding["command"])

        assert provider.seen("/revoke") == []
        assert clone.secrets_on_disk() == []
        assert rulings(home) == {"default": ("TOKEN_OK", "accepted")}
        assert_alive(home, provider)

    def test_taking_over_brings_the_newest_tokens_and_retires_the_others(self, home, provider):
        clone, _ = home.clone(), home.clone("second")
        assert_alive(home, provider)
        remedy = home.diagnose("--profile", "clone").findings["login_copied"]["remedy"]

        result = home.follow(re.search("`(.*?)`", remedy)[1])

        assert (result.ruling, list(result.findings)) == (
            ("TOKEN_OK", "accepted"),
            ["copy_retired"],
        )
        assert [path.parents[1] for path in home.path.rglob("notes.json")] == [clone.path]
        assert home.json("keepalive", "--all-profiles", "--only-changes").json["changes"] == []
        assert provider.seen("/revoke") == []
        assert_alive(clone, provider)

    def test_once_its_hermes_has_refreshed_the_original_is_the_stale_one(self, home, provider):
        home.diagnose()
        clone = home.clone()
        clone.write(clone.refresh_as_hermes(provider))
        provider.drop_access_tokens()
        assert rulings(home) == {"default": COPIED, "clone": ("REFRESH_FIXED", "token_rejected")}
        assert_alive(clone, provider)

    def test_a_login_of_its_own_sets_it_apart(self, home, provider):
        clone = home.clone()
        assert clone.login(provider).findings == {}
        assert clone.json("logout", "notes").json["revoked"]
        assert_alive(home, provider)

    def test_its_spent_token_stays_unsent_after_the_original_logs_in_anew(self, home, provider):
        clone = home.clone()
        assert_alive(home, provider)
        home.login(provider)
        assert (clone.diagnose().ruling, provider.replays) == (COPIED, 0)
        assert clone.diagnose("--write", "--take-over").ruling == ("TOKEN_OK", "accepted")
        assert_alive(clone, provider)
        assert clone.json("logout", "notes").json["revoked"]
        assert [grant.is_revoked for grant in provider.grants] == [True, True]

    @pytest.mark.parametrize("moves_on", ["clone", "original"])
    def test_a_login_that_another_home_has_replaced_stays_live(self, home, provider, moves_on):
        assert_alive(home, provider)
        clone = home.clone()
        leaver, keeper = (clone, home) if moves_on == "clone" else (home, clone)
        leaver.remove_as_hermes()
        leaver.login(provider)
        for _ in range(6):
            assert_alive(keeper, provider)

    def test_taking_over_keeps_a_refresh_token_that_hermes_erased(self, home, provider):
        provider.rotates = provider.repeats_refresh_token = False
        home.run("keepalive")
        clone = home.clone()
        home.write(home.refresh_as_hermes(provider))
        assert list(clone.diagnose("--write", "--take-over").findings) == ["copy_retired"]
        assert_alive(clone, provider)

    def test_taking_over_keeps_for_logout_what_may_be_another_grant(self, home, provider):
        home.diagnose()
        clone = home.clone()
        clone.write(provider.grant(clone.read("client.json")["client_id"]))  # Hermes' own login.
        clone.diagnose("--write", "--take-over")
        assert clone.json("logout", "notes").json["revoked"]
        assert [grant.is_revoked for grant in provider.grants] == [True, True]

    def test_it_is_announced_beside_another_problem(self, home):
        home.configure(auth=None)
        home.json("keepalive", "--only-changes")
        home.clone()
        (change,) = home.json("keepalive", "--only-changes").json["changes"]
        assert change["reason"] == "login_copied"

    def test_when_the_original_is_gone_it_is_the_holder(self, home, provider):
        clone = home.clone()
        home.file().unlink()
        assert_alive(clone, provider)


@pytest.mark.usefixtures("made")
@pytest.mark.parametrize("refreshes_since", [0, 6])
@pytest.mark.parametrize("sees_hermes_home", [True, False])
def test_a_backup_is_not_refreshed(home, provider, tmp_path, refreshes_since, sees_hermes_home):
    if not sees_hermes_home:
        home.diagnose()  # Only our own record can then lead to the original.
    backup = home.copy_to(tmp_path / "backup")
    for _ in range(refreshes_since):
        assert_alive(home, provider)
    provider.drop_access_tokens()
    result = (home if sees_hermes_home else backup).diagnose("--home", backup.path)
    assert (result.ruling, len(provider.refreshes)) == (COPIED, refreshes_since)
    assert_alive(home, provider)


@pytest.mark.usefixtures("logged_in")
def test_a_backup_from_before_the_record_of_copies_is_known_too(home, provider, tmp_path):
    backup = home.copy_to(tmp_path / "backup")
    home.write(home.refresh_as_hermes(provider))
    for each in (home, backup):
        (each.path / "mcp-oauth/notes.history.json").unlink()
    provider.drop_access_tokens()
    assert home.diagnose("--home", backup.path).ruling == COPIED
    assert_alive(home, provider)


@pytest.mark.usefixtures("logged_in")
class TestWhatIsNoCopy:
    def test_a_home_that_was_moved_even_if_another_takes_its_place(self, home, provider, tmp_path):
        moved = Home(shutil.move(home.path, tmp_path / "moved"), home.prepare)
        assert_alive(moved, provider)
        home.login(provider)
        for each in (moved, home):
            assert each.diagnose().findings == {}
            assert_alive(each, provider)

    def test_a_token_folder_that_two_profiles_share_by_a_link(self, home, provider):
        linked = home.profile("linked")
        shutil.copy(home.config, linked.config)
        (linked.path / "mcp-tokens").symlink_to(home.path / "mcp-tokens")
        assert linked.diagnose("--write", "--take-over").findings == {}
        assert_alive(linked, provider)
        assert_alive(home, provider)

    @pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's mount namespaces")
    @pytest.mark.usefixtures("root")
    def test_a_home_that_is_mounted_elsewhere_too(self, home, provider, tmp_path):
        (tmp_path / "data").mkdir()
        script = 'mount --bind "$HERMES_HOME" data && "$0" "$@" --home data'
        provider.drop_access_tokens()
        result = home.diagnose("--write", program=["unshare", "-m", "sh", "-c", script, COMMAND])
        assert (result.report["verdict"], result.findings) == ("REFRESH_FIXED", {})
        assert_alive(home, provider)

    def test_two_logins_with_one_client(self, home, provider):
        provider.add_client("app", "none")
        both = (home, home.profile("work"))
        for each in both:
            each.login(provider, "--client-id", "app")
        for each in both:
            assert_alive(each, provider)


def test_a_paste_is_not_redeemed_again_for_a_clone_that_still_waits(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    home.clone()
    for profile in ("default", "clone"):
        assert home.json("exchange", callback, "--profile", profile).code == 0
    assert len(provider.seen("/token")) == 1


@pytest.mark.usefixtures("logged_in")
def test_a_proxy_that_runs_in_a_copy_says_why_it_does_not_refresh(home, provider):
    with StdioClient(home.clone().start("proxy", "notes")) as client:
        client.connect()
        provider.drop_access_tokens()
        assert (client.call()["error"]["data"]["reason"], provider.refreshes) == (
            "login_copied",
            [],
        )


@pytest.mark.usefixtures("root", "logged_in")
def test_a_users_record_does_not_lead_root_into_its_own_home(home, tmp_path):
    theirs = home.copy_to(tmp_path / "theirs")
    assert str(home.path) in (theirs.path / "mcp-oauth/notes.history.json").read_text()
    for path in (theirs.path, *theirs.path.rglob("*")):
        os.chown(path, 10000, 10000)
    assert theirs.diagnose("--write", "--take-over").findings == {}
    assert home.file().exists()
