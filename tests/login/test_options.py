"""An empty value drops an option that the last login remembered."""

import json

import pytest

from tests.support.home import query_of


def remembered(home):
    (link,) = json.loads((home.path / "mcp-tokens/mcp-oauth/notes.pending.json").read_text())[
        "links"
    ]
    return {name: value for name, value in link["plan"]["options"].items() if value}


@pytest.mark.parametrize("empty", ["", " "])
@pytest.mark.parametrize(
    ("flag", "value", "in_link"),
    [
        ("--add-scope", "write", "write"),
        ("--scope", "write", "write"),
        ("--param", "audience=notes-api", "notes-api"),
        ("--auth-method", "client_secret_basic", None),
        ("--client-name", "Robot", None),
    ],
)
def test_of_a_login_by_a_person(home, provider, flag, value, in_link, empty):
    home.login(provider, flag, value)
    link = home.authorize("notes", flag, empty)
    assert remembered(home) == {}
    assert not [each for each in query_of(link).values() if in_link and in_link in each.split()]


@pytest.mark.parametrize("flag", ["--private-key", "--assertion-file", "--id-token-file"])
def test_of_a_file(home, provider, flag):
    home.login(provider)
    record = home.path / "mcp-tokens/mcp-oauth/notes.login.json"
    binding = json.loads(record.read_text())
    binding["plan"]["options"][flag[2:].replace("-", "_")] = str(home.path / "gone")
    record.write_text(json.dumps(binding))
    home.json("login", "notes", flag, "", expect=4)
    assert remembered(home) == {}


def test_of_a_grant(home, provider):
    secret = provider.add_client("robot")
    robot = ("--grant", "client-credentials", "--client-id", "robot", "--client-secret-stdin")
    home.json("login", "notes", provider.url, *robot, stdin=secret, expect=0)
    assert "authorize_url" in home.json("login", "notes", "--grant", "", expect=4).json
