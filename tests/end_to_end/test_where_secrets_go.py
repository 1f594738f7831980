"""A credential reaches its own server or issuer, and no one else."""

import uuid

import pytest

from tests.support.provider import new_secret
from tests.support.replies import Reply, rpc_error

SERVER_PATH = "/.well-known/oauth-authorization-server"


@pytest.fixture
def other(make_provider):
    return make_provider()


def log_in_as_robot(home, provider, *args):
    client = ["--grant", "client-credentials", "--client-id", "robot", "--client-secret-stdin"]
    result = home.json("login", "notes", *args, *client, stdin=provider.add_client("robot"))
    assert result.code == 0, result.out


@pytest.mark.parametrize("absence", [Reply(503), Reply(404)])
@pytest.mark.parametrize("pins_again", [False, True])
def test_claiming_a_pinned_issuers_name_earns_no_secret(home, provider, other, absence, pins_again):
    pin = ["--issuer", provider.issuer]
    log_in_as_robot(home, provider, provider.url, *pin)
    provider.resource_metadata["authorization_servers"] = [other.issuer]
    provider.faults[SERVER_PATH], other.metadata["issuer"] = absence, provider.issuer
    assert home.json("login", "notes", *pin * pins_again).code != 0
    assert other.seen("/token") == []


def test_a_pin_does_not_pass_to_a_claimant_when_the_grant_changes(home, provider, other):
    log_in_as_robot(home, provider, provider.url, "--issuer", provider.issuer)
    provider.resource_metadata["authorization_servers"] = [other.issuer]
    provider.faults[SERVER_PATH], other.metadata["issuer"] = Reply(404), provider.issuer
    result = home.json("login", "notes", "--grant", "authorization-code")
    assert result.error["code"] == "issuer_mismatch"


def test_another_server_does_not_say_who_issued_a_login(home, provider, other):
    home.plant(provider, metadata=False, resource=provider.url)
    assert home.diagnose("--mcp-url", other.url).report["reason"] == "token_endpoint_unknown"
    home.configure(url=other.url)
    assert home.json("logout", "notes").error["code"] == "revocation_failed"
    assert other.seen("/token") == other.seen("/revoke") == []


def test_a_configured_client_stays_with_the_issuer_that_the_files_name(home, provider, other):
    home.plant(provider, metadata=False, hermes_issuer=provider.issuer)
    home.configure(oauth={"client_id": "hermes-notes", "client_secret": new_secret("secret")})
    provider.resource_metadata["authorization_servers"] = [other.issuer]
    assert home.json("authorize", "notes").error["code"] == "client_of_other_issuer"


def test_the_headers_of_a_proxy_entry_go_to_its_logins_origin(home, provider, other):
    home.configure(url=provider.url, headers={"X-Gate": new_secret("gate")})
    log_in_as_robot(home, provider)
    home.diagnose("--no-refresh")
    home.diagnose("--no-refresh", "--mcp-url", other.url)
    assert provider.seen("/mcp")[-1].headers["X-Gate"]
    assert {request.headers["X-Gate"] for request in other.requests} == {None}


def test_a_key_in_the_query_is_hidden_when_the_server_echoes_it(home, provider):
    key = new_secret("key")[:20]
    home.configure(url=f"{provider.url}?api_key={key}")
    provider.faults["/mcp"] = rpc_error(400, -32000, f"No such key as {key}")
    assert home.diagnose().report["summary"].endswith('"No such key as [hidden]".')


def test_a_key_in_the_path_is_in_no_link_and_outlasts_its_entry(home, provider):
    key = home.env["NOTES_KEY"] = new_secret("key")
    provider.faults[f"/{key}"], provider.mcp.challenge = provider.mcp.handle, "Bearer"
    home.configure(url=f"{provider.origin}/${{NOTES_KEY}}")
    assert home.json("authorize", "notes").error["code"] == "url_has_secret"
    log_in_as_robot(home, provider)
    assert home.diagnose().report["url"] == f"{provider.origin}/[hidden]"


@pytest.mark.parametrize("make_key", [lambda: new_secret("key"), lambda: str(uuid.uuid4())])
def test_a_key_that_is_written_into_the_path_is_hidden(home, provider, make_key):
    key = make_key()
    provider.faults[f"/s/{key}/mcp"] = rpc_error(400, -32000, f"No such key as {key}")
    home.configure(url=f"{provider.origin}/s/{key}/mcp")
    for command in (["diagnose", "--all", "--verbose"], ["status"], ["keepalive"]):
        result = home.json(*command)
        assert result.report["url"] == f"{provider.origin}/s/[hidden]/mcp"
        assert key not in result.out + result.err
    assert key not in (home.path / "mcp-oauth/notes.history.json").read_text()


@pytest.mark.parametrize(
    ("path", "auth"), [("/internal-documentation/mcp", None), (f"/{uuid.UUID(int=7)}", "oauth")]
)
def test_words_in_a_path_and_an_oauth_servers_id_are_shown(home, provider, path, auth):
    home.configure(url=provider.origin + path, auth=auth)
    assert home.json("status").report["url"] == provider.origin + path
