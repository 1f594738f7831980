"""A home as a released version wrote it must open, whole. Never edit a sample: add another."""

import json
import re

import pytest

from tests.support.provider import SECRETS, Grant


@pytest.fixture
def written_as():
    return "format-1"


@pytest.fixture(autouse=True)
def sample(home, provider, written_as):
    home.unpack(written_as, provider)


def test_every_login_opens(home):
    servers = {row["name"]: row for row in home.json("status").json["servers"]}
    assert {name: (row["credential"], row["verdict"]) for name, row in servers.items()} == {
        "notes": ("authorization-code", "REFRESH_FIXED"),
        "keyed": ("key", "TOKEN_OK"),
        "bound": ("authorization-code", "TOKEN_OK"),
        "robot": ("client-credentials", "TOKEN_OK"),
    }
    assert [row["findings"] for row in servers.values()] == [[]] * 4
    assert servers["notes"]["exceptions"] == {"assume_pkce": True}
    history = home.json("status", "notes").report["history"]
    assert [event["kind"] for event in history] == ["login", "verdict", "refresh"]


def test_its_spare_refresh_token_still_refreshes(home, provider):
    token, client_id = home.read()["refresh_token"], home.read("client.json")["client_id"]
    SECRETS.add(token)
    provider.add_client(client_id, "none")
    provider.refresh_tokens[token] = Grant(client_id, "read write", provider.url, token)
    home.edit(refresh_token=None)
    assert home.diagnose("--write").report["verdict"] == "REFRESH_FIXED"


def test_its_unattended_login_still_renews(home, provider):
    secret = home.read("client.json", "robot")["client_secret"]
    provider.add_client("robot")
    provider.clients["robot"]["client_secret"] = secret
    assert home.diagnose("--write", name="robot").report["verdict"] == "REFRESH_FIXED"


def test_its_dpop_key_still_signs(home, provider):
    home.diagnose(name="bound")
    assert provider.seen("/token")[0].headers["DPoP"].count(".") == 2


def test_its_pending_login_is_found(home, provider):
    (link,) = json.loads((home.path / "mcp-oauth/waiting.pending.json").read_text())["links"]
    provider.add_client(link["plan"]["client"]["client_id"], "none")
    result = home.json("exchange", f"code=too-late&state={link['state']}")
    assert result.error["code"] in ("code_expired", "link_expired")


def test_its_spare_is_revoked_after_hermes_removed_the_server(home, provider):
    token, client_id = home.read()["refresh_token"], home.read("client.json")["client_id"]
    provider.add_client(client_id, "none")
    grant = provider.refresh_tokens[token] = Grant(client_id, "read write", provider.url, token)
    home.remove_as_hermes()
    assert (home.json("logout", "notes").json["revoked"], grant.is_revoked) == (True, True)


def test_a_providers_habits_as_the_first_release_noted_them(home):
    path = home.path / "mcp-oauth/notes.history.json"
    noted = ["status 201", "a scope that is a list", "no refresh token", "scope needed on refresh"]
    path.write_text(json.dumps({**json.loads(path.read_text()), "reply_oddities": noted}))
    message = home.json("status", "notes").findings["hermes_refresh_risk"]["message"]
    for words in ("status 201", "a scope that is a list", "erase", "leave out the scope"):
        assert words in message


def test_a_reason_from_a_later_version_costs_no_history(home):
    path = home.path / "mcp-oauth/notes.history.json"
    path.write_text(re.sub(r'"reason": "\w+"', '"reason": "unheard_of"', path.read_text()))
    report = home.json("status", "notes").report
    assert (report["verdict"], len(report["history"])) == (None, 3)


@pytest.mark.parametrize(
    ("announced", "news"),
    [
        ("REFRESH_DEAD {login}", []),
        ("SESSION_REVOKED {login}", []),
        ("REFRESH_DEAD {login} without a link", ["REFRESH_DEAD"]),
        ("REFRESH_DEAD None", ["REFRESH_DEAD"]),
        ("TOKEN_OK auth_missing", ["TOKEN_OK"]),
        ("INCONCLUSIVE", ["INCONCLUSIVE"]),
    ],
)
def test_what_the_first_release_had_announced_is_not_news_again(home, provider, announced, news):
    provider.add_client(home.read("client.json")["client_id"], "none")
    path = home.path / "mcp-oauth/notes.history.json"
    history = json.loads(path.read_text())
    told = {"output": announced.format(login=history["events"][0]["at"])}
    path.write_text(json.dumps({**history, "announced": told}))
    result = home.json("keepalive", "notes", "--only-changes")
    assert result.ruling == ("REFRESH_DEAD", "grant_refused")
    assert [change["previous"] for change in result.json["changes"]] == news


@pytest.mark.parametrize("written_as", ["format-1-v0.5", "format-2"])
class TestOfVersions05And06:
    def test_its_pending_login_is_found(self, home, provider):
        (link,) = json.loads(next(home.path.rglob("waiting.pending.json")).read_text())["links"]
        provider.add_client(link["plan"]["client"]["client_id"], "none")
        result = home.json("exchange", f"code=too-late&state={link['state']}")
        assert result.error["code"] in ("code_expired", "link_expired")

    def test_every_login_opens_with_its_account(self, home):
        status = home.json("status").json
        assert [(row["name"], row["verdict"], row["account"]) for row in status["servers"]] == [
            ("notes", "TOKEN_OK", "second@example.com"),
            ("shared", "TOKEN_OK", "second@example.com"),
        ]
        history = home.json("status", "notes").report["history"]
        accounts = [event["account"] for event in history if event["kind"] == "login"]
        assert accounts == ["first@example.com", "second@example.com"]

    def test_its_grant_refreshes_and_the_replaced_one_is_revoked_too(self, home, provider):
        client = home.read("client.json")
        provider.add_client("app")
        provider.clients["app"]["client_secret"] = client["client_secret"]
        replaced = json.loads(next(home.path.rglob("notes.replaced.json")).read_text())
        for tokens in (home.read(), replaced["grants"][0]["tokens"]):
            token = tokens["refresh_token"]
            provider.grants.append(Grant("app", "read", provider.url, token))
            provider.refresh_tokens[token] = provider.grants[-1]
        assert home.refreshes()
        home.run("remove", "notes")
        assert [grant.is_revoked for grant in provider.grants] == [True, True]

    def test_its_connected_entry_is_put_back(self, home, provider):
        home.run("disconnect", "shared")
        assert home.servers["shared"] == home.servers["notes"]
