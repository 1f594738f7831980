"""A copy of a recorded login is as good as a real one."""

import itertools
import re
import secrets
import time

import pytest

from tests.support import recorded_logins
from tests.support.home import Home
from tests.support.recorded_logins import MOMENT, Recording, files_of, knowledge_of, names_of

# These come from a link's state and verifier, which the command draws itself.
BY_CHANCE = re.compile(
    r"""\b(state|state_digest|login|code_challenge|code_verifier)["':= ]+[\w-]+"""
)


@pytest.fixture
def make_home(tmp_path):
    return lambda name: Home(tmp_path / name / "hermes", prepare=[])


def all_that_is_left(home, provider):
    """Describes the files and the provider, without what differs between two real logins."""
    files = {name: (mode, text and text.split()) for name, (mode, text) in files_of(home).items()}
    headers = [request.headers.items() for request in provider.requests]
    text = repr((files, knowledge_of(provider), headers)).replace("', '", " ").replace("%3A", ":")
    for kind, name in names_of(home, provider).items():
        assert name in text
        text = text.replace(name, kind)
    return re.sub(r"object at \w+", "", BY_CHANCE.sub(r"\1", MOMENT.sub("moment", text))).split()


@pytest.mark.parametrize("dialect", ["streamable", "stateless", "sse"])
def test_it_leaves_what_a_real_login_leaves(make_home, make_provider, monkeypatch, dialect):
    def start(name):
        count, provider = itertools.count(), make_provider()
        monkeypatch.setattr(secrets, "token_hex", lambda size: f"{next(count):x>{2 * size}}")
        provider.mcp.dialect, provider.mcp.stateful = dialect, True
        return make_home(name), provider

    make_home("first").run("--version")  # The warm parent's own login draws secrets too.
    Home.login(*(recorded := start("recorded")))
    Home.login(*(real := start("real")))
    Recording(*recorded).play(*(copy := start("copy")))
    assert all_that_is_left(*copy) == all_that_is_left(*real)


def test_it_is_new_however_old_the_recording(home, provider, make_home, make_provider, monkeypatch):
    home.login(provider)
    recording, later = Recording(home, provider), time.time() + 10**6
    monkeypatch.setattr(time, "time", lambda: later)
    recording.play(copy := make_home("copy"), other := make_provider())
    moments = MOMENT.findall(repr((files_of(copy), knowledge_of(other))))
    ages = {round((later - float(moment)) / 600) * 600 for moment in moments}
    assert ages == {0, -other.token_life}


def test_only_a_later_test_with_the_same_start_gets_a_copy(make_home, make_provider):
    def token(name, played, **switches):
        recorded_logins.log_in(home := make_home(name), make_provider(**switches), played)
        return home.read()["access_token"]

    first = token("first", played := set())
    assert token("later", set()) == first
    assert token("same test", played) != first
    assert token("other provider", set(), rotates=False) != first
