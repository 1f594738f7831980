"""Each state that a login can be in, and its verdict."""

import codecs
import json
import os
import sys
import time
from email.utils import formatdate

import pytest

from tests.support.home import ROOT, approve, query_of
from tests.support.replies import Reply, hang_up, oauth_error, page, rpc_error, silence, times

SCRIPT = ROOT / "scripts/diagnose-oauth-mcp.py"

BREAK = {
    "TOKEN_OK": lambda provider: None,
    "REFRESH_FIXED": lambda provider: provider.drop_access_tokens(),
    "SESSION_REVOKED": lambda provider: setattr(provider.mcp, "rejects_all", True),
    "REFRESH_DEAD": lambda provider: provider.revoke_grants(),
}


@pytest.mark.parametrize(
    ("verdict", "exit_code", "command"),
    [
        ("TOKEN_OK", 0, None),
        ("REFRESH_FIXED", 3, "mcp-oauth diagnose notes --write"),
        ("SESSION_REVOKED", 4, "mcp-oauth login notes"),
        ("REFRESH_DEAD", 4, "mcp-oauth login notes"),
    ],
)
@pytest.mark.usefixtures("logged_in")
def test_the_four_verdicts_by_command_and_by_script(home, provider, verdict, exit_code, command):
    BREAK[verdict](provider)
    result = home.diagnose()
    assert (result.report["verdict"], result.code) == (verdict, exit_code)
    assert result.report["next_step"]["command"] == command
    assert result.report["steps"]

    script = home.run("notes", program=[sys.executable, "-S", SCRIPT])
    assert (script.out.splitlines()[-1], script.code) == (f"BRANCH={verdict}", exit_code)
    assert provider.replays == 0


def test_the_script_reads_a_login_made_by_hand(home, provider):
    home.plant(provider, metadata=False, configure=False, resource=provider.url, note="mine")
    provider.drop_access_tokens()
    result = home.run("--write", program=[sys.executable, SCRIPT], env={"PATH": os.defpath})
    assert (result.out.splitlines()[-1], result.code) == ("BRANCH=REFRESH_FIXED", 0)
    assert home.read()["note"] == "mine"


def test_the_script_says_how_to_install(home):
    result = home.run(program=[sys.executable, "-S", SCRIPT], env={"PATH": str(home.path)})
    assert (result.code, "pipx install" in result.err) == (1, True)


def test_without_write_only_the_rotated_refresh_token_is_saved(home, provider):
    home.plant(provider, expires_at=None)
    os.utime(home.file(), (1_000_000_000, 1_000_000_000))
    before = home.read()

    result = home.run("diagnose", "notes", expect=3)

    rotated = provider.grants[0].refresh_token
    assert home.read() == {**before, "refresh_token": rotated, "expires_at": 1_000_003_600}
    assert "rotated the refresh token, and that one is saved" in result.out
    written = home.diagnose("--write")
    assert (written.code, written.report["written"]) == (0, True)
    assert home.diagnose().ruling == ("TOKEN_OK", "accepted")


def test_without_rotation_or_write_no_login_file_changes(home, provider):
    provider.rotates = False
    home.plant(provider, expires_at=1)
    files = home.login_files()
    assert home.diagnose().code == 3
    assert home.login_files() == files


def test_no_refresh_never_calls_the_token_endpoint(home, provider):
    home.plant(provider, expires_at=1)
    files = home.login_files()
    assert "past_expiry" in home.diagnose("--no-refresh").findings
    provider.drop_access_tokens()
    assert home.diagnose("--no-refresh").ruling == ("INCONCLUSIVE", "refresh_skipped")
    assert (provider.seen("/token"), home.login_files()) == ([], files)


@pytest.mark.parametrize(
    ("reply", "verdict", "reason"),
    [
        (Reply(503, headers={"WWW-Authenticate": "Bearer"}), "INCONCLUSIVE", "server_error"),
        (Reply(429), "INCONCLUSIVE", "rate_limited"),
        (page(403), "INCONCLUSIVE", "firewall"),
        (page(401), "INCONCLUSIVE", "firewall"),
        (Reply(401, headers={"WWW-Authenticate": "Basic"}), "INCONCLUSIVE", "firewall"),
        (Reply(403, {"error": "no seat"}), "INCONCLUSIVE", "forbidden"),
        (Reply(302, headers={"Location": "/sign-in"}), "INCONCLUSIVE", "redirected"),
        (Reply(200, "OK"), "INCONCLUSIVE", "unexpected_reply"),
        (rpc_error(200, -32002, "Resource not found"), "INCONCLUSIVE", "rpc_error"),
        (rpc_error(400, -32000, "Invalid session ID"), "INCONCLUSIVE", "rpc_error"),
        (rpc_error(400, -32700, "Invalid token at 1:1"), "INCONCLUSIVE", "rpc_error"),
        (rpc_error(200, -32603, "Database session terminated"), "INCONCLUSIVE", "rpc_error"),
        (rpc_error(503, -32603, "Session terminated, try again"), "INCONCLUSIVE", "server_error"),
        (Reply(403, {"message": "Unauthorized"}), "INCONCLUSIVE", "forbidden"),
        (Reply(403, {"message": "The page token has expired"}), "INCONCLUSIVE", "forbidden"),
        (lambda _: hang_up(), "INCONCLUSIVE", "connection_lost"),
        (silence, "INCONCLUSIVE", "timeout"),
        (Reply(404), "SETUP_BROKEN", "wrong_url"),
        (page(200, "Welcome"), "SETUP_BROKEN", "wrong_url"),
    ],
)
def test_a_server_fault_is_never_a_reason_to_refresh_or_log_in(
    home, provider, reply, verdict, reason
):
    home.plant(provider)
    provider.faults["/mcp"] = reply
    options = ("--write", "--timeout", "1" if reason == "timeout" else "30")
    result = home.diagnose(*options)
    assert result.ruling == (verdict, reason)
    assert result.report["next_step"]["command"] in (None, "mcp-oauth diagnose notes")
    assert provider.seen("/token") == []

    home.expire()  # That is a reason, whatever the server answers.
    assert (home.diagnose(*options).ruling, len(provider.refreshes)) == ((verdict, reason), 1)


@pytest.mark.usefixtures("logged_in")
def test_a_web_page_at_a_url_that_has_worked_is_an_outage(home, provider):
    provider.faults["/mcp"] = page(200, "Back soon")
    assert home.diagnose().ruling == ("INCONCLUSIVE", "unexpected_reply")


@pytest.mark.parametrize(
    "rejection",
    [
        Reply(401),
        Reply(401, "Unauthorized", {"Content-Type": "text/html"}),
        page(401, "401 Unauthorized"),
        Reply(403, {"error": "invalid_token"}),
        Reply(403, {"message": "The access token has expired"}),
        Reply(403, {"error": "token_expired"}),
        rpc_error(200, -32001, "Access token has expired"),
        rpc_error(500, -32603, "Session expired"),
    ],
)
def test_the_servers_answer_beats_the_clock(home, provider, rejection):
    home.plant(provider)
    provider.drop_access_tokens()
    provider.mcp.rejection = rejection
    assert home.diagnose("--write").ruling == ("REFRESH_FIXED", "token_rejected")


@pytest.mark.parametrize(
    ("reply", "verdict", "reason"),
    [
        (oauth_error("invalid_grant"), "REFRESH_DEAD", "grant_refused"),
        (oauth_error("invalid_client", status=401), "REFRESH_DEAD", "client_refused"),
        (oauth_error("unauthorized_client", status=403), "REFRESH_DEAD", "client_refused"),
        (
            oauth_error("invalid_request", "refresh_token is invalid"),
            "REFRESH_DEAD",
            "grant_refused",
        ),
        (oauth_error("bad_refresh_token", status=200), "REFRESH_DEAD", "grant_refused"),
        (oauth_error("invalid_target"), "SETUP_BROKEN", "invalid_target"),
        (oauth_error("invalid_scope"), "SETUP_BROKEN", "invalid_scope"),
        (
            oauth_error("invalid_request", "Missing refresh_token"),
            "INCONCLUSIVE",
            "provider_refused",
        ),
        (oauth_error("x", "Failed to refresh token, bad luck"), "INCONCLUSIVE", "provider_refused"),
        (
            oauth_error("x", "Refresh token hit an unknown error"),
            "INCONCLUSIVE",
            "provider_refused",
        ),
        (oauth_error("invalid_grant", status=500), "INCONCLUSIVE", "server_error"),
        (oauth_error("invalid_grant", status=429), "INCONCLUSIVE", "rate_limited"),
        (page(403), "INCONCLUSIVE", "firewall"),
        (Reply(400, "nope"), "INCONCLUSIVE", "unexpected_reply"),
        (lambda _: hang_up(), "INCONCLUSIVE", "connection_lost"),
    ],
)
def test_a_refused_refresh(home, provider, reply, verdict, reason):
    home.plant(provider)
    files = home.login_files()
    provider.drop_access_tokens()
    provider.faults["/token"] = reply
    assert home.diagnose("--write").ruling == (verdict, reason)
    tries = 2 if reason == "connection_lost" else 1
    assert (len(provider.seen("/token")), home.login_files()) == (tries, files)


@pytest.mark.parametrize(
    ("dialect", "stateful"), [("streamable", True), ("stateless", False), ("sse", False)]
)
def test_each_dialect_is_probed(home, provider, dialect, stateful):
    provider.mcp.dialect, provider.mcp.stateful = dialect, stateful
    home.plant(provider, expires_at=1)
    result = home.diagnose("--write")
    assert result.report["steps"][-1]["detail"] == "The server accepted it and listed 2 tools."
    expected = {"stateless": ["protocol_unsupported"], "sse": ["transport_mismatch"]}
    assert list(result.findings) == expected.get(dialect, [])
    assert (provider.mcp.sessions, provider.mcp.calls) == (set(), [])


def test_a_lost_mcp_session_is_not_a_lost_login(home, provider):
    provider.mcp.stateful = True
    home.plant(provider)
    lost = rpc_error(404, -32001, "Session expired")
    provider.faults["/mcp"] = lambda request: lost if "Mcp-Session-Id" in request.headers else None
    assert home.diagnose().ruling == ("INCONCLUSIVE", "session_lost")


def test_a_new_token_that_needs_a_moment_is_not_a_revoked_session(home, provider):
    home.plant(provider)
    provider.faults["/mcp"] = times(2, Reply(401))
    assert home.diagnose("--write").ruling == ("REFRESH_FIXED", "token_rejected")


@pytest.mark.usefixtures("logged_in")
def test_a_missing_scope_asks_for_the_union(home, provider):
    provider.mcp.needs_scope = {"tools/list": "write"}
    result = home.diagnose()
    assert (result.ruling, provider.refreshes) == (("SCOPE_MISSING", "insufficient_scope"), [])
    assert result.report["next_step"]["command"] == "mcp-oauth login notes --add-scope write"
    link = home.json("login", "notes").json["authorize_url"]
    assert query_of(link)["scope"] == "read write"
    assert home.json("exchange", approve(link)).code == 0


@pytest.mark.usefixtures("logged_in")
def test_a_scope_that_was_asked_for_and_withheld_needs_a_person(home, provider):
    provider.grants[0].scope, provider.mcp.needs_scope = "", {"tools/list": "read"}
    assert home.diagnose().report["next_step"]["needs_person"]


@pytest.mark.usefixtures("logged_in")
def test_a_changed_issuer_gets_no_credential(home, provider, make_provider):
    successor = make_provider()
    provider.resource_metadata["authorization_servers"] = [successor.issuer]
    provider.mcp.rejects_all = True
    assert home.diagnose().ruling == ("REFRESH_DEAD", "issuer_changed")
    assert successor.seen("/token") == []


@pytest.mark.usefixtures("logged_in")
def test_a_token_goes_only_to_its_own_url_or_a_named_one(home, provider, make_provider):
    other = make_provider(metadata={})
    home.configure(url=other.url, headers={"X-Team": "blue"})
    assert (home.diagnose().ruling, other.requests) == (("SETUP_BROKEN", "url_changed"), [])
    assert home.diagnose("--mcp-url", provider.url).code == 0
    assert not any("X-Team" in request.headers for request in provider.requests)


def test_names_that_share_a_file_send_nothing(home, provider):
    home.plant(provider, name="a_b")
    home.configure("a.b", url=provider.url, auth="oauth")
    assert home.diagnose(name="a.b").ruling == ("SETUP_BROKEN", "name_collision")
    assert provider.requests == []


class TestLoginsThatOthersMade:
    def test_the_published_resource_is_used(self, home, provider):
        provider.resource_metadata["resource"] = provider.origin
        home.plant(provider, expires_at=1)
        result = home.diagnose("--write")
        assert provider.refreshes[0]["resource"] == provider.origin
        assert result.report["next_step"]["command"] == "mcp-oauth connect notes --to hermes"

    def test_else_the_configured_url_but_not_through_an_outage(self, home, provider):
        home.plant(provider)
        provider.drop_access_tokens()
        provider.faults["/.well-known/oauth-protected-resource/mcp"] = Reply(503)
        assert (home.diagnose().code, provider.refreshes) == (6, [])
        provider.faults["/.well-known/oauth-protected-resource/mcp"] = Reply(404)
        assert (home.diagnose().code, provider.refreshes[0]["resource"]) == (3, provider.url)

    def test_the_token_endpoint_is_never_guessed(self, home, provider):
        home.plant(provider, metadata=False, expires_at=1)
        provider.faults["/.well-known/oauth-authorization-server"] = Reply(404)
        assert home.diagnose().ruling == ("SETUP_BROKEN", "token_endpoint_unknown")
        assert provider.refreshes == []
        named = home.diagnose("--token-endpoint", f"{provider.origin}/token")
        assert home.follow(named.report["next_step"]["command"]).code == 0

    @pytest.mark.usefixtures("logged_in")
    def test_a_login_by_hermes_after_ours_is_not_mistaken_for_ours(self, home, provider):
        home.plant(provider, expires_at=1)
        assert home.diagnose("--write").code == 0
        assert (
            provider.refreshes[0]["client_id"]
            == home.read("client.json")["client_id"]
            == "hermes-notes"
        )

    def test_a_token_of_another_issuer_than_the_metadata(self, home, provider):
        home.plant(provider, expires_at=1, hermes_issuer="https://earlier.example")
        assert (home.diagnose().ruling, provider.refreshes) == (
            ("REFRESH_DEAD", "issuer_changed"),
            [],
        )


class TestFiles:
    def test_no_token(self, home, provider):
        home.configure(url=provider.url, auth="oauth")
        assert (home.diagnose().ruling, provider.requests) == (("NOT_LOGGED_IN", "no_token"), [])

    @pytest.mark.parametrize(
        "content", [b"", b'{"access_token": "cut', b"[]", b"{}", b"[" * 10**5], ids=len
    )
    def test_a_corrupt_token_file_is_left_alone(self, home, provider, content):
        home.plant(provider)
        home.file().write_bytes(content)
        assert home.diagnose("--write").ruling == ("SETUP_BROKEN", "file_corrupt")
        assert home.file().read_bytes() == content

    def test_no_refresh_token(self, home, provider):
        home.plant(provider, refresh_token=None)
        assert list(home.diagnose().findings) == ["no_refresh_token"]
        provider.drop_access_tokens()
        assert home.diagnose().ruling == ("REFRESH_DEAD", "no_refresh_token")

    @pytest.mark.parametrize(
        ("spoil", "code"),
        [
            (lambda home: home.file().chmod(0o644), "loose_mode"),
            (lambda home: home.file().parent.chmod(0o755), "loose_mode"),
            (lambda home: home.file("client.json.bak").touch(0o644), "loose_mode"),
            (lambda home: home.edit(expires_at=str(time.time() + 999)), "hermes_rejects_file"),
            (lambda home: home.edit(expires_at="2100-01-01T00:00:00Z"), "hermes_rejects_file"),
            (lambda home: home.edit(scope=["read"]), "hermes_rejects_file"),
            (
                lambda home: home.file().write_bytes(codecs.BOM_UTF8 + home.file().read_bytes()),
                "hermes_rejects_file",
            ),
            (lambda home: home.edit("client.json", redirect_uris=None), "hermes_rejects_file"),
            (lambda home: home.file("client.json").unlink(), "client_missing"),
            (lambda home: home.edit("client.json", client_id="newer"), "client_mismatch"),
            (lambda home: home.file("meta.json").unlink(), "metadata_missing"),
            (
                lambda home: home.edit("meta.json", issuer="https://old.example"),
                "metadata_mismatch",
            ),
        ],
    )
    @pytest.mark.usefixtures("logged_in")
    def test_write_mends(self, home, spoil, code):
        tokens = home.read()
        spoil(home)
        files, found = home.login_files(), home.diagnose()
        assert (found.ruling, list(found.findings)) == (("TOKEN_OK", "accepted"), [code])
        assert home.login_files() == files

        mended = home.follow(found.findings[code]["command"])

        assert (mended.findings, mended.report["written"]) == ({}, True)
        assert home.read()["refresh_token"] == tokens["refresh_token"]

    def test_a_missing_client_file_matters_when_a_refresh_is_needed(self, home, provider):
        home.plant(provider, expires_at=1)
        home.file("client.json").unlink()
        result = home.diagnose("--write")
        assert (result.ruling, provider.refreshes) == (("SETUP_BROKEN", "client_missing"), [])
        assert result.report["next_step"]["command"] == "mcp-oauth login notes"

    @pytest.mark.usefixtures("logged_in")
    def test_a_record_from_a_later_version_is_left_alone(self, home):
        path = home.path / "mcp-oauth/notes.history.json"
        path.write_text(later := json.dumps({"format": 99}))
        assert home.diagnose("--write").ruling == ("SETUP_BROKEN", "format_too_new")
        assert path.read_text() == later


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"auth": None}, "auth_missing"),
        ({"enabled": False}, "disabled"),
        ({"enabled": "off"}, "disabled"),
        ({"transport": "sse"}, "transport_mismatch"),
        ({"oauth": {"client_id": "another"}}, "config_client_mismatch"),
        ({"oauth": {"client_secret": "${NOT_SET}"}}, "variable_unset"),
    ],
)
def test_a_good_login_that_hermes_cannot_use_says_so_first(home, provider, change, code):
    home.plant(provider)
    home.configure(**change)
    result = home.diagnose()
    assert (result.code, list(result.findings)) == (0, [code])
    step = result.report["next_step"]["message"]
    prose, _, lines = result.findings[code]["remedy"].partition("\n")
    assert (step.startswith(prose), step.endswith(lines)) == (True, True)
    assert home.run("diagnose", "notes").out.startswith("The login is good, but Hermes cannot use")


def test_clock_drift(home, provider):
    def five_minutes_behind(request):
        reply = provider.mcp.handle(request)
        return Reply(reply.status, reply.body, {"Date": formatdate(time.time() - 300, usegmt=True)})

    home.plant(provider)
    provider.faults["/mcp"] = five_minutes_behind
    assert "5 minutes ahead" in home.diagnose().findings["clock_drift"]["message"]


def test_a_foreign_audience_does_not_hide_a_revoked_session(home, provider):
    provider.audience = "https://api.example"
    home.login(provider)
    provider.mcp.rejects_all = True
    assert home.diagnose().ruling == ("SESSION_REVOKED", "new_token_rejected")


def test_a_moved_token_endpoint_is_mended_by_a_login(home, provider):
    home.login(provider)
    provider.drop_access_tokens()
    provider.faults |= {"/token": Reply(404), "/v2/token": provider.token}
    assert home.diagnose().ruling == ("INCONCLUSIVE", "unexpected_reply")
    provider.metadata["token_endpoint"] = f"{provider.origin}/v2/token"
    result = home.diagnose()
    assert result.ruling == ("SETUP_BROKEN", "endpoint_moved")
    link = home.follow(result.report["next_step"]["command"]).json["authorize_url"]
    assert "restart_needed" in home.json("exchange", approve(link)).findings


def test_a_mistaken_token_endpoint_does_not_condemn_the_login(home, provider):
    home.plant(provider, expires_at=1)
    provider.faults["/other"] = oauth_error("invalid_client")
    assert home.diagnose("--token-endpoint", f"{provider.origin}/other").code == 4
    assert home.json("keepalive").report["verdict"] == "REFRESH_FIXED"


def test_no_command_holds_a_url_that_has_lost_its_query(home, provider):
    home.plant(provider, expires_at=1, configure=False)
    result = home.diagnose("--mcp-url", f"{provider.url}?project=one")
    assert (result.code, result.report["next_step"]["command"]) == (3, None)


@pytest.mark.usefixtures("logged_in")
def test_a_word_in_the_url_is_not_the_servers(home, provider):
    provider.faults["/retry"] = rpc_error(500, -32603, "Session expired")
    result = home.diagnose("--mcp-url", f"{provider.origin}/retry")
    assert result.ruling == ("SESSION_REVOKED", "new_token_rejected")


class TestAServerThatTakesAnyBearer:
    def made_up(self, provider):
        tokens = {request.headers["Authorization"] or "" for request in provider.seen("/mcp")}
        return sum("made-up" in token for token in tokens)

    @pytest.mark.parametrize(("takes_any", "reason"), [(True, "unproven"), (False, "accepted")])
    @pytest.mark.usefixtures("logged_in")
    def test_it_is_tried_once_a_login_and_never_by_keepalive(
        self, home, provider, takes_any, reason
    ):
        provider.mcp.takes_any_bearer = takes_any
        assert (home.run("keepalive").code, self.made_up(provider)) == (0, 0)
        assert home.diagnose().ruling == ("TOKEN_OK", reason)
        home.expire()
        home.diagnose("--write")
        assert home.diagnose().ruling == home.json("keepalive").ruling == ("TOKEN_OK", reason)
        assert self.made_up(provider) == 1
        home.login(provider)
        assert (home.diagnose().report["reason"], self.made_up(provider)) == (reason, 2)

    @pytest.mark.usefixtures("logged_in")
    def test_an_outage_is_no_answer(self, home, provider):
        provider.mcp.rejection = Reply(503)
        assert home.diagnose().ruling == ("TOKEN_OK", "accepted")
        provider.mcp.takes_any_bearer = True
        assert home.diagnose().ruling == ("TOKEN_OK", "unproven")

    def test_a_key_is_unproven_too(self, home, provider):
        provider.mcp.takes_any_bearer = True
        switched = home.json("use-key", "notes", provider.url, stdin="anything")
        assert switched.ruling == home.diagnose().ruling == ("TOKEN_OK", "unproven")
        assert self.made_up(provider) == 1
