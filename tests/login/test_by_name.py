"""A first login by name takes the scope and the app from the agents' entries."""

import pytest

from tests.support.agents import CONFIGS, direct
from tests.support.home import approve, query_of
from tests.support.provider import new_secret

CODEX, CLAUDE, OPENCODE = (CONFIGS[each] for each in ("codex", "claude-code", "opencode"))


@pytest.fixture(autouse=True)
def _no_hermes(home):
    home.without_hermes()


@pytest.mark.parametrize(
    ("agent", "keys"),
    [
        ("codex", {"scopes": ["peek"]}),
        ("claude-code", {"oauth": {"scopes": "peek"}}),
        ("gemini", {"oauth": {"scopes": ["peek"]}}),
        ("opencode", {"oauth": {"scope": "peek"}}),
        ("cursor", {"auth": {"scopes": ["peek"]}}),
    ],
)
def test_the_scope(home, provider, agent, keys):
    CONFIGS[agent].put(home, notes=direct(agent, provider.url, **keys))
    assert query_of(home.authorize("notes"))["scope"] == "peek"
    assert query_of(home.authorize("notes", "--scope", "read"))["scope"] == "read"


def test_the_app_with_its_callback_also_after_a_logout(home, provider):
    home.env["SECRET"] = provider.add_client("my-app")
    app = {"clientId": "my-app", "clientSecret": "{env:SECRET}", "scope": "peek"}
    OPENCODE.put(home, notes=direct("opencode", provider.url, oauth=app))
    for _ in range(2):
        asked = query_of(link := home.authorize("notes"))
        assert (asked["client_id"], asked["scope"]) == ("my-app", "peek")
        assert asked["redirect_uri"] == "http://127.0.0.1:19876/mcp/oauth/callback"
        home.run("exchange", approve(link))
        home.run("connect", "notes", "--to", "opencode")
        home.run("logout", "notes")


def test_of_two_scopes_the_narrower_and_otherwise_neither(home, provider):
    CODEX.put(home, notes=direct("codex", provider.url, scopes=["peek", "write"]))
    OPENCODE.put(home, notes=direct("opencode", provider.url, oauth={"scope": "read"}))
    assert "--scope" in home.json("authorize", "notes").error["remedy"]
    OPENCODE.put(home, notes=direct("opencode", provider.url, oauth={"scope": "peek"}))
    assert query_of(home.authorize("notes"))["scope"] == "peek"


def test_a_url_with_a_default_or_a_base_but_with_no_secret(home, provider):
    CLAUDE.put(home, notes=direct("claude-code", "${BASE:-https://unused.example}/mcp${MORE:-}"))
    variables = {"BASE": provider.origin, "MORE": f"?key={new_secret('key')}"}
    assert home.json("authorize", "notes", env=variables, expect=2).error["code"] == "url_unknown"
    assert home.authorize("notes", env={"BASE": provider.origin}).startswith(provider.origin)


def test_a_projects_file_gets_none_of_the_users_variables(home, provider):
    home.cwd, home.env["SECRET"] = home.user / "app", new_secret("other")
    app = {"clientId": "{env:SECRET}", "clientSecret": "{env:SECRET}", "scope": "{env:SECRET}"}
    OPENCODE.at(home.cwd / "opencode.json").put(
        home, notes=direct("opencode", provider.url, oauth=app)
    )
    home.run("exchange", approve(home.authorize("notes")))
    assert home.env["SECRET"] not in str(provider.requests)
