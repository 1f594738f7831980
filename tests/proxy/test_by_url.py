"""A proxy that is given the server's URL, and needs no other setting."""

import pytest

from tests.support.agents import log_in_as, reach
from tests.support.home import approve, query_of
from tests.support.stdio_client import StdioClient, link_in, text_of

LOGIN = "mcp_oauth_login"


def entry(*args):
    return {"command": "mcp-oauth", "args": ["proxy", *args]}


def first_link(home, *args):
    with StdioClient(home.start("proxy", *args)) as client:
        client.connect()
        assert client.tool_names() == [LOGIN]
        link = link_in(text_of(client.call(LOGIN)))
        assert "is logged in" in text_of(client.call(LOGIN, paste=approve(link)))
        assert "result" in client.call()
    return link


@pytest.mark.parametrize("has_hermes", [False, True])
def test_it_logs_in_at_first_use_and_gives_hermes_nothing(home, hosted, has_hermes):
    provider, hermes = hosted("mcp.linear.app"), home.path
    if not has_hermes:
        home.without_hermes()
    first_link(home, f"{provider.url}?read_only=true", "--header", "X-Team: docs")
    call = provider.seen("/mcp")[-1]
    assert (call.query, call.headers["X-Team"]) == ({"read_only": "true"}, "docs")
    assert (home.user / ".local/state/mcp-oauth/mcp-tokens/linear.json").exists()
    assert not list(hermes.glob("*"))
    assert home.diagnose(name="linear").report["url"] == provider.url


def test_its_first_login_has_its_scope_and_its_app(home, provider):
    provider.add_client("my-app", "none")
    link = first_link(
        home, "notes", "--url", provider.url, "--scope", "peek", "--client-id", "my-app"
    )
    assert (query_of(link)["scope"], query_of(link)["client_id"]) == ("peek", "my-app")


def test_it_serves_the_one_login_and_names_several(home, provider):
    log_in_as(home, provider, "personal", "notes")
    assert reach(home, provider, entry(provider.url)).account == "personal"
    log_in_as(home, provider, "work", "notes-work")
    refused = home.run("proxy", provider.url, expect=2).err
    assert ("notes in" in refused, "notes-work in" in refused) == (True, True)
    assert reach(home, provider, entry("notes-work", "--url", provider.url)).account == "work"
    home.run("logout", "notes")
    assert home.run("proxy", provider.url).code == 2  # Or its agents would act as the other.


def test_it_never_looks_in_the_active_profile(home, provider):
    log_in_as(home, provider, "default", "notes")
    log_in_as(bot := home.profile("bot"), provider, "bot", "notes")
    (home.path / "active_profile").write_text("bot")
    for variables in ({}, {"HERMES_HOME": str(bot.path)}):
        found = reach(home, provider, entry("notes", "--url", provider.url), **variables)
        assert found.account == "default"


@pytest.mark.usefixtures("logged_in")
class TestItsOwnLimits:
    def test_the_url_may_only_add_to_the_query(self, home, provider):
        home.configure(url=f"{provider.url}?project=one")
        found = reach(
            home, provider, entry("notes", "--url", f"{provider.url}?project=one&ro=true")
        )
        assert found.query == {"project": "one", "ro": "true"}
        for query in ("", "?project=two", "?project=one&project=two"):
            assert reach(home, provider, entry("notes", "--url", provider.url + query)) is None
        assert home.run("proxy", "notes", "--url", f"{provider.origin}/other").code == 1

    def test_a_header_expands_nothing_and_replaces_none_of_the_holders(self, home, provider):
        home.configure(headers={"X-Read-Only": "true"})
        found = reach(home, provider, entry("notes", "--header", "X-Where: ${HOME}"))
        assert found.headers == {"x-read-only": "true", "x-where": "${HOME}"}
        assert reach(home, provider, entry("notes", "--header", "x-read-only: false")) is None

    @pytest.mark.parametrize(
        "header", ["authorization: Bearer x", "no colon", "A: b\r\nC: d", "Ä: b"]
    )
    def test_a_header_that_is_refused(self, home, header):
        assert home.run("proxy", "notes", "--header", header).code == 2
