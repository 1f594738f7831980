"""Logins that need no person."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from joserfc import jwt as jose
from joserfc.jwk import RSAKey

from tests.support.provider import jwt
from tests.support.replies import Reply

CLIENT = ("--grant", "client-credentials", "--client-id", "robot")


def test_client_credentials_renew_themselves_behind_the_proxy(home, provider):
    secret = provider.add_client("robot")
    result = home.json(
        "login", "notes", provider.url, *CLIENT, "--client-secret-stdin", stdin=secret
    )
    assert (result.ruling, result.findings) == (("TOKEN_OK", "accepted"), {})
    assert home.servers["notes"]["args"] == [
        "proxy",
        "notes",
        "--url",
        provider.url,
        "--home",
        str(home.path),
        "--in-chat",
    ]
    assert "url" not in home.servers["notes"]

    for command in (
        ["keepalive"],
        ["headers", "notes"],
        ["diagnose", "--all", "--write"],
        ["login", "notes"],
    ):
        provider.drop_access_tokens()
        assert home.run(*command).code == 0
        assert provider.grant_of(home.read()["access_token"])

    provider.add_client("robot")
    provider.drop_access_tokens()
    assert home.diagnose().ruling == ("REFRESH_DEAD", "client_refused")


def test_private_key_jwt(home, provider, tmp_path):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "key.pem").write_bytes(pem)
    provider.metadata["token_endpoint_auth_signing_alg_values_supported"] = ["PS256"]
    assert home.run("login", "notes", provider.url, *CLIENT, "--private-key", "key.pem").code == 0
    assertion = provider.seen("/token")[0].form["client_assertion"]
    claims = jose.decode(assertion, RSAKey.import_key(pem), algorithms=["PS256"]).claims
    assert (claims["iss"], claims["sub"], claims["aud"]) == ("robot", "robot", provider.issuer)

    (tmp_path / "key.pem").write_text("not a key")
    home.expire()
    assert home.diagnose().ruling == ("SETUP_BROKEN", "credential_file")


def test_an_assertion_is_read_again_at_each_renewal(home, provider, tmp_path):
    path, first, second = tmp_path / "workload.jwt", jwt(), jwt()
    path.write_text(f"{first}\n")
    assert (
        home.run(
            "login", "notes", provider.url, "--grant", "jwt-bearer", "--assertion-file", path
        ).code
        == 0
    )
    path.write_text(second)
    home.expire()
    assert home.json("keepalive").findings == {}
    assert [request.form["assertion"] for request in provider.seen("/token")] == [first, second]


def test_an_id_token_goes_to_the_identity_provider_alone(home, provider, make_provider, tmp_path):
    idp, id_token, id_jag = make_provider(), jwt(), jwt()
    idp.faults["/token"] = Reply(200, {"access_token": id_jag, "token_type": "N_A"})
    (tmp_path / "id.jwt").write_text(id_token)
    options = ["--grant", "id-jag", "--client-id", "robot", "--id-token-file", "id.jwt"]
    home.run(
        "login",
        "notes",
        provider.url,
        *options,
        "--idp-issuer",
        idp.issuer,
        "--idp-client-id",
        "app",
    )
    home.expire()
    assert home.run("keepalive").code == 0
    asked = idp.seen("/token")[1].form
    assert (asked["subject_token"], asked["audience"], asked["resource"]) == (
        id_token,
        provider.issuer,
        provider.url,
    )
    assert [request.form["assertion"] for request in provider.seen("/token")] == [id_jag] * 2


@pytest.mark.parametrize("grant", ["client-credentials", "jwt-bearer", "id-jag"])
def test_a_grant_without_its_options_is_wrong_usage(home, provider, grant):
    assert home.json("login", "notes", provider.url, "--grant", grant).code == 2


def test_headers_refuses_a_dpop_login(home, provider):
    provider.token_reply = {"token_type": "DPoP"}
    assert home.login(provider, "--dpop").findings == {}
    assert home.servers["notes"]["args"][0] == "proxy"
    assert provider.seen("/mcp")[-1].headers["Authorization"] is None
    assert "DPoP" in provider.seen("/token")[0].headers
    result = home.run("headers", "notes")
    assert (result.code, result.out, "DPoP" in result.err) == (1, "", True)
