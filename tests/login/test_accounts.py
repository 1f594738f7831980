"""Whose account a login is for, and who may change that."""

import pytest

from tests.support import injected
from tests.support.home import approve, query_of
from tests.support.provider import DEVICE_CODE, jwt
from tests.support.replies import Reply, times
from tests.support.stdio_client import StdioClient, link_in, text_of

FIRST = {"sub": "u-1", "email": "first@example.com", "name": "First Account"}
SECOND = {"sub": "u-2", "email": "second@example.com"}
ENTRA = {"iss": "https://login.microsoftonline.com/tenant/v2.0", "oid": "7"}
OKTA = {"iss": "https://corp.okta.com", "uid": "7"}
everywhere = pytest.mark.parametrize("reveals", ["id_token", "access_token", "userinfo"])


@pytest.fixture
def reveals():
    return "id_token"


@pytest.fixture
def provider(make_provider, reveals):
    return make_provider(reveals=reveals, person=FIRST)


@everywhere
def test_it_is_shown_and_kept_with_no_extra_scope(home, provider):
    provider.metadata["scopes_supported"] = ["openid", "email", "read"]
    link = home.authorize("notes", provider.url)
    assert query_of(link)["scope"] == "read"
    assert "first@example.com" in home.run("exchange", approve(link)).out
    assert home.refreshes()
    asked = len(provider.seen("/userinfo"))
    status = home.json("status", "notes").report
    assert status["account"] == home.diagnose().report["account"] == "first@example.com"
    assert status["history"][0]["account"] == "first@example.com"
    assert len(provider.seen("/userinfo")) == asked <= 1


@everywhere
def test_a_change_on_the_command_line_is_made_and_said_loudly(home, provider, clock):
    home.login(provider)
    assert "account_changed" not in home.login(provider).findings
    assert home.run("keepalive", "--only-changes").out == ""
    provider.person = SECOND
    result = home.login(provider)
    assert result.report["account"] == "second@example.com"
    assert '"first@example.com"' in result.findings["account_changed"]["message"]
    assert "THE ACCOUNT HAS CHANGED" in home.run("status").out
    assert "THE ACCOUNT HAS CHANGED" in home.run("keepalive", "--only-changes").out
    clock.skip(2 * 86400)
    assert home.run("keepalive", "--only-changes").out == ""
    assert "account_changed" not in home.diagnose().findings


@pytest.mark.parametrize(
    ("before", "after", "is_changed"),
    [
        (FIRST, {**FIRST, "email": "renamed@example.com"}, False),
        (FIRST, {**FIRST, "sub": "u-2"}, True),
        ({**FIRST, "email_verified": True}, {**FIRST, "sub": "x", "email_verified": True}, False),
        ({**ENTRA, "sub": "per-app-1"}, {**ENTRA, "sub": "per-app-2"}, False),
        ({**OKTA, "sub": "per-token-1"}, {**OKTA, "sub": "per-token-2"}, False),
        ({**FIRST, "oid": "org_7"}, {**SECOND, "oid": "org_7"}, True),
        ({**FIRST, "uid": "7"}, {**SECOND, "uid": "7"}, True),
        ({**OKTA, "uid": 1, "oid": "7"}, {**OKTA, "uid": 2, "oid": "7"}, True),
        ({"sub": "app-1", "client_id": "app-1"}, {"sub": "app-2", "client_id": "app-2"}, False),
        ({"sub": 1}, {"sub": 2}, True),
        (FIRST, {}, False),
        ({}, FIRST, False),
    ],
)
def test_what_counts_as_another_account(home, provider, before, after, is_changed):
    provider.person = before
    home.login(provider)
    provider.person = after
    assert ("account_changed" in home.login(provider).findings) == is_changed


def test_a_logout_does_not_hide_a_change_but_another_server_is_none(home, provider, make_provider):
    home.login(provider)
    home.run("logout", "notes")
    assert home.json("status", "notes").report["account"] is None
    provider.person = SECOND
    assert "account_changed" in home.login(provider).findings
    home.run("logout", "notes")
    home.config.unlink()
    other = make_provider(reveals="id_token", person=FIRST)
    assert "account_changed" not in home.login(other).findings


@pytest.mark.parametrize("reveals", ["access_token"])
def test_a_login_that_hermes_made_by_itself(home, provider):
    home.plant(provider)
    assert home.diagnose().report["account"] == "first@example.com"
    provider.person = SECOND
    home.plant(provider)
    assert "account_changed" in home.diagnose().findings


@pytest.mark.parametrize("reveals", ["userinfo"])
class TestUserinfo:
    @pytest.mark.parametrize(
        "reply", [Reply(403), Reply(500), Reply(200, "<html>"), Reply(200, [])]
    )
    def test_its_failure_costs_no_login(self, home, provider, reply):
        provider.faults["/userinfo"] = reply
        assert home.login(provider).report["account"] is None

    def test_the_token_goes_to_no_other_origin(self, home, provider, make_provider):
        other = make_provider()
        provider.metadata["userinfo_endpoint"] = f"{other.origin}/userinfo"
        assert home.login(provider).report["account"] is None
        assert other.requests == []

    def test_the_login_is_saved_before_it_is_asked(self, home, provider):
        provider.faults["/userinfo"] = lambda _: Reply(200, {"name": f"{home.file().exists()}"})
        assert home.login(provider).report["account"] == "True"

    def test_a_name_is_outside_text(self, home, provider):
        def echo(request):
            name = '\x1b[2J`run` "this"\n[here](https://a.example) ' + "x" * 500
            return Reply(200, {"email": request.headers["Authorization"], "name": name})

        provider.faults["/userinfo"] = echo
        label = home.login(provider).report["account"]
        assert label.startswith("run 'this' ")
        assert (len(label), "example" in label) == (80, False)
        history = (home.path / "mcp-oauth/notes.history.json").read_text()
        assert home.read()["access_token"] not in history


@pytest.mark.usefixtures("logged_in")
class TestFromInsideAnAgent:
    @everywhere
    def test_the_chat_installs_no_other_account(self, home, provider):
        provider.revoke_grants()
        link, files = link_in(home.tell_plugin("login", "notes")), home.login_files()
        provider.person = SECOND
        refusal = home.tell_plugin("paste", approve(link))
        assert all(words in refusal for words in ("second@", "first@", "command line", "revoked"))
        assert (home.login_files(), provider.grants[-1].is_revoked) == (files, True)
        provider.person = FIRST
        assert 'connected as "first@example.com"' in home.tell_plugin("paste", approve(link))

    def test_nor_one_that_hides_its_name(self, home, provider):
        home.run("logout", "notes")
        provider.reveals = None
        refusal = home.tell_plugin("paste", approve(link_in(home.tell_plugin("login", "notes"))))
        assert "does not say whose" in refusal
        assert not home.file().exists()

    def test_unless_the_operators_last_login_had_none_either(self, home, provider):
        provider.reveals = None
        home.login(provider)
        provider.revoke_grants()
        paste = approve(link_in(home.tell_plugin("login", "notes")))
        assert "notes is connected." in home.tell_plugin("paste", paste)

    def test_nor_by_the_device_flow(self, home, provider):
        home.inject(injected.shorten_waits)
        provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
        provider.metadata["grant_types_supported"] = [DEVICE_CODE, "refresh_token"]
        home.authorize("notes", "--device")
        provider.person, files = SECOND, home.login_files()
        assert "Nothing was changed" in home.tell_plugin("device", "notes")
        assert (home.login_files(), home.json("status").json["pending"]) == (files, [])

    def test_nor_does_the_proxys_tool(self, home, provider):
        provider.revoke_grants()
        provider.person = SECOND
        with StdioClient(home.start("proxy", "notes")) as client:
            client.connect()
            link = link_in(text_of(client.call("mcp_oauth_login")))
            answer = client.call("mcp_oauth_login", paste=approve(link))
            assert answer["result"]["isError"] is True
            assert "second@example.com" in text_of(answer)
            assert "error" in client.call()

    def test_a_grant_that_could_not_be_revoked_is_left_for_logout(self, home, provider):
        provider.revoke_grants()
        provider.person, provider.faults["/revoke"] = SECOND, Reply(503)
        paste = approve(link_in(home.tell_plugin("login", "notes")))
        assert "Take back that approval" in home.tell_plugin("paste", paste)
        provider.faults.clear()
        home.run("logout", "notes")
        assert provider.grants[-1].is_revoked


def test_an_access_token_that_has_only_the_name_is_no_other_account(home, provider):
    provider.reveals, provider.person = "access_token", {"email": FIRST["email"]}
    provider.token_reply["id_token"] = jwt(**FIRST)
    assert home.login(provider).findings == {}


@pytest.mark.usefixtures("logged_in")
def test_whoever_hermes_logs_in_after_a_death_is_not_given_the_old_name(home, provider):
    provider.revoke_grants()
    home.diagnose()
    home.write({**provider.grant(home.read("client.json")["client_id"]), "id_token": None})
    assert [home.diagnose().report["account"] for _ in range(2)] == [None, None]
    assert home.login(provider).report["account"] == "first@example.com"


@pytest.mark.usefixtures("logged_in")
def test_a_change_is_announced_once_however_late(home, provider, clock):
    provider.person = SECOND
    home.login(provider)
    clock.skip(2 * 86400)
    assert "THE ACCOUNT HAS CHANGED" in home.run("keepalive", "--only-changes").out
    provider.revoke_grants()
    home.run("keepalive", "--only-changes", expect=4)
    home.login(provider)
    assert home.run("keepalive", "--only-changes").out == "notes works again.\n"


@pytest.mark.parametrize("reveals", ["userinfo"])
@pytest.mark.usefixtures("logged_in")
def test_an_outage_of_userinfo_is_not_taken_for_another_account(home, provider):
    provider.revoke_grants()
    link = link_in(home.tell_plugin("login", "notes"))
    provider.faults["/userinfo"] = times(3, Reply(503))
    answer = home.tell_plugin("paste", approve(link))
    assert ("open the link again" in answer, "operator" in answer) == (True, False)
    assert "notes is connected" in home.tell_plugin("paste", approve(link))
    provider.faults["/userinfo"] = Reply(503)
    assert "account_unknown" in home.login(provider).findings
