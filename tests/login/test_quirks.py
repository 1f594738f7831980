"""Providers that are known by their issuer. Each name resolves to an imitation on loopback."""

import json

import pytest
from joserfc import jws

from tests.support.home import query_of


@pytest.mark.parametrize(
    "host", ["cognito-idp.eu-west-1.amazonaws.com", "login.microsoftonline.com", "a.ciamlogin.com"]
)
def test_pkce_that_is_known_needs_no_exception(home, hosted, host):
    provider = hosted(host, metadata={"code_challenge_methods_supported": None})
    assert home.json("discover", provider.url).json["login"] == "works"
    home.login(provider)
    assert home.json("status").report["exceptions"] == {}


@pytest.mark.parametrize("host", ["notciamlogin.com", "login.microsoftonline.com.other.test"])
def test_a_name_that_is_only_alike_gets_no_quirk(home, hosted, host):
    provider = hosted(host, metadata={"code_challenge_methods_supported": None})
    assert home.refusal(provider)["code"] == "pkce_unadvertised"


@pytest.mark.parametrize(
    ("host", "parameter", "value"),
    [
        ("www.dropbox.com", "token_access_type", "offline"),
        ("accounts.google.com", "access_type", "offline"),
        ("login.salesforce.com", "redirect_uri", "http://localhost:8765/callback"),
        ("projects.motionapp.com", "redirect_uri", "http://localhost:8765/callback"),
        ("mcp.reclaim.ai", "redirect_uri", "http://localhost:8765/callback"),
    ],
)
def test_the_plain_command_asks_as_the_provider_needs(home, hosted, host, parameter, value):
    provider = hosted(host)
    home.login(provider)
    assert provider.seen("/authorize")[0].query[parameter] == value


def test_the_users_word_comes_first(home, hosted):
    uri = "https://mine.test/callback"
    link = home.authorize("notes", hosted("login.salesforce.com").url, "--redirect-uri", uri)
    assert query_of(link)["redirect_uri"] == uri


def test_discover_knows_that_figma_turns_us_away(home, hosted):
    assert home.json("discover", hosted("api.figma.com").url).json["login"] == "needs_client"


@pytest.mark.parametrize("host", ["login.microsoftonline.com", "mine.okta.com"])
def test_an_assertion_names_the_endpoint_that_it_goes_to(home, hosted, host):
    provider, client = hosted(host), ["--grant", "client-credentials", "--client-id", "robot"]
    home.run("login", "notes", provider.url, *client, "--private-key", home.env["SSL_CERT_FILE"])
    home.run("logout", "notes")
    for path in ("/token", "/revoke"):
        assertion = jws.extract_compact(provider.seen(path)[0].form["client_assertion"].encode())
        assert json.loads(assertion.payload)["aud"] == provider.origin + path
