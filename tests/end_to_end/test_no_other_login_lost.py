"""Ending one login ends no other: where they share a grant, a file or a folder."""

import shutil

import pytest

from tests.support.home import Home, approve
from tests.support.stdio_client import link_in

FIRST = {"sub": "1", "email": "first@example.com"}
SECOND = {"sub": "2", "email": "second@example.com"}
APP = ("--client-id", "app")


def assert_alive(home, provider, name="notes"):
    provider.drop_access_tokens()
    result = home.diagnose("--write", name=name)
    assert (result.report["verdict"], provider.replays) == ("REFRESH_FIXED", 0)


@pytest.fixture
def work(home):
    return home.profile("work")


@pytest.mark.parametrize("rotates", [True, False], ids=["new token", "same token"])
class TestOneGrantForAClientAndAnAccount:
    @pytest.fixture
    def provider(self, make_provider, rotates):
        made = make_provider(
            keeps_one_grant=True, rotates=rotates, reveals="id_token", person=FIRST
        )
        made.add_client("app", "none")
        return made

    @pytest.mark.parametrize("verb", ["logout", "remove"])
    @pytest.mark.parametrize("reveals", ["id_token", None])
    @pytest.mark.parametrize("place", ["profile", "name", "own home"])
    def test_only_the_last_to_go_revokes(self, home, work, provider, verb, reveals, place):
        provider.reveals = reveals
        own = Home(home.user / ".local/state/mcp-oauth", home.prepare)
        work.env["HOME"] = own.env["HOME"] = home.env["HOME"]
        other, name = {"profile": (work, "notes"), "name": (home, "more")}.get(
            place, (own, "notes")
        )
        for _ in range(2):  # So that there is a replaced grant too.
            home.login(provider, *APP)
        other.login(provider, *APP, name=name)
        result = home.json(verb, "notes")
        assert (result.json["revoked"], home.file().exists()) == (False, False)
        assert str(other.path) in result.findings["grant_shared"]["message"]
        assert_alive(other, provider, name)
        assert other.json(verb, name).json["revoked"]
        assert all(grant.is_revoked for grant in provider.grants)

    def test_each_approval_is_a_login_of_its_own(self, home, work, provider):
        for each in (home, work):
            assert each.login(provider, *APP).findings == {}
        for each in (work, home, work):
            assert_alive(each, provider)
            assert each.diagnose().findings == {}

    def test_another_accounts_is_revoked(self, home, work, provider):
        home.login(provider, *APP)
        provider.person = SECOND
        work.login(provider, *APP)
        assert work.json("logout", "notes").json["revoked"]
        assert [grant.is_revoked for grant in provider.grants] == [False, True]

    def test_a_refused_account_keeps_the_login_that_it_has(self, home, work, provider):
        home.login(provider, *APP)
        provider.revoke_grants()
        provider.person = SECOND
        work.login(provider, *APP)
        reply = home.tell_plugin("paste", approve(link_in(home.tell_plugin("login", "notes"))))
        assert ("Nothing was changed" in reply, "grant_shared" in reply) == (True, True)
        assert work.read()["refresh_token"] not in home.secrets_on_disk(outside=["profiles"])
        assert_alive(work, provider)


def share(real, linked, what):
    shutil.copy(real.config, linked.config)
    if what == "folder":
        (linked.path / "mcp-tokens").symlink_to(real.path / "mcp-tokens")
        return
    (linked.path / "mcp-tokens").mkdir(0o700, exist_ok=True)
    for name in real.login_files():
        (linked.path / "mcp-tokens" / name).symlink_to(real.path / "mcp-tokens" / name)


@pytest.mark.parametrize("what", ["folder", "files"])
class TestSymlinks:
    @pytest.fixture(autouse=True)
    def _shared(self, home, work, provider, what):
        home.login(provider)
        share(home, work, what)
        work.diagnose()

    def test_what_we_suggest_leaves_both_working(self, home, work, provider):
        connected = home.json("connect", "notes", "--to", "hermes:work").json["agents"]
        assert "logout" not in str(connected)
        assert_alive(home, provider)
        assert_alive(work, provider)

    @pytest.mark.parametrize("who", ["real", "linked"])
    @pytest.mark.parametrize("is_proxied", [False, True])
    def test_rename_is_refused_and_remove_takes_it_from_one_alone(
        self, home, work, who, is_proxied
    ):
        leaver, keeper = (home, work) if who == "real" else (work, home)
        if is_proxied:
            keeper.run("connect", "notes", "--to", "codex")
        assert leaver.json("rename", "notes", "tracker").error["code"].startswith("login_")
        result = leaver.json("remove", "notes").json
        assert (result["removed"], result["revoked"], leaver.servers) == (True, False, None)
        assert keeper.diagnose().ruling == ("TOKEN_OK", "accepted")
        assert len(keeper.diagnose().report["agents"]) == 1 + is_proxied
        assert "entry_broken" not in keeper.diagnose().findings

    def test_a_logout_through_the_symlink_ends_nothing(self, home, work, provider, what):
        assert work.json("logout", "notes").code == (1 if what == "folder" else 0)
        assert_alive(home, provider)


def test_a_symlink_under_another_name_counts_too(home, work, provider):
    home.login(provider)
    work.configure("wiki", url=provider.url, auth="oauth")
    (work.path / "mcp-tokens").mkdir(0o700)
    work.file(name="wiki").symlink_to(home.file())
    assert "grant_shared" in home.json("remove", "notes").findings
    assert work.diagnose(name="wiki").ruling[0] == "TOKEN_OK"


def test_profiles_that_share_the_folder_keep_their_own_agents(home, work, provider):
    home.run("use-key", "notes", provider.url, stdin=provider.add_key())
    home.run("connect", "notes", "--to", "codex")
    share(home, work, "folder")
    (work.path / ".env").symlink_to(home.path / ".env")
    work.run("remove", "notes")
    assert (home.diagnose().ruling[0], home.diagnose().findings) == ("TOKEN_OK", {})
    shutil.copy(home.config, work.config)
    assert "left_to_delete" in home.json("remove", "notes").findings
    assert work.diagnose().ruling[0] == "TOKEN_OK"


def test_a_home_whose_files_were_moved_and_linked_back_is_not_the_holder(home, work, provider):
    home.login(provider)
    shutil.copy(home.config, work.config)
    (work.path / "mcp-tokens").mkdir(0o700)
    for name in home.login_files():
        shutil.move(home.path / "mcp-tokens" / name, work.path / "mcp-tokens")
    share(work, home, "files")
    assert home.follow(home.diagnose().findings["login_copied"]["command"]).code == 0
    assert [each.diagnose().ruling[0] for each in (home, work)] == ["TOKEN_OK"] * 2


@pytest.mark.parametrize("how", ["renamed", "renamed and refreshed", "copied and used"])
def test_a_backup_at_the_old_path_is_the_copy(home, provider, tmp_path, how):
    provider.rotates = False
    home.login(provider)
    backup = home.copy_to(tmp_path / "backup")
    if how == "copied and used":
        live = home.copy_to(tmp_path / "live")
        shutil.rmtree(home.path)
    else:
        live = Home(shutil.move(home.path, tmp_path / "live"), home.prepare)
    if how != "renamed":
        assert_alive(live, provider)
    shutil.move(backup.path, home.path)
    assert_alive(live, provider)
    assert live.diagnose().findings["login_copied"]["severity"] == "warning"
