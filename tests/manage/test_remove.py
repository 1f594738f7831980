"""remove: the grant, every agent's entry, and all that we kept."""

from itertools import count

import pytest
import yaml

from tests.support.agents import CONFIGS
from tests.support.home import Home
from tests.support.replies import Reply

OTHER = "# Mine\nmodel: x\nmcp_servers:\n  other:  # Keep\n    command: 'true'\n"


def ours_in(home):
    files = (path.name for path in home.path.rglob("*notes*"))
    return [name for name in files if name != "notes.json.refresh.lock"]


@pytest.fixture
def codex(home, provider):
    """Its config as it was before `connect`."""
    home.config.write_text(OTHER)
    home.login(provider)
    before = CONFIGS["codex"].write(home, CONFIGS["codex"].sample.replace("URL", provider.url))
    home.profile("work")
    home.run("connect", "notes", "--to", "codex", "--to", "gemini", "--to", "hermes:work")
    return before


def test_one_command_does_it_all(home, provider, codex):
    home.login(provider)
    home.run("keepalive", "--only-changes")
    result = home.json("remove", "notes").json
    assert (result["revoked"], result["removed"], len(result["findings"])) == (True, True, 1)
    assert {each["agent"] for each in result["agents"]} == {
        "hermes",
        "hermes:work",
        "codex",
        "gemini",
    }
    assert [grant.is_revoked for grant in provider.grants] == [True, True]
    assert (home.config.read_text(), CONFIGS["codex"].file(home).read_bytes()) == (OTHER, codex)
    assert (ours_in(home), home.secrets_on_disk()) == ([], [])
    assert home.json("remove", "notes").error["code"] == "unknown_server"


@pytest.mark.usefixtures("codex")
def test_nothing_goes_while_the_grant_cannot_be_revoked(home, provider):
    provider.faults["/revoke"], config = Reply(503), home.config.read_text()
    error = home.json("remove", "notes").error
    assert (error["code"], error["command"]) == ("revocation_failed", "mcp-oauth remove notes")
    assert (home.config.read_text(), home.diagnose().ruling[0]) == (config, "TOKEN_OK")
    assert "not_revoked" in home.json("remove", "notes", "--force").findings
    assert ours_in(home) == []


def test_a_config_that_cannot_be_edited_is_finished_later(home, provider, codex):
    file = CONFIGS["codex"].file(home)
    connected = file.read_text()
    file.write_text(f"{connected}\n[broken")
    result = home.json("remove", "notes", expect=1).json
    assert (result["removed"], provider.grants[0].is_revoked) == (False, True)
    file.write_text(connected)
    assert home.follow(result["next_step"]["command"]).json["removed"] is True
    assert (file.read_bytes(), ours_in(home)) == (codex, [])


def test_it_says_what_only_the_person_can_delete(home, provider):
    secret = provider.add_client("my-app")
    (home.path / ".env").write_text(f"APP_SECRET={secret}\n")
    home.configure(
        url=provider.url, oauth={"client_id": "my-app", "client_secret": "${APP_SECRET}"}
    )
    home.login(provider)
    shown = home.run("remove", "notes").out
    assert 'The app "my-app" was made by hand' in shown
    assert "APP_SECRET" in shown


@pytest.mark.parametrize(
    "state", ["key", "leftover", "logged out", "pending", "no hermes", "robot"]
)
def test_whatever_state_it_is_in(home, provider, state):
    if state == "no hermes":
        home.without_hermes()
    if state == "pending":
        home.authorize("notes", provider.url)
    elif state == "robot":
        options = ["--grant", "client-credentials", "--client-id", "r", "--client-secret-stdin"]
        home.run("login", "notes", provider.url, *options, stdin=provider.add_client("r"))
    else:
        home.login(provider)
    if state == "key":
        home.run("use-key", "notes", stdin=provider.add_key())
    elif state == "leftover":
        home.remove_as_hermes()
    elif state == "logged out":
        home.run("logout", "notes")
    assert home.json("remove", "notes").json["removed"] is True
    assert (ours_in(home), home.secrets_on_disk()) == ([], [])
    assert all(grant.is_revoked for grant in provider.grants)
    assert home.json("status").json["servers"] == []


@pytest.mark.usefixtures("codex")
def test_what_is_not_this_homes_is_left_alone(home, provider):
    assert home.json("remove", "other").error["code"] == "usage"
    error = home.json("remove", "notes", "--profile", "work").error
    assert (error["code"], "disconnect" in error["command"]) == ("login_elsewhere", True)
    assert (provider.grants[0].is_revoked, "other" in home.servers) == (False, True)


def test_after_a_power_cut_the_next_run_finishes(tmp_path, provider):
    for step in count(1, 3):
        home = Home(tmp_path / f"{step}/hermes", prepare=[])
        home.login(provider)
        if not home.killed_at(step, "remove", "notes"):
            break
        assert home.run("remove", "notes").code == 0
        assert (ours_in(home), provider.grants[-1].is_revoked) == ([], True)
    assert step > 4


@pytest.mark.parametrize(
    ("allowed", "left"), [("notes", "no_mcp"), ("notes, other", "notes, other")]
)
def test_a_chat_that_had_only_this_server_does_not_get_all_the_others(
    home, provider, allowed, left
):
    home.config.write_text(f"platform_toolsets:\n  irc: [web, {allowed}]\n{OTHER}")
    home.login(provider)
    home.run("remove", "notes")
    toolsets = yaml.safe_load(home.config.read_text())["platform_toolsets"]
    assert toolsets == {"irc": ["web", *left.split(", ")]}


def test_a_key_that_was_written_in_the_entry_is_still_valid(home, provider):
    home.configure(url=provider.url, headers={"Authorization": f"Bearer {provider.add_key()}"})
    assert "API key" in home.json("remove", "notes").findings["left_to_delete"]["message"]


def test_a_key_that_logout_has_deleted_is_not_left_to_the_person(home, provider):
    home.run("use-key", "notes", provider.url, stdin=provider.add_key())
    home.run("logout", "notes")
    assert ".env" not in home.run("remove", "notes").out


def test_it_waits_for_our_own_config_to_be_mended(home, provider):
    home.without_hermes()
    home.login(provider)
    home.config.write_text(f"{home.config.read_text()}\n[broken")
    assert home.json("remove", "notes").error["code"] == "config_invalid"
