"""use-key and logout."""

import pytest

from tests.support.home import approve
from tests.support.replies import Reply, page


@pytest.mark.usefixtures("logged_in")
def test_there_and_back(home, provider):
    env, config, key = home.path / ".env", home.config.read_text(), provider.add_key()
    env.write_bytes(before := b"# caf\xe9\r\nOTHER='two\r\nlines'\r\n\r\nLAST=1")

    result = home.json("use-key", "notes", stdin=f"Bearer {key}\n")

    assert (result.ruling, result.findings) == (("TOKEN_OK", "key_accepted"), {})
    assert env.read_bytes() == before + f"\r\nMCP_NOTES_API_KEY='{key}'\r\n".encode()
    assert env.stat().st_mode & 0o777 == 0o600
    assert home.servers["notes"]["headers"] == {"Authorization": "Bearer ${MCP_NOTES_API_KEY}"}
    assert "auth" not in home.servers["notes"]
    assert home.diagnose().ruling == ("TOKEN_OK", "key_accepted")
    assert home.run("headers", "notes").json == {"Authorization": f"Bearer {key}"}

    del provider.access_tokens[key]
    rejected = home.diagnose()
    assert rejected.ruling == ("REFRESH_DEAD", "key_rejected")
    assert home.follow(rejected.report["next_step"]["command"], stdin=provider.add_key()).code == 0
    assert env.read_bytes().count(b"MCP_NOTES") == 1

    assert home.json("exchange", approve(home.authorize("notes"))).ruling == (
        "TOKEN_OK",
        "accepted",
    )
    assert sorted(home.config.read_text().splitlines()) == sorted(config.splitlines())


@pytest.mark.parametrize(
    ("key", "code"), [("wrong-key", "key_rejected"), ("two\nlines", "key_malformed"), ("", "usage")]
)
@pytest.mark.usefixtures("logged_in")
def test_a_bad_key_changes_nothing(home, key, code):
    config = home.config.read_text()
    assert home.json("use-key", "notes", stdin=key).error["code"] == code
    assert (home.config.read_text(), (home.path / ".env").exists()) == (config, False)


def test_a_key_overwrites_no_other(home, provider):
    (home.path / ".env").write_text("MCP_A_B_API_KEY=theirs\n")
    home.run("use-key", "a-b", provider.url, stdin=provider.add_key())
    assert home.servers["a-b"]["headers"] == {"Authorization": "Bearer ${MCP_A_B_API_KEY_2}"}
    assert (home.path / ".env").read_text().startswith("MCP_A_B_API_KEY=theirs\n")


def test_a_key_given_as_an_argument_is_not_echoed(home, provider):
    assert home.run("use-key", "notes", provider.add_key(), stdin="x").code == 1
    assert home.run("use-key", "notes", provider.url, provider.add_key()).code == 2


def test_logout_revokes_and_leaves_no_secret(home, provider):
    provider.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    home.login(provider, name="other")
    others = home.secrets_on_disk()
    home.login(provider)
    home.file("client.json.bak").write_bytes(home.file("client.json").read_bytes())
    home.authorize("notes")
    home.run("use-key", "notes", stdin=provider.add_key())

    assert home.json("logout", "notes").json["revoked"]

    assert [grant.is_revoked for grant in provider.grants] == [False, True]
    assert sorted(home.secrets_on_disk()) == sorted(others)


@pytest.mark.usefixtures("logged_in")
def test_a_failed_revocation_keeps_the_files_until_forced(home, provider):
    provider.faults["/revoke"] = Reply(503)
    files = home.login_files()
    assert "--force" in home.json("logout", "notes").error["remedy"]
    assert home.login_files() == files
    assert list(home.json("logout", "notes", "--force").findings) == ["not_revoked"]
    assert home.secrets_on_disk() == []


def test_a_provider_that_cannot_revoke(home, provider):
    provider.metadata["revocation_endpoint"] = None
    home.plant(provider)
    assert "may still be alive" in home.run("logout", "notes").out
    assert home.diagnose().ruling == ("NOT_LOGGED_IN", "no_token")


@pytest.mark.usefixtures("logged_in")
def test_a_maintenance_page_is_no_revocation(home, provider):
    provider.faults["/revoke"] = page(200, "Back soon")
    assert home.json("logout", "notes").error["code"] == "revocation_failed"
    assert home.file().exists()


def test_a_key_that_the_server_does_not_check_is_called_unproven(home, provider):
    provider.mcp.open_methods = ("*",)
    result = home.json("use-key", "notes", provider.url, stdin="anything")
    assert result.ruling == ("TOKEN_OK", "unproven")
    assert result.findings["token_unproven"]["severity"] == "warning"


def test_a_key_that_was_logged_out_is_no_broken_setup(home, provider):
    home.run("use-key", "notes", provider.url, stdin=provider.add_key())
    home.run("logout", "notes")
    assert home.diagnose().ruling == home.json("status").ruling == ("NOT_LOGGED_IN", "no_token")
    assert home.run("keepalive", "--only-changes", expect=4).out == ""
    assert home.login(provider).findings == {}


def test_a_key_that_the_urls_password_would_displace_is_refused(home, provider):
    home.configure(url=provider.url.replace("//", "//me:outdated@"))
    assert home.diagnose().ruling == ("REFRESH_DEAD", "key_rejected")
    assert home.json("use-key", "notes", stdin=provider.add_key()).error["code"] == "url_has_secret"
