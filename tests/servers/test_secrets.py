"""What counts as a secret, and whose it is."""

import pytest

from tests.support.replies import rpc_error


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize("value", ["issues", "repos,issues", "${TOOLSETS}"])
def test_a_header_of_plain_words_hides_no_scope(home, provider, value):
    home.env["TOOLSETS"] = "issues"
    home.configure(headers={"X-MCP-Toolsets": value})
    provider.mcp.needs_scope = {"tools/list": "issues:write"}
    command = home.diagnose().report["next_step"]["command"]
    assert command == "mcp-oauth login notes --add-scope issues:write"


@pytest.mark.usefixtures("logged_in")
@pytest.mark.parametrize(
    ("header", "written", "value"),
    [
        ("X-Api-Key", "{}", "sesame-open"),
        ("X-Gate", "${{GATE_PASSWORD}}", "sesame-open"),
        ("X-Gate", "{}", "q7Zr81kPw2"),
    ],
)
def test_a_header_that_may_be_a_credential_is_hidden(home, provider, header, written, value):
    home.env["GATE_PASSWORD"] = value
    home.configure(headers={header: written.format(value)})
    provider.faults["/mcp"] = rpc_error(400, -32000, f"Never heard of {value}")
    assert home.diagnose().report["summary"].endswith('"Never heard of [hidden]".')


def test_one_servers_secret_hides_nothing_of_another(home, provider):
    home.configure("other", url=provider.url, headers={"X-Api-Key": "issues"})
    home.login(provider, "--scope", "issues:write")
    assert [row["scope"] for row in home.json("status").json["servers"]] == [None, "issues:write"]
