"""discover."""

import pytest

from tests.support.replies import Reply


class TestDiscover:
    def outcomes(self, result):
        return {step["name"]: step["outcome"] for step in result.json["steps"]}

    def test_a_textbook_server(self, home, provider):
        found = home.json("discover", provider.url)
        assert set(self.outcomes(found).values()) == {"passed"}
        expected = {
            "login": "works",
            "routes": ["paste"],
            "refresh_token": "expected",
            "resource": provider.url,
            "issuer": provider.issuer,
            "registration_endpoint": f"{provider.origin}/register",
            "scopes": ["read"],
        }
        assert {name: found.json[name] for name in expected} == expected
        assert (list(home.path.iterdir()), provider.seen("/register")) == ([], [])

    def test_a_failed_step_has_its_url_rule_and_fix(self, home, provider):
        provider.metadata["issuer"] = "https://other.example"
        found = home.json("discover", provider.url)
        assert (found.code, found.error["code"]) == (1, "issuer_mismatch")
        assert list(self.outcomes(found).values()) == [
            "passed",
            "passed",
            "failed",
            *["not_reached"] * 2,
        ]
        step = next(step for step in found.json["steps"] if step["outcome"] == "failed")
        assert step["url"] == f"{provider.origin}/.well-known/oauth-authorization-server"
        assert ("RFC 8414" in step["rule"], "--issuer" in step["fix"]) == (True, True)
        assert "will not work" in home.run("discover", provider.url, expect=1).out

    def test_a_provider_with_no_registration_and_no_refresh(self, home, provider):
        provider.metadata |= {
            "registration_endpoint": None,
            "grant_types_supported": ["authorization_code"],
        }
        found = home.json("discover", provider.url).json
        assert (found["login"], found["refresh_token"]) == ("needs_client", "unlikely")

    def test_a_server_that_needs_no_login(self, home, provider):
        provider.mcp.open_methods = ("*",)
        provider.faults["/.well-known/oauth-protected-resource/mcp"] = Reply(404)
        provider.faults["/.well-known/oauth-authorization-server"] = Reply(404)
        result = home.run("discover", provider.url)
        assert (result.code, "needs no login" in result.out, "FAIL" in result.out) == (
            0,
            True,
            False,
        )
        assert home.json("authorize", "notes", provider.url).error["code"] == "no_login_needed"


@pytest.mark.parametrize("doubt", ["no code response", "DPoP that the provider does not list"])
def test_it_does_not_promise_what_the_metadata_casts_doubt_on(home, provider, doubt):
    if doubt == "no code response":
        provider.metadata["response_types_supported"] = ["token"]
    else:
        provider.mcp.challenge = "DPoP"
    assert home.json("discover", provider.url).json["login"] == "unknown"
