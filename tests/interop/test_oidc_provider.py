"""Each kind of login, against a certified provider and a server on the official SDK."""

from joserfc.jwk import RSAKey

from tests.interop.certified import certified_with_server
from tests.interop.programs import assert_hermes_connects
from tests.support.home import query_of


def renews(home, certified):
    home.expire()
    result = home.diagnose("--write")
    certified.note_secrets(home, result.out)
    return result.ruling == ("REFRESH_FIXED", "token_expired")


def test_hermes_uses_our_login_and_we_read_its_refresh(home, certified):
    report = certified.login(home).json
    assert (report["verdict"], report["has_refresh_token"], report["findings"]) == (
        "TOKEN_OK",
        True,
        [],
    )
    assert_hermes_connects(home)
    home.expire()
    ours = home.read()

    assert_hermes_connects(home)

    certified.note_secrets(home)
    assert home.read()["refresh_token"] != ours["refresh_token"]
    result = home.diagnose()
    assert (result.ruling, result.findings) == (("TOKEN_OK", "accepted"), {})
    assert renews(home, certified)


def test_a_repeated_paste_does_not_revoke_the_login(home, certified):
    callback = certified.consent(home.authorize("notes", certified.url))
    assert [home.run("exchange", callback).code for _ in range(2)] == [0, 0]
    assert certified.is_active(home.read()["refresh_token"])


def test_a_client_made_beforehand(home, certified):
    certified.login(
        home, "--client-id", "made-beforehand", "--client-secret-stdin", stdin=certified.secret
    )
    assert renews(home, certified)
    home.expire()
    assert_hermes_connects(home)


def test_the_device_flow(home, certified):
    link = home.authorize("notes", certified.url, "--device")
    assert home.json("exchange", "--device", "notes").error["code"] == "authorization_pending"
    certified.consent(link)
    assert home.json("exchange", "--device", "notes").json["has_refresh_token"]
    assert renews(home, certified)
    assert_hermes_connects(home)


def test_client_credentials_reach_hermes_through_the_proxy(home, certified):
    options = ["--grant", "client-credentials", "--client-id", "robot", "--client-secret-stdin"]
    assert home.run("login", "notes", certified.url, *options, stdin=certified.secret).code == 0
    assert renews(home, certified)
    home.expire()
    assert_hermes_connects(home)


def test_dpop_with_nonces_reaches_hermes_through_the_proxy(home, certified):
    assert certified.login(home, "--dpop").ruling == ("TOKEN_OK", "accepted")
    assert home.read()["token_type"] == "DPoP"
    assert renews(home, certified)
    home.expire()
    assert_hermes_connects(home)
    home.edit(token_type="Bearer")  # Without its key the token is worthless.
    assert home.diagnose("--no-refresh").report["steps"][0]["outcome"] == "failed"


def test_a_provider_that_requires_pushed_requests(home):
    features = {"pushedAuthorizationRequests": {"requirePushedAuthorizationRequests": True}}
    with certified_with_server(features=features) as certified:
        assert home.json("discover", certified.url).json["login"] == "works"
        link = home.authorize("notes", certified.url)
        assert set(query_of(link)) == {"client_id", "request_uri", "response_type"}
        result = home.json("exchange", certified.consent(link))
        certified.note_secrets(home, result.out)
        assert (result.ruling, result.findings) == (("TOKEN_OK", "accepted"), {})
        assert renews(home, certified)
        assert_hermes_connects(home)


def test_a_private_key_is_named_among_the_clients_two(home, tmp_path):
    keys = [RSAKey.generate_key(2048, {"kid": name}) for name in ("old", "new")]
    client = {
        "client_id": "keyed",
        "token_endpoint_auth_method": "private_key_jwt",
        "jwks": {"keys": [key.as_dict(private=False) for key in keys]},
        "grant_types": ["client_credentials"],
        "response_types": [],
    }
    pem = tmp_path / "new.pem"
    pem.touch(mode=0o600)
    pem.write_bytes(keys[1].as_pem(private=True))
    options = ["--grant", "client-credentials", "--client-id", "keyed", "--private-key", pem]
    with certified_with_server(clients=[client]) as certified:

        def login(key_id):
            return home.json("login", "notes", certified.url, *options, "--key-id", key_id)

        # With no id it would try both keys, so only a wrong one shows that the id is sent.
        assert login("old").error["code"] == "client_refused"
        assert login("new").ruling == ("TOKEN_OK", "accepted")
        assert renews(home, certified)
        token = home.read()["access_token"]
        assert certified.is_active(token)
        assert home.json("logout", "notes").json["revoked"]
        assert not certified.is_active(token)


def test_logout_leaves_a_dead_grant_and_no_secret(home, certified):
    tokens = []
    for _ in range(2):
        certified.login(home)
        tokens += [home.read()[name] for name in ("access_token", "refresh_token")]
    assert list(map(certified.is_active, tokens)) == [True] * 4
    assert home.json("logout", "notes").json["revoked"]
    assert list(map(certified.is_active, tokens)) == [False] * 4
    assert home.secrets_on_disk() == []


def test_the_account_shows_only_where_the_scope_has_openid(home, certified):
    assert certified.login(home).json["account"] is None
    assert certified.login(home, "--add-scope", "openid").json["account"]
    assert "account_changed" not in certified.login(home).findings


def test_a_mistyped_secret_does_not_end_the_grant(home, certified):
    app = ("--client-id", "made-beforehand", "--client-secret-stdin")
    certified.login(home, *app, stdin=certified.secret)
    mistyped = home.json("login", "notes", "--client-secret-stdin", stdin="not-the-secret")
    assert mistyped.error["code"] == "client_refused"
    assert renews(home, certified)
