"""A whole home: its profiles, its config, and which servers a command works on."""

import pytest

from tests.support.home import COMMAND, Home
from tests.support.replies import silence
from tests.support.terminal import Terminal


@pytest.fixture
def mixed(home, make_provider):
    good, hung, dead, public = (make_provider() for _ in range(4))
    home.plant(hung, "hung")
    home.plant(good, "good")
    home.plant(dead, "dead")
    home.plant(good, "off")
    home.plant(good, "orphan", configure=False)
    home.configure("off", enabled=False)
    home.configure("local", command="cat")
    home.configure("public", url=public.url)
    home.configure("sidecar", url="http://sidecar.example:8000/mcp")
    home.configure("typo", url="not a url", auth="oauth")
    home.plant(good, "typo", configure=False)
    hung.faults["/mcp"] = silence
    dead.revoke_grants()
    public.mcp.open_methods = ("*",)


@pytest.mark.usefixtures("mixed")
def test_all_servers_in_config_order_with_none_affecting_another(home):
    result = home.json("diagnose", "--all", "--timeout", "3")
    assert [(report["name"], report["reason"]) for report in result.json["servers"]] == [
        ("hung", "timeout"),
        ("good", "accepted"),
        ("dead", "grant_refused"),
        ("public", "no_login_needed"),
        ("typo", "invalid_url"),
    ]
    assert [each["name"] for each in result.json["skipped"]] == [
        "off",
        "local",
        "sidecar",
        "orphan",
    ]
    assert result.code == 4


@pytest.mark.usefixtures("mixed")
def test_the_table_on_a_terminal(home):
    terminal = Terminal(home, "diagnose", "--all", "--timeout", "3")
    assert terminal.wait() == 4
    assert "Checking" in terminal.text
    assert "2 TOKEN_OK, 1 REFRESH_DEAD, 1 SETUP_BROKEN, 1 INCONCLUSIVE" in terminal.text
    assert "    mcp-oauth login dead\n" in terminal.text
    assert "\x1b[32mTOKEN_OK" in terminal.raw


def test_the_table_asks_for_a_reload_after_a_fix_and_shows_no_expiry_for_the_dead(home, provider):
    home.plant(provider, "dead")
    provider.revoke_grants()
    home.plant(provider, "expired", expires_at=1)
    first, second = (home.run("diagnose", "--all", "--write", expect=4).out for _ in range(2))
    assert ("/reload-mcp" in first, "/reload-mcp" in second) == (True, False)
    assert first.splitlines()[1].split() == ["dead", "REFRESH_DEAD", "grant_refused", "-", "hermes"]


def test_no_color_is_plain_and_fits_the_terminal(home, provider):
    home.plant(provider, expires_at=1)
    terminal = Terminal(home, "diagnose", "notes", env={"NO_COLOR": "1"})
    assert terminal.wait() == 3
    assert "\x1b" not in terminal.raw
    assert max(map(len, terminal.text.splitlines())) <= 80


def test_all_profiles_and_a_broken_config_among_them(home, provider):
    home.plant(provider)
    home.profile("broken").config.write_text("a: [")
    home.profile("work").configure(url=provider.url, auth="oauth")
    reports = home.json("diagnose", "--all-profiles").json["servers"]
    assert [(report["profile"], report["reason"]) for report in reports] == [
        ("default", "accepted"),
        ("broken", "config_invalid"),
        ("work", "no_token"),
    ]
    assert reports[2]["next_step"]["command"] == "mcp-oauth login notes --profile work"


@pytest.mark.parametrize(
    ("args", "env", "profile"),
    [
        ([], {}, "active"),
        (["--profile", "Other"], {}, "other"),
        (["--profile", "default"], {}, "default"),
        (["--home", "ROOT"], {}, "default"),
        ([], {"HERMES_HOME": "ROOT/profiles/other"}, "other"),
        (["--profile", "default"], {"HERMES_HOME": "ROOT/profiles/other"}, "default"),
        ([], {"HERMES_S6_SUPERVISED_CHILD": "1"}, "default"),
        ([], {"HERMES_HOME": ""}, "active"),
    ],
)
def test_the_home_is_found_as_hermes_finds_it(tmp_path, args, env, profile):
    home = Home(tmp_path / ".hermes", prepare=[])
    for each in (home, home.profile("active"), home.profile("other")):
        each.configure("my notes", url="https://mcp.example/mcp", auth="oauth")
    (home.path / "active_profile").write_text("active\n")
    args = [arg.replace("ROOT", str(home.path)) for arg in args]
    env = {name: value.replace("ROOT", str(home.path)) for name, value in env.items()}

    report = home.json("status", *args, env=env).report

    assert report["profile"] == profile
    printed = report["next_step"]["command"].replace(" login ", " status ")
    assert home.follow(printed, env=env).report["profile"] == profile


def test_a_misspelt_name_or_profile(home, provider):
    home.plant(provider, "linear")
    assert home.diagnose(name="Liner").error["remedy"] == "Did you mean linear?"
    assert home.json("status", "--profile", "../x").error["code"] == "unknown_profile"


def test_variables_and_headers(home, provider, make_provider):
    issuer = make_provider()
    issuer.access_tokens = provider.access_tokens
    provider.resource_metadata["authorization_servers"] = [issuer.issuer]
    home.configure(url="${BASE}/mcp", auth="oauth", headers={"X-Team": "${env:TEAM}"})
    (home.path / ".env").write_bytes(
        f"\ufeffBASE={provider.origin}\r\nexport TEAM='blue'\r\n".encode()
    )
    home.env["TEAM"] = "overridden"
    home.login(provider)
    assert {request.headers["X-Team"] for request in provider.requests} == {"blue"}
    assert not any("X-Team" in request.headers for request in issuer.requests)
    assert home.servers["notes"]["url"] == "${BASE}/mcp"

    (home.path / ".env").unlink()
    assert home.diagnose().ruling == ("SETUP_BROKEN", "variable_unset")


def test_a_managed_config_overrides_key_by_key(home, provider):
    home.plant(provider)
    Home(home.path.parent / "managed").configure(enabled=False)
    assert list(home.diagnose().findings) == ["disabled"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"#" * (5 * 2**20 + 1), "limit of 5 MiB"),
        (b"a: " + b"[" * 10**6, "nest"),
        ("a: 1".encode("utf-16"), "not saved as UTF-8"),
        (b"a:\n\tb: 2", "line 2: it has a tab"),
        (b"```yaml\na: 1\n```", "line 1: nothing in YAML may start with `"),
        (b"mcp_servers: [a]", "not a mapping"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_config_that_cannot_be_read_names_the_cause(home, content, cause):
    home.config.write_bytes(content)
    assert cause in home.json("diagnose", "--all").report["summary"]


def test_an_env_file_in_utf16_is_named_and_left_alone(home, provider):
    saved = "KEY=value\n".encode("utf-16")
    (home.path / ".env").write_bytes(saved)
    result = home.json("use-key", "notes", provider.url, stdin=provider.add_key())
    assert ".env is not saved as UTF-8" in result.error["message"]
    assert (home.path / ".env").read_bytes() == saved


def test_a_name_that_the_locale_cannot_print(home, provider):
    home.plant(provider, "café")
    result = home.run("diagnose", "--all", program=[COMMAND], env={"PYTHONIOENCODING": "ascii"})
    assert (result.code, "caf\\xe9" in result.out) == (0, True)


@pytest.mark.usefixtures("logged_in")
def test_status_is_offline_and_remembers(home, provider):
    home.expire()
    home.diagnose("--write")
    provider.revoke_grants()
    home.diagnose()
    del provider.requests[:]

    result = home.json("status", "notes", program=[COMMAND], env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert (result.code, result.ruling, provider.requests) == (
        4,
        ("REFRESH_DEAD", "grant_refused"),
        [],
    )
    assert "httpx" not in result.err
    events = [event.get("verdict", event["kind"]) for event in result.report["history"]]
    assert events == ["login", "TOKEN_OK", "refresh", "REFRESH_DEAD"]
    assert "REFRESH_DEAD (grant_refused)" in home.run("status", "notes", expect=4).out
    home.plant(provider)
    assert home.json("status").report["verdict"] is None


@pytest.mark.usefixtures("logged_in")
def test_a_profile_that_borrows_a_login_is_sent_to_its_keeper(home, provider):
    borrower = home.profile("work")
    borrower.config.write_text(home.run("proxy", "notes", "--print-config", "hermes").out)
    provider.revoke_grants()
    for command in (["diagnose", "notes"], ["diagnose", "--all"], ["status"]):
        report = borrower.json(*command, expect=4).report
        assert (report["profile"], report["agents"]) == ("default", ["hermes", "hermes:work"])
    assert "authorize_url" in borrower.follow(report["next_step"]["command"]).json
    assert len(home.json("diagnose", "--all-profiles").json["servers"]) == 1
    error = borrower.json("login", "notes").error
    assert error["code"] == "login_elsewhere"
    assert "authorize_url" in borrower.follow(error["command"]).json
    assert [each["name"] for each in borrower.json("keepalive").json["skipped"]] == ["notes"]


@pytest.mark.usefixtures("logged_in")
def test_a_proxy_entry_for_a_login_that_is_gone(home):
    home.config.write_text(home.run("proxy", "notes", "--print-config", "hermes").out)
    removed = [home.json("logout", "notes").json["removed"] for _ in range(2)]
    assert (removed, home.diagnose().ruling) == ([True, False], ("NOT_LOGGED_IN", "no_token"))


def test_a_name_that_another_profile_has(home, provider):
    home.profile("work").plant(provider)
    assert home.diagnose().error["command"] == "mcp-oauth status notes --profile work"


@pytest.mark.parametrize("command", [["keepalive"], ["status"], ["diagnose", "--all"]])
def test_a_mistyped_home_is_not_a_healthy_one(home, command):
    assert home.json(*command, "--home", "typo").error["code"] == "no_home"


@pytest.mark.usefixtures("logged_in")
def test_an_entry_that_lost_its_url_or_is_hidden(home):
    whole = home.config.read_text()
    home.configure(url=None)
    assert "url: http" in home.diagnose().findings["not_in_config"]["remedy"]
    home.config.write_text(f"{whole}mcp_servers:\n  other: {{command: cat}}\n")
    assert "twice" in home.diagnose().report["next_step"]["message"]


def test_an_unset_url_comes_before_a_login(home):
    home.configure(url="${NOTES_URL}", auth="oauth")
    assert home.diagnose().ruling == ("SETUP_BROKEN", "variable_unset")


def test_status_knows_that_a_fix_is_not_saved(home, provider):
    home.plant(provider, expires_at=1)
    assert (home.diagnose().code, home.run("status").code) == (3, 3)
    home.follow(home.json("status").report["next_step"]["command"])
    assert home.run("status").code == 0


def test_a_long_name_costs_a_column_and_no_row_wraps(home, provider):
    home.profile("customer-support").plant(provider, "atlassian-confluence-europe")
    terminal = Terminal(home, "diagnose", "--all-profiles", env={"NO_COLOR": "1"})
    assert terminal.wait() == 0
    assert terminal.text.splitlines()[1].split()[-2:] == ["TOKEN_OK", "accepted"]


@pytest.mark.usefixtures("logged_in")
def test_a_changed_url_is_named_with_the_file_that_has_it(home, provider):
    home.configure(url=f"{provider.origin}/other")
    assert f"config.yaml has {provider.origin}/other" in home.diagnose().report["summary"]


def test_a_user_whose_home_is_the_root_folder(home):
    found = home.json("env", env={"HOME": "/", "HERMES_HOME": ""}).json
    assert found["home"] == "/.local/state/mcp-oauth"
