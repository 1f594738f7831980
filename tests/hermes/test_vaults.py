"""A variable that Hermes gets from a vault, which a timer or an SSH shell cannot see."""

import pytest

from tests.support.replies import Reply

BITWARDEN = "secrets: {bitwarden: {enabled: true}}"
ONEPASSWORD = "secrets: {onepassword: {enabled: true, env: {NOTES_SECRET: 'op://a/b/c'}}}"


def with_vault(home, vault=BITWARDEN, **entry):
    home.configure(**entry)
    home.config.write_text(f"{home.config.read_text()}{vault}\n")


@pytest.mark.parametrize("vault", [BITWARDEN, ONEPASSWORD])
@pytest.mark.parametrize("client_id", ["app", "${NOTES_SECRET}"])
def test_the_stored_client_refreshes(home, provider, vault, client_id):
    secret = provider.add_client("app")
    home.login(provider, "--client-id", "app", "--client-secret-stdin", stdin=secret)
    with_vault(home, vault, oauth={"client_id": client_id, "client_secret": "${NOTES_SECRET}"})
    home.expire()
    result = home.diagnose("--write")
    assert (result.ruling[0], result.report["findings"]) == ("REFRESH_FIXED", [])


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("vault", [BITWARDEN.replace("true", "false"), ONEPASSWORD, "secrets: 3"])
def test_a_variable_that_no_vault_brings_is_unset(home, vault):
    with_vault(home, vault, headers={"X-Key": "${OTHER}"})
    assert home.diagnose().ruling == ("SETUP_BROKEN", "variable_unset")


@pytest.mark.usefixtures("logged_in")
def test_a_header_that_the_server_needs_stops_no_refresh_and_condemns_no_login(home, provider):
    with_vault(home, headers={"X-Key": "${NOTES_SECRET}"})
    provider.faults["/mcp"] = lambda request: None if request.headers["X-Key"] else Reply(401)
    assert home.diagnose().ruling == ("INCONCLUSIVE", "variable_hidden")
    assert provider.refreshes == []
    home.expire(after=60)
    passes = [home.run("keepalive", "--only-changes", expect=6).out for _ in range(3)]
    assert (passes, len(provider.refreshes)) == ([""] * 3, 1)
    assert home.diagnose(env={"NOTES_SECRET": "value"}).ruling == ("TOKEN_OK", "accepted")


@pytest.mark.usefixtures("logged_in")
def test_the_logins_own_url_stands_in(home):
    with_vault(home, url="${NOTES_URL}")
    home.expire()
    assert home.diagnose("--write").ruling[0] == "REFRESH_FIXED"


def test_a_key_is_not_called_rejected(home, provider):
    with_vault(home, url=provider.url, headers={"Authorization": "Bearer ${NOTES_SECRET}"})
    assert home.diagnose().ruling == ("INCONCLUSIVE", "variable_hidden")
