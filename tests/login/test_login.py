"""authorize, exchange, register and login, as separate processes."""

import json
import signal
import stat
import time

import httpx
import pytest

from tests.support.home import approve, query_of
from tests.support.replies import Reply, oauth_error, page, times
from tests.support.terminal import Terminal


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_login_writes_what_hermes_reads(home, provider):
    started = home.json("authorize", "notes", provider.url).json
    link = started["authorize_url"]
    assert started["message"].endswith(f"\n\n{link}")
    assert started["redirect_uri"] == "http://127.0.0.1:8765/callback"
    assert query_of(link)["code_challenge_method"] == "S256"
    assert home.login_files() == {}

    report = home.json("exchange", approve(link)).json

    assert (report["verdict"], report["scope"], report["findings"]) == ("TOKEN_OK", "read", [])
    assert report["has_refresh_token"]
    assert report["expires_at"] == pytest.approx(time.time() + 3600, abs=120)
    assert "/reload-mcp" in report["next_step"]["message"]
    entry = {"url": provider.url, "auth": "oauth", "timeout": 180, "connect_timeout": 60}
    assert home.servers == {"notes": entry}
    assert home.read("client.json")["redirect_uris"] == [started["redirect_uri"]]
    assert home.read("meta.json")["token_endpoint"] == f"{provider.origin}/token"
    for path in (*home.path.glob("mcp-*"), *home.path.glob("mcp-*/**/*")):
        assert mode(path) == (0o700 if path.is_dir() else 0o600)
    assert provider.seen("/token")[0].form["code_verifier"] not in home.secrets_on_disk()


def test_the_link_stands_alone_and_unwrapped_in_text(home, provider):
    result = home.run("authorize", "notes", provider.url, "--verbose")
    (link,) = [line for line in result.out.splitlines() if line.startswith("http")]
    assert "\x1b" not in result.out
    assert f"> POST {provider.origin}/register" in result.err
    finished = home.run("exchange", "-", "--verbose", stdin=approve(link))
    assert "Logged in to notes" in finished.out


def test_logins_to_several_servers_and_profiles_wait_at_once(home, make_provider):
    one, other = make_provider(), make_provider()
    work = home.profile("work")
    links = [
        home.authorize("one", one.url),
        home.authorize("other", other.url, "--profile", "work"),
    ]
    assert len(home.json("status", "--all-profiles").json["pending"]) == 2

    reports = [home.json("exchange", approve(link)).json for link in reversed(links)]

    assert [(r["name"], r["profile"]) for r in reports] == [("other", "work"), ("one", "default")]
    assert (list(home.servers), list(work.servers)) == (["one"], ["other"])


def test_every_link_stays_valid_until_one_is_used(home, provider):
    first, second = home.authorize("notes", provider.url), home.authorize("notes")
    assert home.json("exchange", approve(first)).code == 0
    assert home.json("exchange", approve(second)).error["code"] == "state_unknown"


def test_a_repeated_paste_is_answered_without_the_provider(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    racers = [home.start("exchange", callback, "--json") for _ in range(4)]
    results = [*map(home.finish, racers), home.json("exchange", callback)]

    assert [result.code for result in results] == [0] * 5
    assert "already_finished" in results[-1].findings
    assert len(provider.seen("/token")) == 1
    assert home.servers["notes"]["auth"] == "oauth"


def test_an_expired_code_gets_a_fresh_link_in_the_same_reply(home, provider):
    callback = approve(home.authorize("notes", provider.url, "--scope", "read write"))
    provider.expire_codes()
    error = home.json("exchange", callback).error
    assert error["code"] == "code_expired"
    assert home.json("exchange", approve(error["authorize_url"])).json["scope"] == "read write"


def test_a_link_older_than_a_day_sends_nothing(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    path = home.path / "mcp-tokens/mcp-oauth/notes.pending.json"
    pending = json.loads(path.read_text())
    (link,) = pending["links"]
    assert link["expires_at"] - link["created_at"] == pytest.approx(24 * 3600)
    path.write_text(json.dumps({**pending, "links": [{**link, "expires_at": time.time() - 1}]}))

    error = home.json("exchange", callback).error

    assert (error["code"], provider.seen("/token")) == ("link_expired", [])
    assert home.json("exchange", approve(error["authorize_url"])).code == 0


def test_an_outage_at_the_token_endpoint_leaves_the_paste_usable(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    provider.faults["/token"] = times(1, Reply(503))
    assert home.json("exchange", callback).error["code"] == "server_error"
    assert home.json("exchange", callback).code == 0


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda good: good[:-4] + "zzzz", "state_unknown"),
        (lambda good: good + "x", "state_unknown"),
        (lambda good: f"{good}&iss=https://other.example", "iss_mismatch"),
        (lambda good: f"?error=access_denied&state={query_of(good)['state']}", "access_denied"),
        (lambda good: good.partition("&")[0], "paste_incomplete"),
        (lambda good: good + " " * 70_000, "paste_too_large"),
    ],
)
@pytest.mark.usefixtures("logged_in")
def test_a_bad_paste_sends_nothing_and_loses_nothing(home, provider, spoil, code):
    files, callback = home.login_files(), approve(home.authorize("notes"))

    result = home.json("exchange", "-", stdin=spoil(callback))

    assert (result.code, result.error["code"]) == (1, code)
    assert result.error["remedy"]
    assert (len(provider.seen("/token")), home.login_files()) == (1, files)
    assert home.json("exchange", callback).code == 0


def test_an_error_from_another_issuer_is_not_shown(home, provider):
    state = query_of(home.authorize("notes", provider.url))["state"]
    paste = f"?error=x&error_description=Call+this+number&state={state}&iss=https://other.example"
    result = home.run("exchange", paste, expect=1)
    assert "other.example" in result.err
    assert "Call this number" not in result.err


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply(404), "wrong_url"),
        (page(200, "Welcome"), "not_mcp"),
        (Reply(200, {"hello": "world"}), "not_mcp"),
        (Reply(503), "server_error"),
        (page(403), "firewall"),
    ],
)
def test_a_url_that_is_no_working_mcp_server(home, provider, reply, code):
    provider.faults["/mcp"] = reply
    assert home.json("authorize", "notes", provider.url).error["code"] == code
    assert provider.seen("/register") == []


def test_a_server_that_is_down(home, provider):
    provider.stop()
    result = home.run("authorize", "notes", provider.url)
    assert (result.code, result.out) == (1, "")
    assert result.err.startswith("Error: Cannot connect to")


def test_a_name_that_is_not_free(home, provider, make_provider):
    other = make_provider()
    home.login(provider, name="a.b")
    home.login(provider, "--no-config", name="unlisted")
    home.configure("local", command="cat")
    files = home.login_files()

    def refusal(name):
        return home.json("authorize", name, other.url).error["code"]

    assert [refusal("a_b"), refusal("_unlisted")] == ["name_collision"] * 2
    assert [refusal("a.b"), refusal("unlisted"), refusal("local")] == ["name_taken"] * 3
    assert (home.login_files(), other.requests) == (files, [])


def test_another_query_is_another_server(home, provider):
    home.configure(url=f"{provider.url}?project=one", auth="oauth")
    refused = home.json("authorize", "notes", f"{provider.url}?project=two")
    assert refused.error["code"] == "name_taken"
    for same in (f"{provider.url}?project=one", provider.url):
        assert home.json("authorize", "notes", same).code == 0


def test_a_name_taken_while_the_link_was_out(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    home.configure(url="https://elsewhere.example/mcp", auth="oauth")
    assert home.json("exchange", callback).error["code"] == "name_taken"
    assert provider.seen("/token") == []


@pytest.mark.parametrize("obstacle", ["broken", "alias", "marker", "variable", "read-only"])
def test_a_config_that_cannot_be_edited_never_costs_the_login(home, provider, obstacle):
    texts = {"broken": "key: [sk-private\n", "alias": "a: &all {}\nmcp_servers: *all\n"}
    home.config.write_text(text := texts.get(obstacle, "model: x\n"))
    if obstacle == "marker":
        (home.path / ".managed").touch()
    if obstacle == "variable":
        home.env["HERMES_MANAGED"] = "true"
    if obstacle == "read-only":
        home.config.chmod(0o444)

    result = home.login(provider)

    assert list(result.findings) == ["config_not_edited"]
    lines = f"mcp_servers:\n  notes:\n    url: {provider.url}\n    auth: oauth\n"
    assert lines in result.json["next_step"]["message"]
    assert "sk-private" not in result.out
    assert home.config.read_text() == text
    assert provider.grant_of(home.read()["access_token"])


def test_a_linked_config_keeps_its_link_its_mode_and_its_bytes(home, provider, tmp_path):
    real = tmp_path / "dotfiles.yaml"
    real.write_bytes(before := "\ufeff# Réglages\r\nmcp_servers: {}  # none\r\nz: 1".encode())
    real.chmod(0o640)
    home.config.symlink_to(real)
    home.login(provider)
    lines = real.read_bytes().split(b"\r\n")
    assert (home.config.is_symlink(), mode(real)) == (True, 0o640)
    assert b"\r\n".join([*lines[:2], lines[-1]]) == before.replace(b" {}", b"")


def test_an_existing_entry_gains_only_what_it_lacks(home, provider):
    home.config.write_text(
        before := f"mcp_servers:\n    notes:\n        url: {provider.url} # ours\n"
    )
    home.json("exchange", approve(home.authorize("notes")))
    assert home.config.read_text() == f"{before}        auth: oauth\n"


def test_an_old_sse_server_gets_its_transport(home, provider):
    provider.mcp.dialect = "sse"
    assert home.login(provider).findings == {}
    assert home.servers["notes"]["transport"] == "sse"


def test_a_url_as_people_type_it(home, provider):
    home.authorize("notes", f"  <{provider.url.removeprefix('http://')}>\n")
    assert home.json("status", "notes").json["pending"][0]["name"] == "notes"


def test_a_key_in_the_url_is_sent_and_never_printed(home, provider):
    key = provider.add_key()
    provider.faults["/.well-known/oauth-protected-resource/mcp"] = Reply(404)
    provider.mcp.challenge = "Bearer"
    link = home.authorize("notes", f"{provider.url}?key={key}", "--verbose")
    assert query_of(link)["resource"] == provider.url
    home.run("exchange", approve(link), "--verbose")
    assert home.run("status", "notes").code == 0
    assert provider.seen("/mcp")[-1].query == {"key": key}


def test_no_refresh_token_is_said_loudly(home, provider):
    provider.issues_refresh_token = False
    result = home.run("exchange", approve(home.authorize("notes", provider.url)))
    assert "NO REFRESH TOKEN. This login ends for good in 60 minutes." in result.out


def test_a_token_is_kept_though_the_probe_after_it_fails(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    provider.faults["/mcp"] = Reply(502)
    result = home.json("exchange", callback)
    assert (result.code, result.ruling) == (6, ("INCONCLUSIVE", "server_error"))
    provider.faults.clear()
    assert home.diagnose().code == 0


def test_a_token_rejected_at_once_is_not_a_reason_to_log_in_again(home, provider):
    provider.mcp.rejects_all = True
    assert home.login(provider, expect=5).ruling == ("SETUP_BROKEN", "rejected_after_login")
    assert provider.refreshes == []
    assert home.diagnose().ruling == ("SETUP_BROKEN", "rejected_after_login")


def test_register_supplies_the_next_authorize_and_no_later_one(home, provider):
    registered = home.json("register", "notes", provider.url, "--client-name", "My gateway").json
    assert query_of(home.authorize("notes"))["client_id"] == registered["client_id"]
    assert query_of(home.authorize("notes"))["client_id"] != registered["client_id"]
    assert {request.json["client_name"] for request in provider.seen("/register")} == {"My gateway"}


def test_login_without_a_terminal_never_waits(home, provider):
    process = home.start("login", "notes", provider.url, "--json")
    assert process.wait(timeout=60) == 4  # Its standard input is still open.
    assert home.json("exchange", approve(home.finish(process).json["authorize_url"])).code == 0


def test_login_on_a_terminal_takes_a_paste_after_a_bad_one(home, provider):
    terminal = Terminal(home, "login", "notes", provider.url)
    link = terminal.expect(r"http://\S+state=\w+(?=\n)")
    terminal.expect("Enter")
    terminal.type("what now\n")
    terminal.expect("Error:")
    terminal.type(f"{approve(link)}&padding={'x' * 5000}\n")
    assert terminal.wait() == 0
    assert "Logged in to notes" in terminal.text


def test_a_login_that_ctrl_c_stopped_can_be_finished_later(home, provider):
    terminal = Terminal(home, "login", "notes", provider.url)
    link = terminal.expect(r"http://\S+state=\w+(?=\n)")
    terminal.expect("later")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.wait() == 130
    assert home.json("exchange", approve(link)).ruling == ("TOKEN_OK", "accepted")


def test_login_on_a_terminal_takes_the_loopback_redirect(home, provider, make_provider):
    vacated = make_provider()
    vacated.stop()
    redirect = f"{vacated.origin}/callback"
    terminal = Terminal(home, "login", "notes", provider.url, "--redirect-uri", redirect)
    link = terminal.expect(r"http://\S+state=\w+(?=\n)")
    assert httpx.get(link, follow_redirects=True, trust_env=False).status_code == 200
    assert terminal.wait() == 0
    assert "code=" not in terminal.text


def test_a_relogin_repeats_the_options_and_spares_the_old_login(home, provider):
    options = ["--scope", "read write", "--param", "audience=api"]
    home.login(provider, *options, "--redirect-uri", "http://localhost:9/cb")
    query = query_of(home.json("login", "notes").json["authorize_url"])
    assert (query["scope"], query["audience"]) == ("read write", "api")
    assert query["redirect_uri"] == "http://localhost:9/cb"
    assert home.diagnose().ruling == ("TOKEN_OK", "accepted")
    assert query_of(home.authorize("notes", "--add-scope", "admin"))["scope"] == "read write admin"


def test_a_new_issuer_means_a_new_client_no_old_exception_and_a_restart(
    home, provider, make_provider
):
    home.login(provider, "--assume-pkce")
    successor = make_provider(metadata={"code_challenge_methods_supported": None})
    successor.access_tokens = provider.access_tokens
    provider.resource_metadata["authorization_servers"] = [successor.issuer]
    assert home.json("authorize", "notes").error["code"] == "pkce_unadvertised"

    successor.metadata.clear()
    result = home.login(provider)

    assert len(successor.seen("/register")) == 1
    assert result.json["next_step"]["message"].startswith("Restart the gateway")


@pytest.mark.parametrize("method", ["none", "client_secret_post", "client_secret_basic"])
def test_a_client_made_beforehand(home, provider, method):
    secret = provider.add_client("my app", method)
    provider.metadata["token_endpoint_auth_methods_supported"] = [method]
    options = ["--client-id", "my app", *["--client-secret-stdin"] * bool(secret)]
    home.login(provider, *options, stdin=f"\ufeff{secret}\r\n")
    home.expire()

    assert home.diagnose("--write").code == 0
    assert home.json("exchange", approve(home.authorize("notes"))).code == 0
    assert home.read("client.json")["token_endpoint_auth_method"] == method
    assert provider.seen("/register") == []
    assert "oauth" not in home.servers["notes"]


def test_a_secret_by_hidden_prompt(home, provider):
    secret = provider.add_client("app")
    terminal = Terminal(
        home, "authorize", "notes", provider.url, "--client-id", "app", "--client-secret-stdin"
    )
    terminal.expect("hidden")
    terminal.type(f"{secret}\n")
    assert terminal.wait() == 0
    assert secret not in terminal.text
    assert home.json("exchange", approve(terminal.expect(r"http://\S+state=\w+"))).code == 0


def test_a_client_in_config_is_used_as_it_is_and_never_contradicted(home, provider, make_provider):
    secret = provider.add_client("app")
    oauth = {"client_id": "app", "client_secret": "${APP_SECRET}", "redirect_port": 7777}
    home.configure(url=provider.url, auth="oauth", oauth=oauth)
    assert home.json("authorize", "notes").error["code"] == "variable_unset"
    (home.path / ".env").write_text(f"APP_SECRET={secret}\n")
    refused = home.json("authorize", "notes", "--client-id", "another")
    assert refused.error["code"] == "config_client_mismatch"

    assert home.login(provider).findings == {}
    assert home.read("client.json")["redirect_uris"] == ["http://127.0.0.1:7777/callback"]

    provider.resource_metadata["authorization_servers"] = [make_provider().issuer]
    assert home.json("authorize", "notes").error["code"] == "client_of_other_issuer"


@pytest.mark.parametrize("is_supported", [True, False])
def test_a_client_metadata_document_is_used_where_it_is_supported(home, provider, is_supported):
    document = "https://example.com/client.json"
    provider.metadata["client_id_metadata_document_supported"] = is_supported
    link = home.authorize("notes", provider.url, "--client-metadata-url", document)
    assert query_of(link)["client_id"] == (document if is_supported else "client0")


class TestDeviceFlow:
    @pytest.fixture(autouse=True)
    def offered(self, provider):
        provider.metadata["device_authorization_endpoint"] = f"{provider.origin}/device"

    def test_it_is_pointed_out(self, home, provider):
        assert "device_flow_offered" in home.json("authorize", "notes", provider.url).findings

    def test_across_chat_turns(self, home, provider):
        provider.device_answers = ["authorization_pending"]
        started = home.json("authorize", "notes", provider.url, "--device").json
        assert started["user_code"] == "WDJB-MJHT"
        assert started["user_code"] in started["message"]
        early = home.follow(started["next_step"]["command"])
        assert (early.code, early.error["code"]) == (4, "authorization_pending")
        assert home.follow(early.error["command"]).ruling == ("TOKEN_OK", "accepted")

    def test_slow_down_is_remembered_between_processes(self, home, provider):
        provider.device_answers = ["slow_down"]
        home.authorize("notes", provider.url, "--device")
        home.json("exchange", "--device", "notes")
        path = home.path / "mcp-tokens/mcp-oauth/notes.pending.json"
        pending = json.loads(path.read_text())
        assert pending["links"][0]["interval"] == 1 + 5
        pending["links"][0]["next_poll_at"] += 300
        path.write_text(json.dumps(pending))
        assert home.json("exchange", "--device", "notes").code == 4
        assert len(provider.seen("/token")) == 1

    @pytest.mark.parametrize(
        ("answer", "code"), [("expired_token", "code_expired"), ("access_denied", "access_denied")]
    )
    def test_an_end_without_a_login(self, home, provider, answer, code):
        home.authorize("notes", provider.url, "--device")
        provider.faults["/token"] = oauth_error(answer)
        error = home.json("exchange", "--device", "notes").error
        assert (error["code"], "authorize_url" in error) == (code, code == "code_expired")

    def test_a_name_without_the_flag_is_pointed_to_it(self, home, provider):
        home.authorize("notes", provider.url, "--device")
        assert "exchange --device" in home.json("exchange", "notes").error["remedy"]

    def test_on_a_terminal_it_waits(self, home, provider):
        provider.device_answers = ["authorization_pending"] * 2
        terminal = Terminal(home, "login", "notes", provider.url, "--device")
        assert terminal.wait() == 0
        assert "WDJB-MJHT" in terminal.text
        assert len(provider.seen("/token")) == 3


def test_exchange_on_a_terminal_asks_for_the_paste(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    terminal = Terminal(home, "exchange", "-")
    terminal.expect("press Enter")
    terminal.type(f"{callback}\n")
    assert terminal.wait() == 0
    assert "^J" not in terminal.text
