"""The plugin with a real process at the other end: our command, or one that is broken."""

import json
import os
import re
import shlex

import psutil
import pytest

from tests.support.home import COMMAND, approve
from tests.support.result import assert_clean

from .plugin_host import COULD_NOT_RUN, PASTE, RESULT, plugin


def link_in(text):
    return re.search(r"http://\S+/authorize\?\S+", text)[0]


class TestOurCommand:
    @pytest.fixture(autouse=True)
    def _real(self, hermes, home, provider, monkeypatch):
        monkeypatch.setattr(os, "environ", home.env)
        hermes.home = home.path
        hermes.run_really(COMMAND)
        hermes.mcp.entries["notes"] = {"url": provider.url}

    def test_only_an_admins_paste_logs_in(self, hermes, home, provider):
        hermes.load()
        paste = approve(link_in(hermes.slash(f"/mcp-login notes {provider.url}")))
        assert not hermes.hear(paste, user_id="member")
        assert "may run /mcp-login can log in here: admin" in hermes.told[0]
        assert provider.seen("/token") == []
        assert not hermes.hear(paste)
        assert hermes.told[1].startswith("notes is connected")
        assert hermes.mcp.made == ["notes"]
        assert home.read()["access_token"] in provider.access_tokens
        assert_clean("".join(hermes.told))

    def test_a_call_on_a_revoked_grant_ends_in_a_link(self, hermes, home, provider):
        home.plant(provider)
        hermes.load()
        hermes.hear("search my notes")
        assert hermes.call() == RESULT
        assert hermes.script.asked() == []
        provider.revoke_grants()
        result = hermes.call(lambda: '{"error": "MCP call failed: TimeoutError: "}')
        assert link_in(json.loads(result)["error"]).startswith(provider.origin)
        assert_clean(result)


@pytest.mark.parametrize(
    "script",
    [
        """echo '{"parts": []}'; exit 1""",
        "",
        "echo Welcome",
        r"printf '\377'",
        "echo null",
        "echo []",
        "echo {}",
    ],
)
def test_a_command_that_fails_or_prints_nonsense_costs_only_its_answers(hermes, script):
    hermes.run_really("/bin/sh", "-c", script)
    hermes.load()
    assert hermes.in_turn("pre_llm_call") is None
    assert hermes.call() == RESULT
    assert not hermes.hear(PASTE)
    assert hermes.told == [COULD_NOT_RUN]


def test_a_missing_command_is_named_in_the_log_and_the_paste_is_not(hermes, tmp_path, caplog):
    hermes.expects_crash = True  # A slash command logs its failure with a traceback.
    hermes.run_really(tmp_path / "gone")
    hermes.load()
    assert hermes.slash("/mcp-status") == COULD_NOT_RUN
    assert not hermes.hear(PASTE)
    assert hermes.told == [COULD_NOT_RUN]
    assert f"{tmp_path / 'gone'} did not answer paste" in caplog.text
    assert "c0de" not in caplog.text


def test_a_command_that_hangs_is_killed(hermes, caplog):
    hermes.at_a_terminal()
    hermes.run_really("/bin/sh", "-c", "exec sleep 100")
    hermes.load()
    children = set(psutil.Process().children())
    with pytest.raises(plugin.command.Unanswered):
        hermes.watcher._command.ask("survey", patience=0.05)
    assert set(psutil.Process().children()) <= children
    assert "timed out" in caplog.text


def test_only_the_wait_for_a_device_login_has_no_limit(hermes):
    hermes.serve(is_logged_out=True, renew_at=hermes.now, device_link="link")
    hermes.load()
    hermes.hear(PASTE)
    hermes.call()
    hermes.tick()
    assert {run.ask for run in hermes.script.runs if run.patience is None} == {"device"}


def test_the_command_gets_none_of_hermes_libraries(hermes, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", "/hermes")
    monkeypatch.setenv("PYTHONHOME", "/hermes")
    monkeypatch.setenv("HTTPS_PROXY", "kept")
    seen = tmp_path / "seen"
    report = f'echo "$PYTHONPATH$PYTHONHOME$HTTPS_PROXY $PWD" > {shlex.quote(str(seen))}'
    hermes.run_really("/bin/sh", "-c", report)
    hermes.load()
    assert seen.read_text() == "kept /\n"
