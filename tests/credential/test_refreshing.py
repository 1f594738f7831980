"""Replies that are lost, and refusals that do not mean what they seem to."""

import json
import os
import time

import pytest

from tests.support import injected
from tests.support.home import approve
from tests.support.provider import jwt
from tests.support.replies import Reply, hang_up, oauth_error, page, silence

FIXED = ("REFRESH_FIXED", "token_rejected")
LOSSES = {
    "hang-up": hang_up,
    "502": lambda: Reply(502),
    "504": lambda: page(504, "Gateway Time-out"),
    "cut with a length": lambda: Reply(200, iter([b'{"access_']), {"Content-Length": 99}),
    "cut without one": lambda: Reply(200, iter([b'{"access_'])),
}


def refresh(home, provider):
    provider.drop_access_tokens()
    return home.diagnose("--write")


class TestLostReplies:
    @pytest.mark.parametrize("loss", LOSSES)
    @pytest.mark.usefixtures("logged_in")
    def test_one_more_try_meets_the_providers_grace(self, home, provider, loss):
        provider.grace = 30
        provider.lose_replies(1, LOSSES[loss])
        assert (refresh(home, provider).ruling, len(provider.refreshes)) == (FIXED, 2)
        assert home.read()["refresh_token"] == provider.grants[0].refresh_token

    @pytest.mark.usefixtures("logged_in")
    def test_without_grace_the_verdict_says_what_happened(self, home, provider):
        provider.lose_replies(1, hang_up)
        for _ in range(2):
            result = refresh(home, provider)
            assert result.ruling == ("REFRESH_DEAD", "reply_lost")
            assert "reply to our refresh was lost" in result.report["summary"]

    @pytest.mark.usefixtures("logged_in")
    def test_a_later_refusal_is_put_down_to_it_too(self, home, provider):
        provider.lose_replies(2, hang_up)
        assert refresh(home, provider).ruling == ("INCONCLUSIVE", "connection_lost")
        assert len(provider.refreshes) == 2
        assert refresh(home, provider).ruling == ("REFRESH_DEAD", "reply_lost")

    @pytest.mark.usefixtures("logged_in")
    def test_but_not_to_a_request_that_was_turned_away(self, home, provider):
        provider.faults["/token"] = Reply(503)
        assert (refresh(home, provider).code, len(provider.refreshes)) == (6, 1)
        provider.faults.clear()
        provider.revoke_grants()
        assert refresh(home, provider).ruling == ("REFRESH_DEAD", "grant_refused")

    def test_silence_uses_up_the_one_deadline_and_no_more_logins_are_risked(self, home, provider):
        for number in range(12):
            home.plant(provider, f"s{number}", expires_at=1)
        provider.drop_access_tokens()
        provider.faults["/token"] = silence
        home.inject(injected.assign, "oauth.token", SPENDING_TIMEOUT=1.5)
        reports = home.json("keepalive").json["servers"]
        assert ({each["reason"] for each in reports}, len(provider.refreshes)) == ({"timeout"}, 8)

    def test_each_try_has_its_own_proof_and_assertion(self, home, provider, tmp_path):
        def lost():
            path.write_text(assertions[1])
            return hang_up()

        path, assertions = tmp_path / "workload.jwt", [jwt(), jwt()]
        path.write_text(assertions[0])
        provider.lose_replies(1, lost)
        options = ("--grant", "jwt-bearer", "--assertion-file", path, "--dpop")
        assert home.run("login", "notes", provider.url, *options).code == 0
        tries = provider.seen("/token")
        assert [each.form["assertion"] for each in tries] == assertions
        assert len({each.headers["DPoP"] for each in tries}) == 2

    def test_a_code_that_was_spent_so_gets_a_new_link(self, home, provider):
        provider.lose_replies(1, hang_up)
        error = home.json("exchange", approve(home.authorize("notes", provider.url))).error
        assert (error["code"], "reply was lost" in error["message"]) == ("code_expired", True)
        assert home.json("exchange", approve(error["authorize_url"])).code == 0


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("Server error '503 Service Unavailable' for url 'https://a.example/t'", "server_error"),
        ("Client error '429 Too Many Requests' for url 'https://a.example/t'", "server_error"),
        ("All connection attempts failed", "server_error"),
        ("[Errno -2] Name or service not known", "server_error"),
        ("temporarily_unavailable: ", "server_error"),
        ("", "server_error"),
        ("invalid_grant: grant request is invalid", "grant_refused"),
        ("invalid_grant: Session timed out", "grant_refused"),
        ("Client error '400 Bad Request' for url 'https://a.example/503'", "grant_refused"),
        ("server_error: the refresh token was revoked", "grant_refused"),
    ],
)
def test_fastmcp_passes_on_an_outage_as_invalid_grant(home, provider, words, reason):
    home.plant(provider)
    provider.faults["/token"] = oauth_error("invalid_grant", f"Upstream refresh failed: {words}")
    assert refresh(home, provider).report["reason"] == reason


@pytest.mark.parametrize(
    "body",
    [
        {"error": "invalid_request", "error_message": "Refresh token has expired"},
        {"error": "invalid_request", "message": "The refresh token is invalid."},
        {"error": {"code": "invalid_grant", "message": "No"}},
        {"code": 400, "error_code": "refresh_token_not_found", "msg": "Not found"},
        {"errors": [{"detail": "Invalid refresh token"}]},
    ],
    ids=json.dumps,
)
def test_the_cause_is_read_from_whichever_field(home, provider, body):
    home.plant(provider)
    provider.faults["/token"] = Reply(400, body)
    assert refresh(home, provider).ruling == ("REFRESH_DEAD", "grant_refused")


@pytest.mark.usefixtures("logged_in")
class TestARefusalThatNamesNoCause:
    METABASE = oauth_error("invalid_request", "The token request is invalid.")

    @pytest.mark.parametrize("refusal", [METABASE, Reply(400, "no")])
    def test_is_a_dead_grant_once_it_keeps_repeating(self, home, provider, refusal):
        provider.faults["/token"] = refusal
        results = [refresh(home, provider) for _ in range(3)]
        assert [result.code for result in results] == [6, 6, 4]
        assert results[2].ruling == ("REFRESH_DEAD", "refusal_repeats")
        provider.faults.clear()
        assert refresh(home, provider).ruling == FIXED

    def test_but_not_while_the_token_works(self, home, provider):
        provider.faults["/token"] = self.METABASE
        home.expire()
        assert [home.diagnose().report["verdict"] for _ in range(4)] == ["TOKEN_OK"] * 4

    @pytest.mark.parametrize("fault", [page(200, "Back soon"), Reply(403, {"message": "Denied"})])
    def test_nor_where_it_is_not_the_providers(self, home, provider, fault):
        provider.faults["/token"] = fault
        assert [refresh(home, provider).code for _ in range(4)] == [6] * 4


@pytest.mark.usefixtures("logged_in")
def test_the_typescript_sdk_answers_an_expired_token_with_500(home, provider):
    provider.mcp.rejection = oauth_error("server_error", "Internal Server Error", 500)
    home.expire()
    assert refresh(home, provider).ruling == ("REFRESH_FIXED", "token_expired")


def refuse_resource(provider, refusal):
    provider.default_resource = provider.url
    provider.faults["/token"] = lambda request: "resource" in request.form and refusal


class TestResourceAndScope:
    @pytest.mark.parametrize(
        "refusal",
        [
            oauth_error("invalid_target"),
            oauth_error("invalid_grant", "AADSTS9010010: The parameter does not match the scopes"),
            oauth_error("invalid_request", 'unknown field "resource"'),
        ],
    )
    def test_a_refused_resource_is_left_out_from_then_on(self, home, provider, refusal):
        provider.audience = "api://notes"
        home.login(provider)
        refuse_resource(provider, refusal)
        for _ in range(2):
            result = refresh(home, provider)
            assert result.ruling == FIXED
        sent = [("resource" in form, form.get("scope")) for form in provider.refreshes]
        assert sent == [(True, None), (False, "read"), (False, "read")]
        assert "resource" in result.findings["hermes_refresh_risk"]["message"]

    def test_a_token_for_another_audience_goes_nowhere(self, home, provider):
        provider.audience = "api://notes"
        home.login(provider)
        old, provider.audience = home.read()["access_token"], "api://directory"
        refuse_resource(provider, oauth_error("invalid_target"))
        assert refresh(home, provider).ruling == ("SETUP_BROKEN", "foreign_audience")
        (new,) = provider.access_tokens
        assert not any(new in str(request.headers) for request in provider.requests)
        assert new not in home.secrets_on_disk()
        tokens = [home.read()[name] for name in ("access_token", "refresh_token")]
        assert tokens == [old, provider.grants[0].refresh_token]

    def test_not_where_the_login_may_have_been_for_another_resource(self, home, provider):
        home.plant(provider)
        refuse_resource(provider, oauth_error("invalid_target"))
        assert refresh(home, provider).ruling == ("SETUP_BROKEN", "invalid_target")
        assert len(provider.refreshes) == 1

    @pytest.mark.usefixtures("logged_in")
    def test_entra_under_another_host_gets_its_scope(self, home, provider):
        refusal = oauth_error("invalid_request", "AADSTS90009: a token for itself, by resource")
        provider.faults["/token"] = lambda request: "scope" not in request.form and refusal
        assert [refresh(home, provider).ruling for _ in range(2)] == [FIXED] * 2
        assert [form.get("scope") for form in provider.refreshes] == [None, "read", "read"]
        provider.faults["/token"] = refusal
        assert (refresh(home, provider).code, len(provider.refreshes)) == (6, 4)


class TestSalesforceStatesItsExpiryOnlyInTheJwt:
    def test_it_is_stored_for_hermes_too(self, home, provider):
        provider.audience, provider.token_reply = provider.url, {"expires_in": None}
        home.login(provider)
        assert home.read()["expires_at"] == pytest.approx(time.time() + 3600, abs=120)

    @pytest.mark.parametrize(("left", "refreshes"), [(3000, 0), (100, 1)])
    def test_a_login_that_hermes_made_is_refreshed_ahead_of_it(
        self, home, provider, left, refreshes
    ):
        provider.audience, provider.token_life = provider.url, left
        home.plant(provider, expires_at=None, expires_in=None)
        os.utime(home.file(), (issued := time.time() + left - 3600, issued))
        assert (home.run("keepalive").code, len(provider.refreshes)) == (0, refreshes)


class TestServerThatThrowsAtUnknownTokens:
    @pytest.fixture(autouse=True)
    def _known_for_it(self, home, provider):
        provider.mcp.rejection = Reply(500)
        home.login(provider)
        home.diagnose()

    def test_a_revoked_grant_is_dead_before_its_expiry(self, home, provider):
        provider.revoke_grants()
        assert [home.diagnose().ruling for _ in range(2)] == [("REFRESH_DEAD", "grant_refused")] * 2

    def test_a_real_outage_costs_one_refresh(self, home, provider):
        provider.faults["/mcp"] = Reply(500)
        rulings = {home.diagnose("--write").ruling for _ in range(3)}
        assert (rulings, len(provider.refreshes)) == ({("INCONCLUSIVE", "server_error")}, 1)
