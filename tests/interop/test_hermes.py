"""The real Hermes Agent 0.19.0."""

import base64
import json
import random
import shlex
import string
import subprocess
import threading

import pytest

from mcp_oauth_tools import inert
from mcp_oauth_tools.hermes.toolsets import Toolsets
from mcp_oauth_tools.models import sha256_url
from mcp_oauth_tools.oauth import authorize
from mcp_oauth_tools.store.store import stem_of
from tests.interop.programs import (
    HERMES,
    HERMES_ENV,
    HERMES_PYTHON,
    assert_hermes_connects,
    hermes,
    hermes_python,
)
from tests.support.home import BIN, COMMAND, approve, until
from tests.support.provider import new_secret


def each_in_hermes(home, module, function, values):
    code = f"import json, sys; from {module} import {function} as f; "
    code += "print(json.dumps(list(map(f, json.load(sys.stdin)))))"
    return json.loads(hermes_python(home, code, stdin=json.dumps(values)))


@pytest.mark.usefixtures("logged_in")
def test_it_picks_up_what_keepalive_wrote(home, provider):
    home.expire(after=300)
    provider.drop_access_tokens()
    home.run("keepalive")
    assert_hermes_connects(home)
    assert len(provider.refreshes) == 1


def test_the_refresh_token_that_it_erases_comes_back(home, provider):
    provider.rotates = provider.repeats_refresh_token = False
    home.login(provider)
    for count in (1, 2):
        home.expire()
        assert_hermes_connects(home)
        assert (len(provider.refreshes), "refresh_token" in home.read()) == (count, False)
        assert home.run("keepalive").code == 0


@pytest.mark.usefixtures("logged_in")
def test_it_connects_after_use_key(home, provider):
    provider.revoke_grants()
    home.run("use-key", "notes", stdin=provider.add_key())
    assert_hermes_connects(home)


def test_a_password_in_the_url_is_sent_as_it_sends_one(home, provider):
    password = new_secret("password")
    basic = base64.b64encode(f"me@work:{password}".encode()).decode()
    provider.access_tokens[basic] = provider.access_tokens[provider.add_key()]
    home.configure(url=provider.url.replace("//", f"//me%40work:{password}@"))
    assert_hermes_connects(home)
    assert home.diagnose().ruling == ("TOKEN_OK", "key_accepted")


@pytest.mark.usefixtures("logged_in")
def test_a_file_that_it_rejects_works_once_mended(home):
    home.edit(scope=["read"])
    assert "✓ Connected" not in hermes(home, "mcp", "test", "notes")
    home.diagnose("--write")
    assert_hermes_connects(home)


@pytest.mark.usefixtures("logged_in")
def test_a_missing_client_file_does_not_stop_it_yet(home):
    home.file("client.json").unlink()
    assert_hermes_connects(home)
    assert home.run("diagnose", "notes").out.startswith("The login works for now")


def test_an_old_sse_server(home, provider):
    provider.mcp.dialect = "sse"
    home.login(provider)
    assert_hermes_connects(home)


@pytest.mark.parametrize("has_entry", [False, True])
@pytest.mark.parametrize("fault", ["stateless", "another resource", "status 201"])
def test_a_server_that_it_would_get_wrong_by_itself(home, provider, fault, has_entry):
    home.env["PATH"] += f":{HERMES.parent}"  # So that its release is known.
    provider.mcp.dialect = "stateless" if fault == "stateless" else "streamable"
    provider.token_status = 201 if fault == "status 201" else 200
    if fault == "another resource":
        provider.resource_metadata["resource"] = provider.origin
    if has_entry:
        home.configure(url=provider.url, auth="oauth")
    command = home.login(provider).json["next_step"]["command"]
    assert (command is not None) == has_entry
    if command:
        home.follow(command)
    home.expire()
    assert_hermes_connects(home)
    assert (home.diagnose().findings, len(provider.refreshes)) == ({}, 1)


def test_file_names_are_the_same(home):
    names = ["a.b", "_a_", "日本語", "x y/z", "...", "é" * 200, "-"]
    assert each_in_hermes(home, "tools.mcp_oauth", "_safe_filename", names) == list(
        map(stem_of, names)
    )


def test_links_and_reports_survive_its_redactor(home, provider):
    chance = random.Random(7)
    prefixes = [
        "",
        "eyJ",
        "xeyJ",
        "sk-",
        "sk_live_",
        "ghp_",
        "github_pat_",
        "xoxb-",
        "SG.",
        "AIza",
        "a b.fc-",
    ]

    def value():
        return chance.choice(prefixes) + "".join(
            chance.choices(string.ascii_letters + "-_0123", k=40)
        )

    def link():
        challenge = sha256_url(authorize.new_verifier())
        params = {"client_id": value(), "scope": value(), "code_challenge": challenge}
        return authorize.build_url(
            "https://a.example/authorize", {**params, "state": authorize.new_state()}
        )

    texts = [link() for _ in range(20_000)]
    texts += [home.run("authorize", "notes", provider.url, *flag).out for flag in ([], ["--json"])]
    texts += [home.login(provider).out, home.run("diagnose", "notes", "--branch").out]
    control = f"https://a.example/authorize?client_id=sk-{'a' * 20}"

    *redacted, damaged = each_in_hermes(
        home, "agent.redact", "redact_sensitive_text", [*texts, control]
    )

    assert redacted == texts
    assert damaged != control


# Prints the texts as each of these chats would show them.
IN_EVERY_CHAT = r"""
import html, importlib, json, re, sys
def adapter(platform, name):
    return getattr(importlib.import_module(f"plugins.platforms.{platform}.adapter"), name)
def of(kind):
    return kind.__new__(kind).format_message
from gateway.platforms.helpers import strip_markdown
from gateway.platforms.signal_format import markdown_to_signal
from gateway.platforms.whatsapp_common import WhatsAppBehaviorMixin
formats = [
    lambda text: re.sub(r"\\(.)", r"\1", of(adapter("telegram", "TelegramAdapter"))(text)),
    lambda text: html.unescape(of(adapter("slack", "SlackAdapter"))(text)),
    lambda text: html.unescape(adapter("matrix", "MatrixAdapter")._markdown_to_html_fallback(text)),
    lambda text: markdown_to_signal(text)[0],
    of(adapter("discord", "DiscordAdapter")),
    of(WhatsAppBehaviorMixin),
    adapter("irc", "IRCAdapter")._strip_markdown,
    strip_markdown,
]
print(json.dumps([each(text) for text in json.load(sys.stdin) for each in formats]))
"""


def test_a_bare_link_survives_the_formatting_of_its_chats(home, provider):
    scope = "_a_ __b__ *c* **d** ~~e~~ read_all"
    started = home.json("authorize", "my_notes", provider.url, "--scope", scope).json
    link, control = started["authorize_url"], "https://a.example/?scope=__b__"
    shown = json.loads(
        hermes_python(home, IN_EVERY_CHAT, stdin=json.dumps([started["message"], control]))
    )
    assert [text for text in shown[:8] if link not in text] == []
    assert any(control not in text for text in shown[8:])


@pytest.mark.usefixtures("logged_in")
def test_it_follows_a_renaming_and_a_removal_and_keeps_its_limits(home):
    def servers_of_the_chat():
        code = "from hermes_cli.config import load_config as load; from hermes_cli.tools_config "
        code += "import _get_platform_tools as tools; print(*tools(load(), 'telegram'))"
        return {*hermes_python(home, code).split()} & {"notes", "tracker", "private"}

    home.configure("private", url="http://127.0.0.1:1/mcp")
    home.config.write_text(
        home.config.read_text() + "platform_toolsets: {telegram: [web, notes]}\n"
    )
    home.run("rename", "notes", "tracker")
    assert_hermes_connects(home, "tracker")
    assert servers_of_the_chat() == {"tracker"}
    home.run("remove", "tracker")
    assert servers_of_the_chat() == set()
    home.run("remove", "private")
    assert "No MCP servers configured" in hermes(home, "mcp", "list")


@pytest.mark.usefixtures("logged_in")
def test_a_cron_job_keeps_its_limits_too(home):
    def servers_of_the_job():
        code = "from hermes_cli.config import load_config as load; from cron import jobs, scheduler"
        code += "; print(*scheduler._resolve_cron_enabled_toolsets(jobs.load_jobs()[0], load()))"
        return {*hermes_python(home, code).split()}

    home.configure("private", url="http://127.0.0.1:1/mcp")
    make = "from cron import jobs; jobs.create_job('Hi', '1h', enabled_toolsets=['web', 'notes'])"
    hermes_python(home, make)
    home.run("rename", "notes", "tracker")
    assert servers_of_the_job() == {"web", "tracker"}
    home.run("remove", "tracker")
    assert servers_of_the_job() == {"web"}


def test_no_text_of_ours_sets_anything_off(home):
    code = """
import json, sys
from gateway.platforms.base import BasePlatformAdapter as Adapter
from tools.mcp_tool import _SESSION_EXPIRED_MARKERS as markers
def acts(text):
    tagged, rest = Adapter.extract_media(text)
    found = tagged + Adapter.extract_local_files(rest.replace("[[as_document]]", ""))[0]
    return bool(found or Adapter.extract_images(text)[0] or any(m in text.lower() for m in markers))
print(json.dumps([markers, [acts(text) for text in json.load(sys.stdin)]]))
"""

    def ask(texts):
        return json.loads(hermes_python(home, code, stdin=json.dumps(texts)))

    (path := home.user / "a.pdf").touch()
    (home.user / "a..pdf").touch()
    pieces = [
        *("~/a..pdf", "~/a[[as_document]].pdf", "~/a[[audio_as_voice]].pdf"),
        *(
            str(path),
            "~/a.pdf",
            f"MEDIA:{path}",
            f"media: '{path}'",
            "![x](https://a.example/a.png)",
        ),
        *("<img src=https://a.example/a>", "https://a.example/-", "mcp-oauth login ", "MEDIA:"),
        *("`", "```", "\n", " ", ",", ".", "/", "=", *map(str.title, ask([])[0])),
    ]
    chance = random.Random(0)
    texts = ["".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in range(5000)]
    assert sum(ask(texts)[1]) > 2500
    safe = list(map(inert.text, texts))
    assert [text for text, acts in zip(safe, ask(safe)[1], strict=True) if acts] == []


def test_we_know_each_of_its_own_toolsets(home):
    names = hermes_python(home, "import toolsets; print(*toolsets.TOOLSETS)").split()
    assert len(names) > 50
    assert [name for name in names if not Toolsets({}).is_built_in(name)] == []


@pytest.mark.parametrize("is_pinned", [False, True])
def test_the_skill_is_valid_safe_and_listed(home, is_pinned):
    if is_pinned:
        home.run("setup")
    folder = home.json("skill", "install").json["path"]
    assert subprocess.run([BIN / "agentskills", "validate", folder]).returncode == 0
    code = "import pathlib, sys; from tools.skills_guard import scan_skill; "
    code += "result = scan_skill(pathlib.Path(sys.argv[1])); print(result.verdict, result.findings)"
    scan = hermes_python(home, code, folder)
    assert scan.startswith("safe "), scan
    assert "mcp-oauth" in hermes(home, "skills", "list")


# Stops the command once the test has created the file `spent`, as a message from the person does.
INTERRUPTED = """
import os, sys, threading, time
from tools.interrupt import set_interrupt
from tools.terminal_tool import terminal_tool
def interrupt(thread):
    while not os.path.exists("spent"):
        time.sleep(0.02)
    set_interrupt(True, thread)
threading.Thread(target=interrupt, args=(threading.get_ident(),), daemon=True).start()
print(terminal_tool(sys.argv[1], timeout=100, force=True))
"""


@pytest.mark.parametrize("command", ["diagnose notes --write", "keepalive", "exchange"])
def test_its_terminal_tool_kills_a_command_and_the_login_survives(home, provider, command):
    home.plant(provider, expires_at=1)
    if command == "exchange":
        command = shlex.join([command, approve(home.authorize("notes"))])
    with provider.holding_replies() as until_spent:
        options = {"program": [HERMES_PYTHON], "env": HERMES_ENV}
        tool = home.start("-c", INTERRUPTED, f"{COMMAND} {command}", **options)
        until_spent()
        (home.path.parent / "spent").touch()
        assert json.loads(home.finish(tool).out)["exit_code"] == 130
    until(lambda: home.read()["refresh_token"] == provider.grants[-1].refresh_token, 10)
    assert home.follow(f"mcp-oauth {command}").ruling == ("TOKEN_OK", "accepted")
    assert_hermes_connects(home)
    assert provider.replays == 0


@pytest.mark.usefixtures("logged_in")
def test_a_profile_that_it_clones_does_not_end_the_grant(home, provider):
    home.expire(after=300)
    hermes(home, "profile", "create", "work", "--clone-all", "--no-alias")
    (change,) = home.json("keepalive", "--all-profiles", "--only-changes").json["changes"]
    assert (change["profile"], change["reason"]) == ("work", "login_copied")
    assert (len(provider.refreshes), provider.replays) == (1, 0)
    assert_hermes_connects(home)


@pytest.mark.usefixtures("logged_in")
def test_a_server_that_it_removes_gets_no_link_and_can_be_revoked(home, provider):
    home.expire()
    assert home.run("keepalive").code == 0
    hermes(home, "mcp", "remove", "notes")
    assert not home.file().exists()
    assert home.run("keepalive", "--only-changes").out == ""
    assert home.json("logout", "notes").json["revoked"]
    assert (provider.grants[0].is_revoked, home.secrets_on_disk()) == (True, [])


@pytest.mark.usefixtures("logged_in")
def test_its_own_refresh_is_waited_for_while_its_gateway_runs(home, provider):
    hermes_python(home, "from gateway.status import write_pid_file; write_pid_file()")
    home.expire()
    arrived = threading.Event()

    def hold_until_we_want_to_refresh(_):
        arrived.set()
        until(home.workers, 60)

    provider.faults["/token"] = hold_until_we_want_to_refresh
    connecting = home.start("mcp", "test", "notes", program=[HERMES], env=HERMES_ENV)
    assert arrived.wait(60)
    assert home.json("keepalive", program=[COMMAND]).ruling == ("TOKEN_OK", "refreshed_elsewhere")
    assert "✓ Connected" in home.finish(connecting).out
    assert (len(provider.refreshes), provider.replays) == (1, 0)


def test_hermes_takes_a_client_id_of_digits_only_in_quotes(home, provider):
    provider.add_client(client_id := "1234567890123.9876543210980", "none")
    entry = f"{{url: '{provider.url}', auth: oauth, oauth: {{client_id: {client_id}}}}}"
    home.config.write_text(f"mcp_servers:\n  notes: {entry}\n")
    assert "config_needs_quotes" in home.login(provider).findings
    assert "✓ Connected" not in hermes(home, "mcp", "test", "notes")
    home.config.write_text(home.config.read_text().replace(client_id, f'"{client_id}"'))
    home.expire()
    assert_hermes_connects(home)


def test_hermes_refreshes_a_login_whose_issuer_is_published_as_http(home, hosted):
    provider = hosted("localhost")
    plain = provider.origin.replace("https", "http")
    provider.resource_metadata["authorization_servers"] = [plain]
    provider.metadata |= {"issuer": plain, "token_endpoint": f"{plain}/token"}
    home.login(provider, "--issuer", provider.origin)
    home.expire()
    assert_hermes_connects(home)
    assert (len(provider.refreshes), home.diagnose().findings) == (1, {})
