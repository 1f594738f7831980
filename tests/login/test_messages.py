"""What a person reads, on a phone or at a terminal."""

import re

import pytest

from mcp_oauth_tools import McpOAuthError
from mcp_oauth_tools.codes import Failure, Reason, Trait
from mcp_oauth_tools.wording import for_chat
from tests.support.home import approve
from tests.support.replies import Reply
from tests.support.terminal import Terminal

FOR_AN_OPERATOR = re.compile(r"standard input|shell|the person|(?<![\w-])--[a-z]|mcp-oauth ")


def test_the_link_is_bare_and_comes_after_what_to_do(home, provider):
    started = home.json("authorize", "notes", provider.url).json
    words, _, link = started["message"].rpartition("\n\n")
    assert link == started["authorize_url"]
    assert "paste it here right away" in words
    assert "press and hold" in words
    assert not re.search(r"(?<!`)http|```", words)


@pytest.mark.parametrize("code", [*Failure, *Reason])
def test_whatever_a_person_has_to_act_on_has_words_for_them(code):
    is_theirs = code.has(Trait.PASTE_AGAIN)
    error = McpOAuthError(code, "Cause.", "Remedy.", needs_person=not is_theirs)
    assert not FOR_AN_OPERATOR.search(for_chat.for_person(error))


def test_an_expired_code_has_a_message_with_the_new_link(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    provider.expire_codes()
    failure = home.json("exchange", callback).json
    assert failure["message"].endswith(failure["authorize_url"])
    assert not FOR_AN_OPERATOR.search(failure["message"])


@pytest.mark.parametrize("status", [404, 403])
def test_a_provider_that_needs_an_app(home, provider, status):
    provider.faults["/register"] = Reply(status, {"error": "no"})
    message = home.json("authorize", "notes", provider.url).json["message"]
    assert "Do not send it here" in message
    assert not FOR_AN_OPERATOR.search(message)
    assert "standard input" not in home.tell_plugin("login", f"notes {provider.url}")


def test_what_the_caller_can_mend_has_none(home):
    assert "message" not in home.json("diagnose", "nothing").json


@pytest.mark.usefixtures("logged_in")
def test_an_alert_ends_in_its_link_or_in_a_sentence(home, provider):
    provider.revoke_grants()
    dead = home.run("keepalive", "--only-changes", expect=4).out
    assert "exchange" not in dead
    home.json("exchange", approve(dead.splitlines()[-1]))
    assert home.run("keepalive", "--only-changes").out == "notes works again.\n"
    home.file().write_text("{")
    broken = home.run("keepalive", "--only-changes", expect=5).out
    assert broken.endswith("`mcp-oauth login notes`, on the agent's machine.\n")


@pytest.mark.parametrize("has_refresh_token", [True, False])
def test_a_dead_login_does_not_expire_in_an_hour(home, provider, has_refresh_token):
    provider.issues_refresh_token = has_refresh_token
    home.login(provider)
    provider.revoke_grants()
    for command in (["diagnose", "notes"], ["diagnose", "--all"], ["status", "notes"], ["status"]):
        assert "60 minutes" not in home.run(*command, expect=4).out


def test_a_login_says_what_it_did_to_the_config(home, provider):
    shown = home.run("exchange", approve(home.authorize("notes", provider.url))).out
    assert f"Added an entry for notes in {home.config}." in shown
    assert home.login(provider).report["config_change"] is None
    keyed = home.json("use-key", "notes", stdin=provider.add_key())
    assert keyed.report["config_change"].startswith("Changed the entry")
    provider.token_status = 201
    assert "starts our proxy" in home.login(provider, name="odd").report["config_change"]


def test_on_a_terminal_authorize_talks_to_the_person(home, provider):
    terminal = Terminal(home, "authorize", "notes", provider.url)
    assert terminal.wait() == 0
    assert not re.search("the person|the turn|paste it here|`", terminal.text)
    link, command = re.findall(r"(?m)^http\S+|mcp-oauth .*", terminal.text)
    assert home.follow(command, stdin=approve(link)).ruling == ("TOKEN_OK", "accepted")
