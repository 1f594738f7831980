"""What the plugin does unasked: its survey of the home, its jobs, and its sign of presence."""

import fcntl
import json
import threading
from dataclasses import replace

import pytest

from mcp_oauth_tools.chat.calls import CallVerdict
from mcp_oauth_tools.chat.replies import ChatReply, Paragraph
from tests.support.home import until

from .plugin_host import COULD_NOT_RUN, PATIENCE, gone, plugin


def change(hermes, name="notes", **watched):
    hermes.script.servers[name] = replace(hermes.script.servers[name], **watched)
    hermes.touch()


def seconds_of_each_run(hermes, ask, seconds):
    """Tick at each of these seconds from now, and return those at which the command ran."""
    start, ran = hermes.now, []
    for second in seconds:
        hermes.now = start + second
        hermes.script.runs.clear()
        hermes.tick()
        ran += [second for asked, _ in hermes.script.asked() if asked == ask]
    return ran


class TestSurvey:
    def test_it_is_made_once_while_nothing_changes(self, hermes):
        hermes.script.context = "notes is logged out"
        hermes.load()
        hermes.touch("sessions")
        hermes.tick()
        assert hermes.in_turn("pre_llm_call") == {"context": "notes is logged out"}
        assert hermes.script.surveys == 1

    @pytest.mark.parametrize(
        "name", ["config.yaml", ".env", "mcp-tokens", "mcp-tokens/mcp-oauth", "mcp-oauth"]
    )
    def test_a_change_is_seen_by_the_next_turn(self, hermes, name):
        hermes.script.context = "notes is logged out"
        hermes.touch(name)
        hermes.load()
        hermes.script.context = None
        hermes.touch(name)
        assert hermes.in_turn("pre_llm_call") is None
        assert hermes.script.surveys == 2

    def test_an_old_one_is_made_again(self, hermes):
        hermes.load()
        hermes.now += 300
        hermes.tick()
        assert hermes.script.surveys == 2

    def test_a_failed_one_claims_nothing_and_is_not_repeated_at_each_tick(self, hermes):
        hermes.script.context = "notes is logged out"
        hermes.load()
        hermes.script.answers["survey"] = gone
        hermes.touch()
        assert hermes.in_turn("pre_llm_call") is None
        hermes.tick()
        assert hermes.script.surveys == 2

    def test_outside_a_gateway_none_is_made_until_a_turn(self, hermes):
        hermes.at_a_terminal()
        hermes.load()
        assert hermes.script.surveys == 0
        hermes.in_turn("pre_llm_call")
        assert hermes.script.surveys == 1

    def test_the_watcher_runs_by_itself_until_it_is_unloaded(self, hermes):
        hermes.let_run(plugin.Watcher, "start")
        hermes.serve()
        hermes.load()
        change(hermes, edition="second")
        until(lambda: hermes.mcp.made)
        hermes.registry.unload()
        hermes.settle()
        assert hermes.mcp.made == ["notes"]


class TestRenewing:
    def test_what_fell_due_is_renewed_before_hermes_connects(self, hermes):
        hermes.serve(renew_at=hermes.now - 1)
        hermes.serve("later", renew_at=hermes.now + 60)
        hermes.mcp._servers.clear()
        hermes.load()
        assert hermes.script.asked() == [("renew", "notes")]
        assert hermes.script.last("renew").holds_calls

    def test_one_that_keeps_failing_is_tried_with_growing_pauses(self, hermes):
        hermes.serve(renew_at=hermes.now + 1)
        hermes.load()
        assert seconds_of_each_run(hermes, "renew", range(32)) == [1, 5, 13, 29]
        half_hours = list(range(1800, 1800 * 15, 1800))
        assert seconds_of_each_run(hermes, "renew", half_hours) == half_hours
        change(hermes, renew_at=hermes.now)
        assert seconds_of_each_run(hermes, "renew", range(5)) == [0, 4]

    def test_one_that_hangs_is_not_started_again(self, hermes):
        release = threading.Event()
        hermes.script.answers["renew"] = lambda: release.wait(PATIENCE) and CallVerdict()
        hermes.serve(renew_at=hermes.now + 1)
        hermes.load()
        for _ in range(3):
            hermes.now += 100
            hermes.watcher._tick()
        release.set()
        hermes.settle()
        assert hermes.script.asked() == [("renew", "notes")]

    @pytest.mark.parametrize(("state", "holds"), [("idle", True), ("call", False), ("down", False)])
    def test_the_command_is_told_whether_hermes_could_be_refreshing(self, hermes, state, holds):
        hermes.serve(renew_at=hermes.now + 1)
        hermes.load()
        if state == "call":
            hermes.watcher.calls[object()] = "notes"
        if state == "down":
            hermes.mcp._servers["notes"].session = None
        hermes.now += 1
        hermes.tick()
        assert hermes.script.last("renew").holds_calls is holds


class TestConnecting:
    @pytest.fixture(autouse=True)
    def _loaded(self, hermes):
        hermes.serve(token_file="notes.json")
        hermes.load()

    def test_a_new_login_is_connected_once_and_a_refresh_is_not(self, hermes):
        change(hermes, renew_at=hermes.now + 3600)
        hermes.tick()
        assert hermes.mcp.made == []
        change(hermes, edition="second")
        hermes.tick()
        hermes.now += 60
        hermes.tick()
        assert hermes.mcp.made == ["notes"]

    def test_a_new_server_is_connected(self, hermes):
        hermes.serve("mail")
        hermes.touch()
        hermes.tick()
        assert hermes.mcp.made == ["mail"]

    def test_a_server_that_was_logged_out_is_connected_only_when_it_is_back(self, hermes):
        change(hermes, edition=None)
        hermes.tick()
        assert hermes.mcp.made == []
        change(hermes, edition="first")
        hermes.tick()
        assert hermes.mcp.made == ["notes"]

    def test_a_call_that_is_under_way_is_not_cut(self, hermes):
        def call():
            hermes.watcher._tick()
            hermes.watcher.connect("notes")
            return list(hermes.mcp.made)

        change(hermes, edition="second")
        assert hermes.call(call) == []
        hermes.tick()
        assert hermes.mcp.made == ["notes"]

    @pytest.mark.parametrize(("stop", "made"), [(None, ["notes"]), ("log in again", [])])
    def test_a_server_that_hermes_gave_up_is_checked_first(self, hermes, stop, made):
        del hermes.mcp._servers["notes"]
        hermes.mcp._server_connect_errors["notes"] = "401"
        hermes.script.answers["call"] = CallVerdict(stop)
        hermes.tick()
        assert hermes.script.asked() == [("call", "notes")]
        assert hermes.mcp.made == made


class TestDeviceLogin:
    @pytest.fixture(autouse=True)
    def _code_was_given(self, hermes):
        hermes.serve(device_link="link")
        hermes.script.answers["login"] = ChatReply([Paragraph("enter the code", awaits="notes")])
        hermes.load()
        hermes.slash("/mcp-login notes", chat_id="asker")

    def test_its_end_is_awaited_once_and_told_to_who_asked(self, hermes):
        assert seconds_of_each_run(hermes, "device", [0, 60, 3600]) == [0]
        assert hermes.adapter.sent == [("asker", "the reply to device", None)]

    def test_so_is_a_failure_of_the_command(self, hermes):
        hermes.script.answers["device"] = gone
        hermes.tick()
        assert hermes.told == [COULD_NOT_RUN]

    def test_it_is_told_though_its_link_leaves_the_survey_first(self, hermes):
        def link_is_spent():
            until(lambda: hermes.watcher._attempts)
            hermes.script.servers.clear()
            hermes.touch()
            hermes.watcher._tick()
            return ChatReply([Paragraph("refused")])

        hermes.script.answers["device"] = link_is_spent
        hermes.tick()
        assert hermes.told == ["refused"]


def test_nothing_is_kept_for_a_server_that_is_gone(hermes):
    def what_is_kept():
        parts = vars(hermes.watcher).items()
        return {name for name, part in parts if hasattr(part, "__len__") and len(part)}

    hermes.load()
    at_first = what_is_kept()
    hermes.serve(renew_at=hermes.now)
    hermes.script.answers["login"] = ChatReply([Paragraph("enter the code", awaits="notes")])
    hermes.touch()
    hermes.tick()
    hermes.slash("/mcp-login notes")
    hermes.call()
    assert what_is_kept() > at_first
    hermes.script.servers.clear()
    hermes.touch()
    hermes.tick()
    assert what_is_kept() == at_first


class TestPresence:
    @pytest.fixture
    def lock(self, hermes):
        hermes.let_run(plugin.Presence, "keep")
        return hermes.home / "mcp-oauth/.plugin.lock"

    @staticmethod
    def says(lock, off, takes_lock=False):
        state = {"edition": "this one", "off": off, "takes_lock": takes_lock}
        return lock.exists() and lock.read_text() == json.dumps(state)

    def test_the_lock_is_private_and_held_until_the_plugin_is_unloaded(self, hermes, lock):
        hermes.load()
        until(lambda: self.says(lock, off=[]))
        assert lock.stat().st_mode & 0o777 == 0o600
        with lock.open() as file:
            with pytest.raises(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            hermes.registry.unload()
            hermes.settle()
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def test_it_follows_what_this_hermes_lacks(self, hermes, lock):
        del hermes.modules["tools.interrupt"], hermes.modules["tools.mcp_tool"]
        assert hermes.load().middleware == {}
        until(lambda: self.says(lock, off=["calls", "connecting"]))
        hermes.modules["tools.mcp_tool"] = hermes.mcp
        until(lambda: self.says(lock, off=["calls"]))

    def test_only_a_gateway_shows_itself(self, hermes, lock):
        hermes.at_a_terminal()
        hermes.load().unload()
        hermes.settle()
        assert not lock.exists()
