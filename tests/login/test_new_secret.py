"""A client's secret is rotated at the provider, and nobody has to approve again."""

from itertools import count

import pytest

from tests.support.home import Home, approve
from tests.support.provider import new_secret
from tests.support.replies import Reply

APP = ("--client-id", "app", "--client-secret-stdin")


@pytest.fixture
def old(home, provider):
    secret = provider.add_client("app")
    home.login(provider, *APP, stdin=secret)
    return secret


def give(home, secret, *more):
    return home.json("login", "notes", "--client-secret-stdin", *more, stdin=f"{secret}\r\n")


def everything_in(home):
    return {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file()}


def test_the_printed_command_mends_it_and_no_copy_of_the_old_one_stays(home, provider, old):
    home.login(provider)  # The grant that this replaces is kept, with its client.
    home.authorize("notes")
    home.file("client.json.bak").write_text(old)
    secret = provider.add_client("app")
    provider.drop_access_tokens()
    result = home.follow(home.diagnose().report["next_step"]["command"], stdin=secret)
    assert (result.code, list(result.findings)) == (0, ["secret_replaced"])
    assert (len(provider.grants), old in home.secrets_on_disk()) == (2, False)
    assert home.refreshes()
    assert home.json("logout", "notes").json["revoked"] is True


def test_after_hermes_gave_the_client_up(home, provider, old):
    home.file("client.json").rename(home.file("client.json.bak"))
    home.file("meta.json").unlink()
    assert give(home, provider.add_client("app")).ruling == ("TOKEN_OK", "accepted")
    assert (old in home.secrets_on_disk(), home.refreshes()) == (False, True)


def test_for_a_login_that_hermes_made(home, provider):
    home.plant(provider)
    old = provider.add_client("hermes-notes")
    home.edit("client.json", client_secret=old, token_endpoint_auth_method="client_secret_post")
    assert home.refreshes()
    assert give(home, provider.add_client("hermes-notes")).ruling == ("TOKEN_OK", "accepted")
    assert (old in home.secrets_on_disk(), home.refreshes()) == (False, True)


@pytest.mark.parametrize("fault", [None, Reply(401, "no"), Reply(503)])
@pytest.mark.usefixtures("old")
def test_a_mistyped_one_or_an_outage_costs_nothing(home, provider, fault):
    before, provider.faults["/token"] = everything_in(home), fault
    error = give(home, new_secret("typo")).error
    assert error["code"] == ("server_error" if fault and fault.status == 503 else "client_refused")
    assert everything_in(home) == before
    provider.faults.clear()
    assert home.refreshes()


def test_with_a_dead_grant_it_goes_on_to_a_link(home, provider, old):
    provider.revoke_grants()
    link = give(home, provider.add_client("app")).json["authorize_url"]
    assert home.json("exchange", approve(link)).ruling == ("TOKEN_OK", "accepted")
    assert old not in home.secrets_on_disk()


def test_the_same_secret_or_another_option_asks_for_a_new_login(home, provider, old):
    assert "authorize_url" in give(home, old).json
    assert "authorize_url" in give(home, provider.add_client("app"), "--add-scope", "write").json
    assert provider.refreshes == []


def test_a_power_cut_leaves_one_secret_or_the_other(tmp_path, provider):
    provider.rotates = False
    for step in count(1):
        home = Home(tmp_path / f"{step}/hermes", prepare=[])
        old = provider.add_client("app")
        home.login(provider, *APP, stdin=old)
        secret = provider.add_client("app")
        if not home.killed_at(step, "login", "notes", "--client-secret-stdin", stdin=secret):
            break
        if not home.refreshes():
            assert give(home, secret).code == 0
        assert (old in home.secrets_on_disk(), home.refreshes()) == (False, True)
    assert step > 5


@pytest.mark.parametrize("kept_in", ["config.yaml", "the environment"])
def test_one_that_the_config_has_for_a_connected_login(home, provider, kept_in):
    old = home.env["APP_SECRET"] = provider.add_client("app")
    written = old if kept_in == "config.yaml" else "${APP_SECRET}"
    home.configure(
        url=provider.url, auth="oauth", oauth={"client_id": "app", "client_secret": written}
    )
    home.login(provider)
    home.run("connect", "notes", "--to", "codex")
    new = home.env["APP_SECRET"] = provider.add_client("app")
    home.config.write_text(home.config.read_text().replace(old, new))
    assert "secret_replaced" in home.json("login", "notes").findings
    assert old not in home.secrets_on_disk()
