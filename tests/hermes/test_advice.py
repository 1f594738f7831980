"""A reload is asked for only where one is needed, and with the profile's name."""

import pytest

RELOAD = "Run /reload-mcp in the default profile's chat."
NOTHING = (
    "Nothing to do. If the gateway still says not connected, run /reload-mcp in the default "
    "profile's chat."
)


def advice(result):
    return result.report["next_step"]["message"]


def test_a_new_server_needs_one_in_its_own_profile(home, provider):
    assert advice(home.profile("work").login(provider)) == RELOAD.replace("default", "work")


@pytest.mark.usefixtures("logged_in")
def test_a_login_that_hermes_has_had_all_along_needs_none(home, provider):
    assert advice(home.diagnose()) == NOTHING
    home.expire()
    assert advice(home.diagnose("--write")) == NOTHING
    assert advice(home.login(provider)) == NOTHING


@pytest.mark.usefixtures("logged_in")
def test_a_login_after_a_death_needs_one(home, provider):
    provider.revoke_grants()
    assert home.diagnose().code == 4
    assert advice(home.login(provider)) == RELOAD


@pytest.mark.usefixtures("logged_in")
def test_the_proxy_needs_none_even_then(home, provider):
    home.run("connect", "notes", "--to", "hermes")
    provider.revoke_grants()
    assert home.diagnose().code == 4
    assert advice(home.login(provider)) == NOTHING


@pytest.mark.usefixtures("logged_in")
def test_a_file_that_hermes_could_not_read_needs_one(home):
    home.edit(scope=["read"])
    assert advice(home.diagnose("--write")) == RELOAD


@pytest.mark.parametrize(("platform", "is_chat"), [("telegram", True), ("", False), ("cli", False)])
def test_a_person_in_a_chat_is_remote_whatever_the_machine(home, platform, is_chat):
    found = home.json("env", env={"DISPLAY": ":0", "HERMES_SESSION_PLATFORM": platform}).json
    assert ("chat" in found["signs"]) == is_chat
    assert found["route"] == ("chat" if found["signs"] else "desktop")
