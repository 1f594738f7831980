"""Switching an entry to another login, where Hermes holds both and one has limits."""

import pytest

from tests.support.agents import CONFIGS, codes, log_in_as, reach, rows
from tests.support.provider import new_secret

CURSOR, IN_PROFILE = CONFIGS["cursor"], CONFIGS["hermes:work"]
HERMES = IN_PROFILE.at("hermes/config.yaml")
READ_ONLY = {"X-Read-Only": "true"}


@pytest.fixture(autouse=True)
def _two_accounts(home, provider):
    log_in_as(home, provider, "personal", "notes")
    log_in_as(home, provider, "work", "job")
    CURSOR.put(home)


def limit(home, name, headers, config=HERMES):
    config.put(home, **{name: {**config.entry(home, name), "headers": headers}})


def switch(home, agent, expect=0):
    result = home.json("connect", "job", "--to", agent, "--entry", "notes", expect=expect)
    return next(each for each in result.json["agents"] if each["agent"] == agent)


@pytest.mark.parametrize(
    ("old", "new", "sent"),
    [
        (READ_ONLY, {}, {"x-read-only": "true"}),
        ({"X-Team": "home"}, {"X-Team": "office"}, {"x-team": "office"}),
        ({"X-Api-Key": "of-the-old-one"}, {}, {}),
    ],
)
def test_it_keeps_the_limits_of_the_last_holder(home, provider, old, new, sent):
    limit(home, "notes", old)
    limit(home, "job", new)
    home.run("connect", "notes", "--to", "cursor")
    switch(home, "cursor")
    found = reach(home, provider, CURSOR.entry(home))
    assert (found.account, found.headers) == ("work", sent)


@pytest.mark.parametrize(
    ("old", "new"), [({"X-View": new_secret("view")}, {}), (READ_ONLY, {"X-Read-Only": "false"})]
)
def test_a_header_that_cannot_come_along_stops_it(home, old, new):
    limit(home, "notes", old)
    limit(home, "job", new)
    home.run("connect", "notes", "--to", "cursor")
    before = CURSOR.file(home).read_bytes()
    (finding,) = switch(home, "cursor", expect=1)["findings"]
    assert (finding["code"], next(iter(old)) in finding["message"]) == ("limit_not_kept", True)
    assert CURSOR.file(home).read_bytes() == before


@pytest.mark.parametrize("agent", ["hermes", "hermes:work"])
def test_a_holders_entry_stays_while_others_depend_on_it(home, provider, agent):
    config, place = (HERMES, ()) if agent == "hermes" else (IN_PROFILE, ("--profile", "work"))
    if place:
        log_in_as(home.profile("work"), provider, "personal", "notes")
    limit(home, "notes", READ_ONLY, config)
    home.run("connect", "notes", "--to", "cursor", *place)
    before = HERMES.entries(home)
    (finding,) = switch(home, agent, expect=1)["findings"]
    assert HERMES.entries(home) == before
    found = reach(home, provider, CURSOR.entry(home))
    assert (found.account, found.headers) == ("personal", {"x-read-only": "true"})

    assert list(rows(home.follow(finding["command"]))) == ["cursor"]
    assert codes(switch(home, agent)) == ["leftovers"]


def test_remove_gives_hermes_back_the_entry_that_was_switched(home):
    limit(home, "notes", READ_ONLY)
    before = HERMES.entry(home)
    switch(home, "hermes")
    home.run("remove", "job")
    assert HERMES.entries(home) == {"notes": before}


@pytest.mark.parametrize("is_proxied", [False, True])
def test_a_holders_own_entry_leaves_its_credential_behind(home, provider, is_proxied):
    limit(home, "notes", READ_ONLY | {"X-Api-Key": new_secret("key")})
    if is_proxied:
        home.run("connect", "notes", "--to", "hermes")
    switch(home, "hermes")
    found = reach(home, provider, HERMES.entry(home))
    assert (found.account, found.headers) == ("work", {"x-read-only": "true"})


def test_a_login_is_not_shared_while_its_limits_serve_another(home, provider):
    limit(home, "notes", READ_ONLY)
    switch(home, "hermes")
    result = home.json("connect", "notes", "--to", "cursor", expect=1)
    (finding,) = rows(result)["cursor"]["findings"]
    assert (finding["code"], CURSOR.entries(home)) == ("limit_not_kept", {})

    home.follow(finding["command"])
    home.run("connect", "notes", "--to", "cursor")
    found = reach(home, provider, CURSOR.entry(home))
    assert (found.account, found.headers) == ("personal", {"x-read-only": "true"})


def test_a_parameter_that_only_the_last_login_has_stops_it(home, provider):
    HERMES.put(home, notes={**HERMES.entry(home), "url": f"{provider.url}?read_only=true"})
    words = ["proxy", "notes", "--home", str(HERMES.file(home).parent)]
    CURSOR.put(home, notes={"command": "mcp-oauth", "args": words})
    before = CURSOR.file(home).read_bytes()
    (finding,) = switch(home, "cursor", expect=1)["findings"]
    assert (finding["code"], "read_only" in finding["message"]) == ("limit_not_kept", True)
    assert CURSOR.file(home).read_bytes() == before
