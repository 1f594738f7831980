"""logout ends every grant that the home has held, and says what it could not end."""

import json
from urllib.parse import parse_qs

import pytest

from mcp_oauth_tools.clock import HOUR, stamp
from tests.support.replies import Reply, oauth_error, times


def alive(provider):
    return [not grant.is_revoked for grant in provider.grants]


def logout(home, *flags):
    return home.json("logout", "notes", *flags)


def replaced(home):
    return home.json("status").report["replaced_grants"]


class TestReplacedGrants:
    def test_a_login_revokes_nothing_and_logout_revokes_all(self, home, provider):
        home.plant(provider)
        home.login(provider)
        home.login(provider)
        assert (alive(provider), len(replaced(home))) == ([True] * 3, 2)
        for name in ([], ["notes"]):
            assert "2 earlier grants may still be alive" in home.run("status", *name).out

        result = logout(home)

        assert (result.json["revoked"], result.findings) == (True, {})
        assert (alive(provider), home.secrets_on_disk()) == ([False] * 3, [])

    def test_each_goes_to_its_own_issuer(self, home, provider, make_provider):
        home.login(provider)
        successor = make_provider()
        successor.access_tokens = provider.access_tokens
        provider.resource_metadata["authorization_servers"] = [successor.issuer]
        home.login(provider)
        assert logout(home).json["revoked"]
        for each in (provider, successor):
            assert (alive(each), len(each.seen("/revoke"))) == ([False], 2)

    def test_a_client_with_a_new_secret_revokes_with_that(self, home, provider):
        for _ in range(2):
            client = ("--client-id", "app", "--client-secret-stdin")
            home.login(provider, *client, stdin=provider.add_client("app"))
        assert (logout(home).findings, alive(provider)) == ({}, [False, False])

    @pytest.mark.parametrize("flags", [[], ["--force"]])
    @pytest.mark.usefixtures("logged_in")
    def test_one_that_fails_is_kept_and_does_not_spare_the_login(self, home, provider, flags):
        home.login(provider)
        provider.faults["/revoke"] = times(1, Reply(503))
        error = logout(home).error
        assert ("earlier grant" in error["message"], alive(provider)) == (True, [True, False])
        assert len(replaced(home)) == 1
        provider.faults["/revoke"] = times(len(flags), Reply(503))
        assert logout(home, *flags).json["revoked"] == (not flags)
        assert (alive(provider), home.secrets_on_disk()) == ([bool(flags), False], [])

    @pytest.mark.parametrize("token_works", [True, False])
    @pytest.mark.usefixtures("logged_in")
    def test_a_refused_one_is_revoked_too_and_shown_only_if_it_worked(
        self, home, provider, token_works
    ):
        home.expire(after=300) if token_works else provider.drop_access_tokens()
        provider.faults["/token"] = times(1, oauth_error("invalid_grant"))
        assert home.run("keepalive").code == 4
        home.login(provider)
        assert len(replaced(home)) == token_works
        assert (logout(home).json["revoked"], alive(provider)) == (True, [False, False])

    @pytest.mark.usefixtures("logged_in")
    def test_so_is_one_that_hermes_own_login_replaced(self, home, provider):
        home.plant(provider)
        home.run("keepalive")
        assert len(replaced(home)) == 1
        assert (logout(home).json["revoked"], alive(provider)) == (True, [False, False])

    def test_even_with_the_same_client_where_tokens_do_not_rotate(self, home, provider):
        provider.rotates = False
        home.plant(provider, expires_at=1)
        home.run("keepalive")
        home.plant(provider)
        assert (logout(home).json["revoked"], alive(provider)) == (True, [False, False])

    @pytest.mark.usefixtures("logged_in")
    def test_but_not_one_that_a_clone_has_gone_on_with(self, home, provider):
        clone = home.clone()
        home.login(provider)
        assert logout(home).findings["not_revoked"]["command"].endswith("--profile clone")
        assert alive(provider) == [True, False]
        assert logout(clone).json["revoked"]

    @pytest.mark.parametrize("how", ["login", "removal"])
    @pytest.mark.usefixtures("logged_in")
    def test_a_clone_with_a_spent_token_has_not_gone_on_with_it(self, home, provider, how):
        home.clone()
        home.expire()
        home.diagnose("--write")
        home.login(provider) if how == "login" else home.remove_as_hermes()
        assert (logout(home).json["revoked"], any(alive(provider))) == (True, False)

    @pytest.mark.usefixtures("logged_in")
    def test_they_are_the_holders_to_revoke_and_not_its_copys(self, home, provider):
        home.login(provider)
        first, _ = home.clone(), home.clone("second")
        assert (logout(first).json["revoked"], provider.seen("/revoke")) == (False, [])
        assert (logout(home).json["revoked"], alive(provider)) == (True, [False, False])


class TestAServerThatHermesRemoved:
    @pytest.fixture(autouse=True, params=["by us", "by Hermes"])
    def rotated(self, request, home, provider):
        home.login(provider) if request.param == "by us" else home.plant(provider)
        provider.drop_access_tokens()
        assert home.run("keepalive").code == 0

    @pytest.mark.parametrize("passes", [0, 2])
    def test_gets_no_link_and_logout_revokes_it(self, home, provider, passes):
        home.remove_as_hermes()
        del provider.requests[:]
        for _ in range(passes):
            result = home.run("keepalive", "--only-changes")
            assert (result.code, result.out, provider.requests) == (0, "", [])
            assert home.json("keepalive", "notes", "--only-changes").json["changes"] == []
        assert "mcp-oauth logout notes" in home.run("status").out
        (leftover,) = home.json("status").json["leftovers"]

        result = home.follow(leftover["findings"][0]["command"])

        assert (result.json["revoked"], result.json["removed"], result.findings) == (True, True, {})
        assert (alive(provider), home.secrets_on_disk()) == ([False], [])
        assert home.json("status").json["leftovers"] == []

    def test_logout_says_if_hermes_may_have_had_a_newer_token(self, home, clock):
        clock.skip(2 * HOUR)
        home.remove_as_hermes()
        result = logout(home)
        assert not result.json["revoked"]
        assert "may still be alive" in result.findings["not_revoked"]["message"]

    def test_a_new_login_keeps_the_old_grant_for_logout(self, home, provider):
        home.remove_as_hermes()
        home.login(provider)
        assert (logout(home).json["revoked"], alive(provider)) == (True, [False, False])

    def test_from_a_clone_is_still_the_originals(self, home, provider):
        clone = home.clone()
        clone.remove_as_hermes()
        provider.drop_access_tokens()
        assert home.run("keepalive", "--all-profiles").code == 0
        assert (logout(clone).json["revoked"], alive(provider)) == (False, [True])


def test_a_spare_with_only_the_fields_of_the_first_release(home, provider):
    provider.rotates = False
    home.plant(provider, expires_at=1)
    home.run("keepalive")
    path = home.path / "mcp-tokens/mcp-oauth/notes.spare.json"
    names = ("format", "client_id", "issuer", "digest", "rotates", "refresh_token")
    path.write_text(json.dumps({name: json.loads(path.read_text())[name] for name in names}))
    home.remove_as_hermes()
    assert (logout(home).json["revoked"], alive(provider)) == (True, [False])


@pytest.mark.usefixtures("logged_in")
def test_a_corrupt_token_file_is_revoked_with_the_spare_once_forced(home, provider):
    home.file().write_text("{")
    assert logout(home).error["code"] == "revocation_failed"
    assert (logout(home, "--force").code, alive(provider)) == (0, [False])


@pytest.mark.usefixtures("logged_in")
class TestProviders:
    def test_the_python_sdk_wants_an_empty_secret(self, home, provider):
        def needs_the_field(request):
            has_it = "client_secret" in parse_qs(request.body.decode(), keep_blank_values=True)
            return not has_it and oauth_error("invalid_request", "client_secret: Field required")

        provider.faults["/revoke"] = needs_the_field
        assert (logout(home).json["revoked"], alive(provider)) == (True, [False])

    @pytest.mark.parametrize(
        ("reply", "cause"),
        [
            (oauth_error("unsupported_grant_type"), "no way to revoke"),
            (oauth_error("invalid_client", "Client not found", 401), "no longer accepts"),
        ],
    )
    def test_cloudflare_cannot_revoke(self, home, provider, reply, cause):
        provider.faults["/revoke"] = reply
        result = logout(home)
        assert (result.json["revoked"], home.secrets_on_disk()) == (False, [])
        assert cause in result.findings["not_revoked"]["message"]
        assert "log in again" not in result.out.lower()

    def test_an_outage_in_an_invalid_grant_is_no_revocation(self, home, provider):
        provider.faults["/revoke"] = oauth_error("invalid_grant", status=503)
        assert logout(home).error["code"] == "revocation_failed"


def test_a_jwt_outlives_its_revocation(home, provider):
    provider.audience, provider.now = provider.url, lambda: 4_000_000_000
    home.login(provider)
    result = logout(home)
    until = result.findings["token_outlives_logout"]["message"]
    assert (result.json["revoked"], stamp(4_000_003_600) in until) == (True, True)
