"""Every link in one message, and every callback in one paste."""

import re

import pytest

from tests.support import injected
from tests.support.home import approve, until
from tests.support.replies import Reply
from tests.support.stdio_client import StdioClient
from tests.support.terminal import Terminal

NAMES = ["one", "two", "three"]


@pytest.fixture(autouse=True)
def providers(home, make_provider):
    made = {name: make_provider() for name in [*NAMES, "well"]}
    for name, provider in made.items():
        home.plant(provider, name)
    for name in NAMES:
        made[name].revoke_grants()
    return made


def callbacks_of(message):
    return [approve(link) for link in re.findall(r"(?m)^http\S+", message)]


def verdicts(result):
    return {each["name"]: each["verdict"] for each in result.json["servers"]}


@pytest.mark.parametrize("between", ["\n", " ", ", ", "", "\r\n\r\nand the next: ", "> <"])
def test_two_commands_mend_them_all(home, providers, between):
    providers["well"].drop_access_tokens()
    started = home.json("login", "--all", expect=4).json
    assert [each["name"] for each in started["servers"]] == NAMES
    assert started["message"].count("right away") == 1
    paste = between.join(callbacks_of(started["message"]))
    result = home.follow(started["next_step"]["command"], stdin=paste, expect=0)
    assert (verdicts(result), result.json["errors"]) == (dict.fromkeys(NAMES, "TOKEN_OK"), [])
    assert home.json("login", "--all", expect=0).json["servers"] == []


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda url: url.partition("&")[0], "paste_incomplete"),
        (lambda url: re.sub("code=[^&]+", "code=***", url), "paste_incomplete"),
        (lambda url: f"{url[:-32]}{'0' * 32}", "state_unknown"),
        (lambda url: re.sub("code=[^&]+", "error=access_denied", url), "access_denied"),
        (lambda url: url.replace("code=", "code=late"), "code_expired"),
        (lambda url: f"{url} {url.replace('code=', 'code=2')}", "paste_ambiguous"),
    ],
)
@pytest.mark.parametrize("bad", [0, 2])
def test_a_bad_one_costs_none_of_the_others(home, spoil, code, bad):
    callbacks = callbacks_of(home.json("authorize", "--all").json["message"])
    callbacks[bad] = spoil(callbacks[bad])
    result = home.json("exchange", "\n".join(callbacks), expect=1)
    assert verdicts(result) == {name: "TOKEN_OK" for name in NAMES if name != NAMES[bad]}
    (failure,) = result.json["errors"]
    assert (failure["error"]["code"], bool(failure["message"])) == (code, True)


def test_nor_does_a_provider_that_hangs(home, providers):
    paste = " ".join(callbacks_of(home.json("authorize", "--all").json["message"]))
    with providers["one"].holding_replies():
        process = home.start("exchange", paste)
        until(lambda: len(providers["three"].grants) == 2)
    assert "3 of 3 are logged in" in home.finish(process).out


def test_what_a_link_would_not_mend_is_named(home, providers):
    providers["one"].faults["/register"] = Reply(503)
    providers["two"].faults["/mcp"] = Reply(503)
    home.run("use-key", "well", stdin=providers["well"].add_key())
    providers["well"].drop_access_tokens()
    started = home.json("login", "--all", expect=4).json
    assert [each["name"] for each in started["servers"]] == ["three"]
    errors = {each["name"]: each["error"]["code"] for each in started["errors"]}
    assert errors == {"one": "server_error", "well": "key_rejected"}
    assert [(s["name"], s["why"]) for s in started["skipped"]] == [
        ("two", "INCONCLUSIVE, server_error")
    ]


def test_an_exception_or_an_option_is_for_one_server(home):
    paste = " ".join(callbacks_of(home.json("authorize", "--all").json["message"]))
    assert home.json("exchange", paste, "--allow-missing-iss").error["code"] == "usage"
    for more in (["one"], ["--assume-pkce"], ["--scope", "x"]):
        assert home.json("login", "--all", *more).error["code"] == "usage"


def test_on_a_terminal_with_a_device_login_among_them(home, providers):
    home.inject(injected.shorten_waits)
    provider = providers["three"]
    provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"
    home.configure("three", oauth={"flow": "device"})
    terminal = Terminal(home, "login", "--all")
    terminal.expect("Ctrl-C")
    first, second = callbacks_of(terminal.text)
    terminal.type(f"{second} {first[:-40]}\n")
    terminal.expect("Logged in to two(.|\n)*has no state")
    terminal.type(f"{first}\n")
    assert terminal.wait() == 0
    assert "3 of 3 are logged in." in terminal.text


def test_in_the_chat(home):
    message = home.tell_plugin("status")
    assert (message.count("needs a login"), message.count("right away")) == (3, 1)
    answer = home.tell_plugin("paste", "\n".join(callbacks_of(message)))
    assert re.findall(r"(\w+) is connected", answer) == NAMES


def test_a_proxy_takes_its_own_and_leaves_the_rest(home, providers):
    paste = " ".join(callbacks_of(home.json("authorize", "--all").json["message"]))
    with StdioClient(home.start("proxy", "two")) as client:
        client.connect()
        assert client.call("mcp_oauth_login", paste=paste)["result"]["isError"] is False
    assert [len(providers[name].grants) for name in NAMES] == [1, 2, 1]


def test_other_commands_lead_here_and_keep_their_links_apart(home):
    assert home.run("diagnose", "--all", expect=4).out.endswith("\n  mcp-oauth login --all\n")
    assert home.run("keepalive", "--only-changes", expect=4).out.count("\n\ntwo is ") == 1


def test_other_text_does_not_spoil_a_good_address(home, providers):
    providers["one"].sends_iss = True
    one, two, _ = callbacks_of(home.json("authorize", "--all").json["message"])
    paste = f"{one}\n\nsecond2\n{two}\nhttp://127.0.0.1:8765/callback?error=access_denied"
    assert list(verdicts(home.json("exchange", paste, expect=1))) == ["one", "two"]
