"""When keepalive, headers and the proxy refresh, and when they ask again after a failure."""

import json
import threading

import pytest

from mcp_oauth_tools.clock import DAY, HOUR, MINUTE
from tests.support import injected
from tests.support.home import until
from tests.support.replies import Reply, oauth_error
from tests.support.stdio_client import StdioClient

REFUSAL = oauth_error("invalid_grant")


@pytest.fixture(params=["keepalive", "headers", "proxy"])
def works(request, home, logged_in):
    """A function that has this caller use the login, and says whether it could."""
    if request.param != "proxy":
        yield lambda: home.run(request.param, "notes").code == 0
        return
    with StdioClient(home.start("proxy", "notes")) as client:
        client.connect()
        yield lambda: "result" in client.call()


def news(home):
    changes = home.json("keepalive", "--only-changes").json["changes"]
    return [change["reason"] for change in changes]


class TestADeadVerdict:
    def test_one_refusal_is_not_the_end(self, provider, clock, works):
        clock.skip(HOUR)
        provider.faults["/token"] = REFUSAL
        assert not works()
        provider.faults.clear()
        assert (works(), len(provider.refreshes)) == (False, 1)
        clock.skip(2 * MINUTE)
        assert works()

    def test_nor_is_a_spell_of_401s_that_outlasts_the_token(self, provider, clock, works):
        provider.mcp.rejects_all = True
        assert not works()
        clock.skip(2 * HOUR)
        provider.mcp.rejects_all = False
        assert (works(), provider.replays) == (True, 0)

    def test_a_session_that_came_back_is_refreshed_at_expiry(self, provider, clock, works):
        provider.mcp.rejects_all = True
        for _ in range(10):
            clock.skip(DAY)
            assert not works()
        provider.mcp.rejects_all = False
        assert works()
        clock.skip(HOUR + MINUTE)
        assert works()

    @pytest.mark.usefixtures("logged_in")
    def test_the_pauses_grow_to_a_day_and_the_death_is_told_once(self, home, provider, clock):
        provider.revoke_grants()
        clock.skip(HOUR)
        told = news(home)
        for pause in (min(MINUTE * 2**doublings, DAY) for doublings in range(13)):
            asked = len(provider.refreshes)
            clock.skip(pause - 30)
            assert (home.run("headers", "notes").code, len(provider.refreshes)) == (4, asked)
            clock.skip(31)
            provider.faults["/token"] = Reply(503) if asked % 3 == 0 else None
            told += news(home)
            assert len(provider.refreshes) == asked + 1
        assert told == ["grant_refused"]

    @pytest.mark.usefixtures("logged_in")
    def test_of_several_processes_one_asks(self, home, provider, clock):
        provider.revoke_grants()
        news(home)
        clock.skip(2 * MINUTE)
        with provider.holding_replies() as until_spent:
            racers = [home.start(command, "notes") for command in ("keepalive", "headers") * 2]
            until_spent()
            racers += [home.start("keepalive") for _ in range(2)]
            assert home.run("headers", "notes").code == 4  # By now they have met the open write.
        assert {home.finish(racer).code for racer in racers} == {4}
        assert len(provider.refreshes) == 2

    @pytest.mark.usefixtures("logged_in")
    def test_a_session_whose_grant_goes_too_is_one_death(self, home, provider, clock):
        provider.mcp.rejects_all, told = True, []
        for fault in (None, Reply(503), None, REFUSAL):
            provider.faults["/mcp" if fault is not REFUSAL else "/token"] = fault
            told += news(home)
            clock.skip(2 * HOUR)
        assert (told, len(provider.refreshes)) == (["new_token_rejected"], 4)

    def test_cloudflare_is_asked_once_more_before_expiry(self, home, provider, clock):
        provider.token_life = 10 * HOUR
        home.login(provider)
        expiry, provider.faults["/token"] = clock.now() + 10 * HOUR, REFUSAL
        window = ("--within", "5h")
        clock.skip(5 * HOUR)
        for minutes in (1, 2, 3, 5, 9, 17, 33, 65, 129):  # Then the pause reaches past the expiry.
            clock.skip(minutes * MINUTE)
            assert home.json("keepalive", *window).ruling == ("REFRESH_DEAD", "grant_refused")
        provider.faults.clear()
        clock.skip(expiry - 2 * MINUTE - clock.now())
        assert home.json("keepalive", *window).report["verdict"] == "REFRESH_FIXED"

    def test_a_token_that_has_no_refresh_token_can_come_back(self, home, provider, clock):
        home.plant(provider, refresh_token=None)
        provider.mcp.rejects_all = True
        told = news(home)
        provider.mcp.rejects_all = False
        clock.skip(2 * MINUTE)
        assert told + news(home) == ["no_refresh_token", "accepted"]

    @pytest.mark.usefixtures("logged_in")
    def test_nothing_is_sent_while_the_issuer_is_another(
        self, home, provider, clock, make_provider
    ):
        successor = make_provider()
        provider.resource_metadata["authorization_servers"] = [successor.issuer]
        provider.mcp.rejects_all = True
        for _ in range(3):
            assert home.json("keepalive").ruling == ("REFRESH_DEAD", "issuer_changed")
            clock.skip(2 * HOUR)
        assert (len(provider.refreshes), successor.seen("/token")) == (1, [])
        provider.resource_metadata.clear()
        provider.mcp.rejects_all = False
        assert home.run("keepalive").code == 0


@pytest.mark.usefixtures("logged_in")
class TestAClockThatWasAYearAhead:
    @pytest.mark.parametrize(("fault", "exit_code"), [(Reply(503), 6), (REFUSAL, 4)])
    def test_its_pause_does_not_count(self, home, provider, clock, fault, exit_code):
        provider.faults["/token"] = fault
        clock.skip(365 * DAY)
        assert home.run("keepalive").code == exit_code
        clock.skip(-365 * DAY)
        provider.faults.clear()
        assert home.run("keepalive").code == 0

    def test_nor_does_the_expiry_that_it_gave_a_token(self, home, clock):
        clock.skip(365 * DAY)
        home.run("keepalive")
        clock.skip(-365 * DAY)
        home.run("keepalive")
        assert home.read()["expires_at"] == pytest.approx(clock.now() + HOUR, abs=120)


class TestShortTokens:
    @pytest.mark.parametrize(("life", "interval"), [(330, 300), (540, 300), (5000, HOUR)])
    def test_none_expires_between_two_passes(self, home, provider, clock, life, interval):
        provider.token_life = life
        home.login(provider)
        clock.skip(0.45 * life)
        for number in range(8):
            home.json("keepalive")
            has_seen_the_schedule = interval == 300 or number > 2
            assert home.read()["expires_at"] > clock.now() + interval * has_seen_the_schedule
            clock.skip(interval)

    def test_five_minutes_are_renewed_at_each_pass_and_the_risk_is_told(
        self, home, provider, clock
    ):
        provider.token_life = 300
        home.login(provider)
        changes = []
        for _ in range(5):
            clock.skip(100 if not provider.refreshes else 290)
            changes += home.json("keepalive", "--only-changes").json["changes"]
        (change,) = changes
        assert (change["reason"], len(provider.refreshes)) == ("token_short_lived", 5)
        assert change["next_step"]["command"] == "mcp-oauth keepalive notes --every 100s"

    def test_no_schedule_can_keep_half_a_minute_but_the_proxy_can(self, home, provider):
        provider.token_life = 30
        home.login(provider)
        assert "No schedule" in home.run("keepalive").out
        command = home.json("keepalive").findings["token_short_lived"]["command"]
        home.follow(command)
        assert home.run("keepalive").out == ""

    def test_one_is_kept_fresh_through_the_servers_outage(self, home, provider, clock):
        provider.token_life = 350
        home.login(provider)
        provider.faults["/mcp"] = Reply(503)
        for _ in range(8):
            assert home.run("keepalive").code == 6
            clock.skip(300)
            assert home.read()["expires_at"] > clock.now()

    @pytest.mark.usefixtures("logged_in")
    def test_the_pause_after_an_outage_ends_before_the_token_does(self, home, provider, clock):
        provider.faults["/mcp"] = Reply(503)
        for minutes in (0, 2, 3, 5, 9, 17):  # Then the pause reaches past the expiry.
            clock.skip(minutes * MINUTE)
            assert home.run("keepalive").code == 6
        clock.skip(20 * MINUTE)
        assert (home.run("keepalive").code, len(provider.refreshes)) == (6, 1)


class TestHermesRefreshingWithoutTheLock:
    @pytest.fixture(autouse=True)
    def gateway(self, home, provider):
        home.plant(provider, expires_at=1)
        (home.path / "gateway.pid").write_text(json.dumps({"pid": 1, "kind": "hermes-gateway"}))

    @pytest.mark.parametrize("command", [["keepalive"], ["headers", "notes"]])
    def test_its_result_is_waited_for(self, home, provider, command):
        home.inject(injected.assign, "credential.refresh", _RIVAL_PATIENCE=600)
        threading.Timer(1, home.write, [home.refresh_as_hermes(provider)]).start()
        assert (home.run(*command).code, len(provider.refreshes), provider.replays) == (0, 1, 0)

    def test_but_only_briefly(self, home):
        assert home.json("keepalive").ruling == ("REFRESH_FIXED", "token_expired")

    @pytest.mark.parametrize("why_not", ["no gateway", "proxied", "not expired"])
    def test_and_only_where_it_can_happen(self, home, why_not):
        home.inject(injected.assign, "credential.refresh", _RIVAL_PATIENCE=10**6)
        if why_not == "no gateway":
            (home.path / "gateway.pid").unlink()
        elif why_not == "proxied":
            home.edit(resource=home.servers["notes"]["url"])
            home.config.write_text(home.run("proxy", "notes", "--print-config", "hermes").out)
        else:
            home.expire(after=100)
        assert home.json("keepalive").report["verdict"] == "REFRESH_FIXED"


def test_a_token_that_expires_within_its_pass_is_no_revoked_session(
    home, provider, clock, make_provider
):
    def after_two_hours(_):
        until(lambda: home.read()["expires_at"] > 1)
        clock.skip(2 * HOUR)

    slow = make_provider(now=clock.now, faults={"/token": after_two_hours}, token_life=DAY)
    home.plant(provider, expires_at=1)
    home.plant(slow, "slow", expires_at=1)
    assert [each["verdict"] for each in home.json("keepalive").json["servers"]] == [
        "REFRESH_FIXED"
    ] * 2


@pytest.mark.usefixtures("logged_in")
def test_a_login_made_during_a_pass_does_not_get_the_old_ones_verdict(
    home, provider, make_provider
):
    slow = make_provider()
    home.plant(slow, "slow", expires_at=1)
    home.expire()
    provider.revoke_grants()
    with slow.holding_replies():
        process = home.start("keepalive", "--only-changes", "--json")
        until(lambda: provider.refreshes)
        home.login(provider)
    assert home.finish(process).json["changes"] == []
    assert home.json("status", "notes").ruling == ("TOKEN_OK", "accepted")
