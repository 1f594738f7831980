"""Servers whose replies are framed, redirected or described in an unusual way."""

import gzip
import json

import pytest

from tests.support.home import approve
from tests.support.replies import Reply, forever, oauth_error, page


@pytest.mark.parametrize("obeys_accept_encoding", [True, False])
def test_a_gzip_reply_with_the_plain_bodys_length(home, provider, obeys_accept_encoding):
    usual = provider.handle

    def handle(request):
        reply = usual(request)
        is_unwanted = obeys_accept_encoding and "gzip" not in request.headers.get("Accept-Encoding")
        if is_unwanted or not isinstance(reply.body, dict):
            return reply
        # Without the padding, a short body grows, and the declared length cuts it off.
        plain = json.dumps(reply.body).encode() + b" " * (0 if obeys_accept_encoding else 500)
        head = (
            f"HTTP/1.1 {reply.status} -\r\nContent-Type: application/json\r\n"
            f"Content-Encoding: gzip\r\nContent-Length: {len(plain)}\r\n\r\n"
        )
        return Reply(None, forever(head.encode() + gzip.compress(plain), b"", 0.2))

    provider.handle = handle
    assert home.login(provider, "--timeout", "2").ruling == ("TOKEN_OK", "accepted")
    assert home.refreshes()


@pytest.mark.parametrize("status", [302, 303, 307])
@pytest.mark.parametrize("is_elsewhere", [True, False])
def test_a_redirect_to_a_sign_in_page_in_place_of_401(
    home, provider, make_provider, status, is_elsewhere
):
    portal = make_provider() if is_elsewhere else provider
    portal.faults["/sign-in"] = page(200, "Sign in")
    redirect = Reply(status, headers={"Location": f"{portal.origin}/sign-in"})
    provider.faults["/mcp"] = lambda request: None if request.headers["Authorization"] else redirect
    assert home.json("discover", provider.url).json["login"] == "works"
    assert home.login(provider).ruling == ("TOKEN_OK", "accepted")
    assert not any(each.headers["Authorization"] for each in portal.seen("/sign-in"))


def test_a_server_that_has_just_moved_is_still_said_to_have(home, provider, make_provider):
    new = make_provider()
    provider.handle = lambda request: Reply(302, headers={"Location": new.origin + request.path})
    assert "If the server moved" in home.refusal(provider)["remedy"]


def test_a_provider_that_lists_only_client_credentials(home, provider):
    provider.metadata["grant_types_supported"] = ["client_credentials"]
    assert "--grant client-credentials" in home.refusal(provider)["remedy"]
    assert home.json("discover", provider.url).json["routes"] == ["client-credentials"]
    insisted = home.json("login", "notes", provider.url, "--grant", "authorization-code")
    assert home.json("exchange", approve(insisted.json["authorize_url"])).ruling[0] == "TOKEN_OK"


@pytest.mark.usefixtures("logged_in")
def test_a_grant_that_has_worked_outranks_that_list(home, provider):
    provider.metadata["grant_types_supported"] = ["client_credentials"]
    assert home.login(provider).ruling[0] == "TOKEN_OK"


@pytest.mark.parametrize("method", ["client_secret_basic", "none"])
def test_a_revocation_endpoint_with_a_method_of_its_own(home, provider, method):
    def revoke(request):
        used = "client_secret_basic" if request.headers["Authorization"] else "none"
        is_right = used == method and "client_secret" not in request.form
        return Reply(200) if is_right else oauth_error("invalid_client", status=401)

    provider.metadata["revocation_endpoint_auth_methods_supported"] = [method]
    provider.faults["/revoke"] = revoke
    app = ("--client-id", "app", "--client-secret-stdin")
    home.login(provider, *app, stdin=provider.add_client("app"))
    assert home.json("logout", "notes").json["revoked"]
