"""One login, from discovery to logout, at each of the libraries that real servers are built on."""

from contextlib import contextmanager

import pytest

from tests.interop.programs import assert_hermes_connects, hermes
from tests.interop.servers.adapter import Grant
from tests.interop.servers.cloudflare import Cloudflare0, Cloudflare1
from tests.interop.servers.oauth_proxy import FastMcp3, FastMcp4
from tests.interop.servers.typescript_sdk import Everything, SdkDemo
from tests.support.home import Home
from tests.support.result import assert_no_secret
from tests.support.stdio_client import StdioClient, text_of

ACCEPTED = ("TOKEN_OK", "accepted")
DEAD = ("REFRESH_DEAD", "grant_refused")


class WatchedHome(Home):
    """Learns what the server has issued before it checks a command's output for secrets."""

    def __init__(self, path, server):
        super().__init__(path)
        self.server = server

    def finish(self, *args, **options):
        result = super().finish(*args, **options)
        self.server.issued()
        assert_no_secret(result.out + result.err)
        return result

    @property
    def grant(self):
        return Grant(self.read(), self.read("client.json"))


@pytest.fixture(params=[Cloudflare1, Cloudflare0, FastMcp4, FastMcp3, SdkDemo, Everything])
def server(request):
    with request.param().running() as running:
        yield running


def test_a_logins_whole_life(server, tmp_path):
    home = WatchedHome(tmp_path / "hermes", server)
    discovery_foretells_a_login(home, server)
    log_in(home, server, server.url)
    hermes_connects(home, server)
    hermes_refreshes_and_we_read_that(home, server)
    we_refresh_and_hermes_reads_that(home, server)
    keepalive_refreshes_only_when_due(home, server)
    the_proxy_refreshes_and_calls_a_tool(home, server)
    a_revocation_behind_our_back_is_noticed(home, server)
    grants = two_more_logins_mend_it(home, server)
    logout_ends_them_both(home, server, grants)


def test_hermes_fails_by_itself_at_cloudflare_0_as_we_warn(tmp_path):
    with Cloudflare0().running() as server:
        home = WatchedHome(tmp_path / "hermes", server)
        home.configure(url=server.url, auth="oauth")
        result = home.json("exchange", server.consent(home.authorize("notes")))
        assert_hermes_connects(home)
        home.expire()
        with issuing(0, home, server):
            assert "Connection failed" in hermes(home, "mcp", "test", "notes")
        with issuing(1, home, server):
            home.follow(result.findings["hermes_refresh_risk"]["command"])
            assert_hermes_connects(home)


@contextmanager
def issuing(count, home, server):
    """So many tokens are issued meanwhile, and the home then holds the newest."""

    def replies():
        return [reply for reply in server.issued() if "access_token" in reply]

    before = len(replies())
    yield
    after = replies()
    assert len(after) - before == count
    assert home.read()["refresh_token"] == after[-1]["refresh_token"]


def assert_healthy(result, ruling=ACCEPTED):
    assert (result.ruling, result.findings, result.code) == (ruling, {}, 0), result


def call_through_the_proxy(home, server):
    with StdioClient(home.start("proxy", "notes")) as client:
        client.connect()
        answer = client.call("echo", message="hello")
        server.issued()  # In time for the check of standard error.
    assert_no_secret(str([answer, client.heard]))
    return answer


def discovery_foretells_a_login(home, server):
    outlook = home.json("discover", server.url).json
    assert (outlook["login"], outlook["refresh_token"]) == ("works", "expected"), outlook["steps"]
    assert (outlook["findings"], server.issued()) == ([], [])


def log_in(home, server, *url):
    callback = server.consent(home.authorize("notes", *url))
    with issuing(1, home, server):
        assert_healthy(home.json("exchange", callback))
    assert home.read("client.json")["token_endpoint_auth_method"] == server.auth_method


def hermes_connects(home, server):
    assert ("command" in home.servers["notes"]) == server.hermes_needs_proxy
    with issuing(0, home, server):
        assert_hermes_connects(home)


def hermes_refreshes_and_we_read_that(home, server):
    home.expire()
    with issuing(1, home, server):
        assert_hermes_connects(home)
    with issuing(0, home, server):
        assert_healthy(home.diagnose())


def we_refresh_and_hermes_reads_that(home, server):
    home.expire()
    with issuing(1, home, server):
        assert_healthy(home.diagnose("--write"), ("REFRESH_FIXED", "token_expired"))
    with issuing(0, home, server):
        assert_hermes_connects(home)
    home.expire()
    with issuing(1, home, server):  # Our refresh token serves it too.
        assert_hermes_connects(home)


def keepalive_refreshes_only_when_due(home, server):
    with issuing(0, home, server):
        assert_healthy(home.json("keepalive"))
    home.expire(after=300)
    with issuing(1, home, server):
        assert_healthy(home.json("keepalive"), ("REFRESH_FIXED", "token_expiring"))


def the_proxy_refreshes_and_calls_a_tool(home, server):
    home.expire()
    with issuing(1, home, server):
        assert text_of(call_through_the_proxy(home, server)) == "Echo: hello"


def a_revocation_behind_our_back_is_noticed(home, server):
    with issuing(1, home, server):  # The request that later shows a grant dead works on a live one.
        home.edit(**server.refresh(home.grant))
    server.revoke_every_grant()
    assert server.status_for(home.grant) == server.status_once_revoked
    assert home.diagnose().ruling == DEAD
    home.expire()
    result = home.diagnose()
    assert (result.ruling, result.report["next_step"]["command"]) == (DEAD, "mcp-oauth login notes")
    assert home.json("keepalive").ruling == DEAD
    trouble = call_through_the_proxy(home, server)["error"]["data"]
    assert trouble["reason"] == "grant_refused"
    assert trouble["authorize_url"].startswith(f"{server.origin}/authorize?")


def two_more_logins_mend_it(home, server):
    """The second replaces a grant that is alive, and whose refresh token Hermes has rotated."""
    log_in(home, server)
    home.expire()
    with issuing(1, home, server):
        assert_hermes_connects(home)
    replaced = home.grant
    log_in(home, server)
    return replaced, home.grant


def logout_ends_them_both(home, server, grants):
    assert [server.status_for(grant) for grant in grants] == [200, 200]
    result = home.json("logout", "notes")
    assert (result.json["revoked"], tuple(result.findings)) == (True, server.logout_findings)
    assert [server.status_for(grant) for grant in grants] == [server.status_after_logout] * 2
    assert [server.refresh(grant).get("error") for grant in grants] == ["invalid_grant"] * 2
    assert server.upstream_grants() == server.upstream_grants_after_logout
    assert home.secrets_on_disk() == []
    assert home.diagnose().ruling == ("NOT_LOGGED_IN", "no_token")
