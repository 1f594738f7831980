"""Each kind of login, against a certified provider and a server on the official SDK."""

from tests.interop.programs import assert_hermes_connects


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


def test_logout_leaves_a_dead_grant_and_no_secret(home, certified):
    tokens = []
    for _ in range(2):
        certified.login(home)
        tokens += [home.read()[name] for name in ("access_token", "refresh_token")]
    assert list(map(certified.is_active, tokens)) == [True] * 4
    assert home.json("logout", "notes").json["revoked"]
    assert list(map(certified.is_active, tokens)) == [False] * 4
    assert home.secrets_on_disk() == []
