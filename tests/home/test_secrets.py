"""What counts as a secret, and whose it is."""

import pytest

from tests.support.home import query_of
from tests.support.provider import new_secret
from tests.support.replies import Reply, rpc_error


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


@pytest.mark.usefixtures("logged_in")
def test_a_new_token_that_is_not_saved_is_hidden_too(home, provider):
    def move_to_the_token(request):
        if provider.grant_of(token := request.headers.get("Authorization", " ").split(" ")[1]):
            provider.faults[f"/s/{token}"] = provider.mcp.handle
            return Reply(307, headers={"Location": f"/s/{token}"})
        return None

    provider.drop_access_tokens()
    provider.faults["/mcp"] = move_to_the_token
    assert "/s/[hidden]" in home.diagnose("--verbose").findings["url_redirects"]["message"]


def test_a_code_that_comes_back_as_a_scope_is_hidden(home, provider):
    def echo_the_code(request):
        reply = provider.token(request)
        reply.body["scope"] = f"read {request.form['code']}"
        return reply

    provider.faults["/token"] = echo_the_code
    assert home.login(provider).report["scope"] == "read"


def test_a_key_is_hidden_in_the_lines_to_add_by_hand(home, provider):
    key = provider.add_key()
    provider.faults[f"/s/{key}"] = provider.mcp.handle
    (home.path / ".managed").touch()
    result = home.json("use-key", "notes", f"{provider.origin}/s/{key}", stdin=key)
    assert "/s/[hidden]" in result.findings["config_not_edited"]["remedy"]


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["authorize", "notes"], "name_taken"),
        (["discover"], "insecure_url"),
        (["diagnose", "notes", "--mcp-url"], "insecure_url"),
    ],
)
def test_an_entrys_key_is_hidden_in_a_typed_url_that_is_refused(home, command, code):
    key = home.env["NOTES_KEY"] = new_secret("key")
    home.configure(url="https://mcp.example/s/${NOTES_KEY}")
    error = home.json(*command, f"http://mcp.example/s/{key}").error
    assert (error["code"], "/s/[hidden]" in error["message"]) == (code, True)


def test_an_entrys_key_is_hidden_in_a_refusal_that_is_pasted(home, provider):
    home.configure(url=provider.url, auth="oauth", headers={"X-Api-Key": "sesame-open"})
    state = query_of(home.authorize("notes"))["state"]
    paste = f"state={state}&error=access_denied&error_description=No+sesame-open"
    assert home.json("exchange", paste).error["message"].endswith('No [hidden]".')
