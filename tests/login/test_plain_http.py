"""--allow-http. The private names resolve to loopback, and no public address is connected to."""

import pytest

from tests.support import injected
from tests.support.home import approve
from tests.support.replies import Reply, times

HOST, PUBLIC = "notes.docker.test", "93.184.216.34"


@pytest.fixture
def server(home, provider):
    home.inject(injected.resolve_names, {HOST: ["fe80::1", "127.0.0.1"], "public.test": [PUBLIC]})
    return provider.go_by(HOST)


def exceptions(home):
    return home.json("status", "notes").report["exceptions"]


def test_a_whole_login_that_takes_no_proxy(home, server, make_provider):
    proxy = make_provider()
    home.env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), proxy.origin)
    assert home.refusal(server)["code"] == "insecure_url"
    assert home.json("discover", server.url).error["code"] == "insecure_url"
    assert server.requests == []

    assert home.json("discover", server.url, "--allow-http").json["login"] == "works"
    home.login(server, "--allow-http")
    assert (home.refreshes(), exceptions(home)) == (True, {"allow_http": True})
    assert home.json("exchange", approve(home.authorize("notes"))).code == 0
    assert home.run("headers", "notes").code == 0
    assert home.refusal(server, "--no-allow-http")["code"] == "insecure_url"
    assert home.json("logout", "notes").json["revoked"]
    assert home.refusal(server)["code"] == "insecure_url"
    assert proxy.requests == []


@pytest.mark.parametrize("endpoint", ["token", "authorization", "registration"])
def test_never_to_a_public_address(home, server, endpoint):
    server.metadata[f"{endpoint}_endpoint"] = "http://public.test/path"
    assert "plain HTTP to a public address" in home.refusal(server, "--allow-http")["message"]


def test_nor_once_the_name_has_moved_to_one(home, server):
    home.login(server, "--allow-http")
    home.inject(injected.resolve_names, {HOST: [PUBLIC]})
    assert home.diagnose().ruling == ("SETUP_BROKEN", "insecure_url")


def test_for_a_login_that_hermes_made(home, server):
    home.plant(server)
    refused = home.diagnose()
    assert (refused.ruling, server.requests) == (("SETUP_BROKEN", "insecure_url"), [])
    assert "--write --allow-http" in refused.report["next_step"]["message"]
    assert home.run("headers", "notes").code == 1
    assert home.diagnose("--allow-http").code == 2

    assert home.diagnose("--write", "--allow-http").ruling == ("TOKEN_OK", "accepted")
    assert (home.refreshes(), exceptions(home)) == (True, {"allow_http": True})
    assert home.json("exchange", approve(home.authorize("notes"))).code == 0
    assert exceptions(home) == {"allow_http": True}


def test_it_is_for_that_one_server(home, server, make_provider):
    home.plant(server)
    home.diagnose("--write", "--allow-http")
    other = make_provider().go_by(HOST)
    home.configure(url=other.url)
    assert (home.diagnose().ruling, other.requests) == (("SETUP_BROKEN", "insecure_url"), [])


def test_it_does_not_pass_to_another_issuer(home, server, make_provider):
    home.login(server, "--allow-http")
    other = make_provider().go_by(HOST)
    server.resource_metadata["authorization_servers"] = [other.issuer]
    assert (home.refusal(server)["code"], other.seen("/register")) == ("insecure_url", [])


def test_with_a_key(home, server):
    command = ("use-key", "notes", server.url)
    assert home.json(*command, stdin=server.add_key()).error["code"] == "insecure_url"
    home.run(*command, "--allow-http", stdin=server.add_key())
    assert home.diagnose().ruling == ("TOKEN_OK", "key_accepted")


def test_for_a_key_that_is_already_in_the_config(home, server):
    home.configure(url=server.url, headers={"Authorization": f"Bearer {server.add_key()}"})
    assert home.diagnose("--write", "--allow-http").ruling == ("TOKEN_OK", "key_accepted")


def test_it_is_not_remembered_for_a_public_address(home, server):
    home.plant(server)
    home.configure(url="http://public.test/mcp")
    assert home.diagnose("--write", "--allow-http").error["code"] == "insecure_url"
    assert exceptions(home) == {}


def test_what_hermes_has_removed_can_still_be_revoked(home, server, make_provider):
    issuer = make_provider(resource_metadata={"resource": server.url}).go_by(HOST)
    server.access_tokens = issuer.access_tokens
    home.plant(issuer)
    home.configure(url=server.url)
    home.diagnose("--write", "--allow-http")
    home.remove_as_hermes()
    issuer.faults["/revoke"] = times(1, Reply(503))
    assert [home.run("logout", "notes").code for _ in range(2)] == [1, 0]
    assert issuer.grants[0].is_revoked
