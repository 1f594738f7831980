"""keepalive: refreshing early, backing off, alerts, metrics, and the erased refresh token."""

import json
import signal
import time

import pytest

from tests.support.home import approve, until
from tests.support.replies import Reply, oauth_error
from tests.support.result import assert_clean

HOOK = ("--on-change", "cat >> events")


def events(home):
    path = home.path.parent / "events"
    text = path.read_text() if path.exists() else ""
    assert_clean(text)
    return [json.loads(line) for line in text.splitlines()]


def history(home):
    return json.loads((home.path / "mcp-oauth/notes.history.json").read_text())


@pytest.mark.parametrize(
    ("life", "left", "args", "refreshes"),
    [
        (3600, 1200, [], 0),
        (3600, 800, [], 1),
        (3600, 1200, ["--within", "25m"], 1),
        (600, 400, [], 0),
        (600, 200, [], 1),
    ],
)
def test_it_refreshes_within_the_window_and_says_nothing(
    home, provider, life, left, args, refreshes
):
    provider.token_life = life
    home.plant(provider, expires_at=time.time() + left)
    result = home.run("keepalive", *args)
    assert (result.code, result.out, result.err, len(provider.refreshes)) == (0, "", "", refreshes)


@pytest.mark.usefixtures("logged_in")
def test_a_token_that_is_rejected_early_is_mended(home, provider):
    provider.drop_access_tokens()
    assert home.json("keepalive", *HOOK).ruling == ("REFRESH_FIXED", "token_rejected")
    assert provider.grant_of(home.read()["access_token"])
    assert events(home) == []


@pytest.mark.usefixtures("logged_in")
def test_a_dead_grant_is_announced_once_with_a_link_and_not_retried(home, provider):
    provider.revoke_grants()
    provider.faults["/token"] = oauth_error("invalid_grant", "$(touch owned)")
    by_hand = home.run("keepalive", expect=4)  # It uses up no alert.
    assert "mcp-oauth login notes" in by_hand.out
    racers = [home.start("keepalive", *HOOK) for _ in range(3)]
    assert [home.finish(racer).code for racer in racers] == [4] * 3
    (event,) = events(home)
    assert (event["verdict"], event["previous"], len(provider.refreshes)) == (
        "REFRESH_DEAD",
        "TOKEN_OK",
        1,
    )
    assert event["authorize_url"] in event["message"]
    assert not (home.path.parent / "owned").exists()

    provider.faults.clear()
    home.run("exchange", approve(event["authorize_url"]))
    assert home.run("keepalive", *HOOK).code == 0
    assert [event["verdict"] for event in events(home)] == ["REFRESH_DEAD", "TOKEN_OK"]


@pytest.mark.usefixtures("logged_in")
def test_a_dead_grant_is_told_while_the_token_still_works(home, provider):
    home.expire(after=300)
    provider.faults["/token"] = oauth_error("invalid_grant")
    assert home.json("keepalive").ruling == ("REFRESH_DEAD", "grant_refused")
    result = home.diagnose()
    assert (result.report["verdict"], list(result.findings)) == ("TOKEN_OK", ["grant_dead"])
    assert result.report["next_step"]["command"] == "mcp-oauth login notes"


@pytest.mark.usefixtures("logged_in")
def test_only_changes_prints_each_once(home, provider):
    provider.revoke_grants()
    first, second = (home.run("keepalive", "--only-changes", expect=4) for _ in range(2))
    assert f"\n{provider.origin}/authorize?" in first.out
    assert (second.out, second.code) == ("", 4)


@pytest.mark.usefixtures("logged_in")
def test_an_outage_backs_off_and_is_news_only_the_second_time(home, provider, clock):
    provider.faults["/mcp"] = Reply(429, headers={"Retry-After": "7200"})
    first = home.run("keepalive", *HOOK)
    assert (first.code, first.out) == (6, "")
    assert history(home)["retry_at"] == pytest.approx(time.time() + 7200, abs=120)
    del provider.requests[:]
    assert (home.run("keepalive", *HOOK).code, provider.requests, events(home)) == (6, [], [])

    clock.skip(7201)
    assert "rate_limited" in home.run("keepalive", *HOOK, expect=6).out
    assert [(event["verdict"], event["authorize_url"]) for event in events(home)] == [
        ("INCONCLUSIVE", None)
    ]


@pytest.mark.usefixtures("logged_in")
def test_a_provider_outage_does_not_condemn_a_working_token(home, provider):
    home.expire(after=300)
    provider.faults["/token"] = Reply(503)
    result = home.json("keepalive")
    assert (result.report["verdict"], list(result.findings)) == ("TOKEN_OK", ["refresh_failed"])
    home.run("keepalive")
    assert len(provider.refreshes) == 1


@pytest.mark.parametrize("hook", ["exit 3", "sleep 600 & sleep 600"])
@pytest.mark.usefixtures("logged_in")
def test_a_hook_that_fails_or_hangs_is_tried_again(home, provider, hook):
    provider.revoke_grants()
    failed = home.run("keepalive", "--on-change", hook, "--timeout", "1", expect=4)
    assert "--on-change command" in failed.err
    home.run("keepalive", *HOOK, expect=4)
    assert len(events(home)) == 1


@pytest.mark.usefixtures("logged_in")
def test_every_repeats_and_stops_cleanly(home, provider):
    process = home.start("keepalive", "--every", "1s")
    until(lambda: history(home).get("kept_alive_at"))
    provider.drop_access_tokens()
    until(lambda: provider.refreshes)
    process.send_signal(signal.SIGTERM)
    result = home.finish(process)
    assert (result.code, result.out, result.err) == (0, "", "")
    assert provider.grant_of(home.read()["access_token"])


class TestErasedRefreshToken:
    @pytest.fixture
    def refresh_token(self, home, provider):
        provider.rotates = False
        home.plant(provider)
        home.run("keepalive")
        return home.read()["refresh_token"]

    @pytest.mark.parametrize("command", [["keepalive"], ["diagnose", "notes", "--write"]])
    def test_it_is_put_back(self, home, refresh_token, command):
        home.edit(refresh_token=None)
        result = home.diagnose()
        assert "refresh_token_erased" in result.findings
        assert result.report["next_step"]["command"] == "mcp-oauth diagnose notes --write"
        assert home.run("diagnose", "notes").out.startswith("The login works for now")
        assert "refresh_token" not in home.read()
        home.run(*command)
        assert home.read()["refresh_token"] == refresh_token

    @pytest.mark.parametrize("change", ["client", "issuer", "rotated", "removed"])
    def test_but_not_where_it_may_not_belong(self, home, refresh_token, change):
        tokens = home.read()
        if change == "client":
            home.edit("client.json", client_id="another")
        elif change == "issuer":
            home.edit("meta.json", issuer="https://another.example")
        else:
            home.edit(
                refresh_token="its-successor"
            ) if change == "rotated" else home.file().unlink()
            home.json("keepalive")
            is_kept_for_logout = change == "removed"
            assert (refresh_token in home.secrets_on_disk()) == is_kept_for_logout
        home.write({**tokens, "refresh_token": None})
        home.run("keepalive")
        assert "refresh_token" not in home.read()


def changes(home):
    return home.json("keepalive", "--only-changes").json["changes"]


@pytest.mark.usefixtures("logged_in")
def test_a_good_login_that_hermes_cannot_use_is_announced(home, tmp_path):
    home.configure(auth=None)
    assert [change["reason"] for change in changes(home) + changes(home)] == ["auth_missing"]
    home.run("keepalive", "--metrics", tmp_path / "oauth.prom")
    blocked = 'mcp_oauth_blocked{profile="default",server="notes"} 1'
    assert blocked in (tmp_path / "oauth.prom").read_text()
    home.configure(auth="oauth")
    assert [change["message"] for change in changes(home)] == ["notes works again."]


@pytest.mark.usefixtures("logged_in")
def test_a_link_that_an_outage_prevented_follows(home, provider):
    provider.revoke_grants()
    provider.faults["/register"] = Reply(503)
    (first,) = changes(home) + changes(home)
    assert "No link could be made" in first["message"]
    provider.faults.clear()
    (second,) = changes(home) + changes(home)
    assert second["authorize_url"].startswith(provider.origin)


@pytest.mark.usefixtures("logged_in")
def test_a_server_that_rejected_everyone_for_a_while(home, provider):
    provider.mcp.rejects_all = True
    told = changes(home) + changes(home)
    provider.mcp.rejects_all = False
    told += changes(home)
    assert [change["verdict"] for change in told] == ["SESSION_REVOKED", "TOKEN_OK"]
    assert len(provider.refreshes) == 1


@pytest.mark.usefixtures("logged_in")
def test_a_login_that_comes_back_was_not_revoked(home, provider):
    for provider.mcp.rejects_all in (True, False) * 3:
        result = home.json("keepalive")
    assert (result.report["verdict"], result.findings) == ("TOKEN_OK", {})
    provider.revoke_grants()
    assert "keeps_revoking" not in home.diagnose().findings


@pytest.mark.usefixtures("logged_in")
def test_a_logout_is_no_news(home):
    home.run("logout", "notes")
    assert changes(home) == []


@pytest.mark.usefixtures("logged_in")
def test_metrics_need_their_folder(home, tmp_path):
    result = home.run("keepalive", "--metrics", tmp_path / "typo/oauth.prom")
    assert (result.code, (tmp_path / "typo").exists()) == (1, False)


@pytest.mark.usefixtures("logged_in")
def test_a_hook_that_has_begun_outlasts_a_stop(home, provider):
    provider.revoke_grants()
    folder = home.path.parent
    hook = "exec >&- 2>&-; touch begun; until test -e stopped; do sleep 0.02; done; touch done"
    process = home.start("keepalive", "--on-change", hook)
    until((folder / "begun").exists)
    process.terminate()
    process.wait(30)
    (folder / "stopped").touch()
    assert until((folder / "done").exists, 10)


@pytest.mark.usefixtures("logged_in")
def test_a_hook_gets_the_operators_environment_and_nothing_of_ours(home, provider):
    provider.revoke_grants()
    home.run("keepalive", "--on-change", "env > seen", env={"TEAM": "ops"}, expect=4)
    seen = (home.path.parent / "seen").read_text()
    assert ("TEAM=ops" in seen, "PYDANTIC" in seen) == (True, False)
