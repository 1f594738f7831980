"""A link that we offered unasked dies with its cause, and none is offered without one."""

import errno
import threading
from functools import partial
from itertools import count

import pytest

from tests.support import injected
from tests.support.home import Home, approve
from tests.support.replies import Reply
from tests.support.stdio_client import StdioClient, link_in

ENDED = ("link_withdrawn", "state_unknown")


def alert(home):
    (change,) = home.json("keepalive", "--only-changes").json["changes"]
    return change


def assert_finishes_nothing(home, provider, link):
    before, asked = (home.login_files(), home.config.read_text()), len(provider.seen("/token"))
    assert home.json("exchange", approve(link)).error["code"] in ENDED
    assert "nothing was changed" in home.tell_plugin("paste", approve(link))
    assert (home.login_files(), home.config.read_text()) == before
    assert len(provider.seen("/token")) == asked


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("is_checked_since", [True, False])
class TestAnOldAlert:
    @pytest.fixture
    def link(self, home, provider):
        provider.mcp.rejects_all = True
        link = alert(home)["authorize_url"]
        provider.mcp.rejects_all = False
        return link

    def test_the_login_has_recovered(self, home, provider, link, is_checked_since):
        if is_checked_since:
            assert alert(home)["verdict"] == "TOKEN_OK"
            assert home.json("status").json["pending"] == []
        assert_finishes_nothing(home, provider, link)

    @pytest.mark.parametrize("has_expired", [False, True])
    def test_hermes_has_logged_in(self, home, provider, link, is_checked_since, has_expired):
        home.plant(provider)
        if has_expired:
            provider.drop_access_tokens()
        if is_checked_since:
            home.diagnose("--write")
        assert_finishes_nothing(home, provider, link)

    def test_there_is_a_key_now(self, home, provider, link, is_checked_since):
        if is_checked_since:
            home.run("use-key", "notes", stdin=provider.add_key())
        else:
            home.configure(auth=None, headers={"Authorization": f"Bearer {provider.add_key()}"})
        assert_finishes_nothing(home, provider, link)


@pytest.mark.usefixtures("logged_in")
def test_the_link_that_replaces_an_expired_one_has_its_cause(home, provider):
    provider.mcp.rejects_all = True
    late = approve(alert(home)["authorize_url"])
    provider.expire_codes()
    link = home.json("exchange", late).json["authorize_url"]
    provider.mcp.rejects_all = False
    assert_finishes_nothing(home, provider, link)


def test_a_first_link_from_the_chat_replaces_no_key(home, provider):
    link = link_in(home.tell_plugin("login", f"notes {provider.url}"))
    home.run("use-key", "notes", provider.url, stdin=provider.add_key())
    assert_finishes_nothing(home, provider, link)


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("recovers", [True, False])
def test_a_cause_that_only_a_call_shows_ends_only_with_a_call(home, provider, recovers):
    provider.mcp.needs_scope["tools/call"] = "write"
    with StdioClient(home.start("proxy", "notes")) as client:
        client.connect()
        link = client.call()["error"]["data"]["authorize_url"]
        home.run("keepalive")
        if recovers:
            provider.mcp.needs_scope.clear()
            assert "result" in client.call()
            assert_finishes_nothing(home, provider, link)
        else:
            assert home.json("exchange", approve(link)).report["scope"] == "read write"


@pytest.mark.usefixtures("logged_in")
def test_the_operators_own_link_replaces_a_login_that_works(home, provider):
    link = home.authorize("notes")
    for is_rejected in (True, False):
        provider.mcp.rejects_all = is_rejected
        assert alert(home)["authorize_url"] != link
    before = home.read()
    assert home.json("exchange", approve(link)).ruling == ("TOKEN_OK", "accepted")
    assert home.read() != before


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("command", ["remove notes", "logout notes", "rename notes tracker"])
def test_what_ends_during_a_pass_gets_no_link(home, provider, command):
    is_asked, may_answer = threading.Event(), threading.Event()

    def held(_):
        del provider.faults["/mcp"]
        is_asked.set()
        may_answer.wait(60)
        return Reply(401)

    provider.faults["/mcp"] = held
    process = home.start("keepalive", "--only-changes")
    assert is_asked.wait(60)
    home.run(*command.split())
    may_answer.set()
    assert home.finish(process).out == ""
    left = [path.name for path in home.path.rglob("notes.*.json")]
    assert left == (["notes.history.json"] if command == "logout notes" else [])


def test_a_rename_that_a_full_disk_stops_gets_no_link(home, provider):
    for step in count(1):
        each = Home(home.path.parent / f"home-{step}", home.prepare)
        each.login(provider)
        full = partial(injected.fail_from_step, step, errno.ENOSPC)
        if each.run("rename", "notes", "tracker", prepare=[full]).code == 0:
            assert step > 3
            break
        told = each.run("keepalive", "--only-changes")
        assert told.code in (0, 4)
        assert "/authorize" not in told.out
        assert told.code == 0 or "mcp-oauth rename notes tracker" in told.out
        each.run("rename", "notes", "tracker")
        assert each.diagnose(name="tracker").ruling == ("TOKEN_OK", "accepted")


@pytest.mark.usefixtures("logged_in")
def test_a_login_that_hermes_own_tool_has_overwritten_is_named(home, provider):
    provider.revoke_grants()
    assert "login_overwritten" not in home.diagnose().findings
    snapshot = home.login_files()
    home.login(provider)
    for name, data in snapshot.items():
        (home.path / "mcp-tokens" / name).write_bytes(data)
    assert "login_overwritten" in home.diagnose("--write").findings
    assert home.login(provider).findings == {}
