"""What becomes of a tool call."""

import json
import threading

import pytest

from mcp_oauth_tools.chat.calls import CallVerdict
from tests.support.home import until

from .plugin_host import COULD_NOT_RUN, PATIENCE, RESULT, gone

DEAD = CallVerdict("log in again")
STOPPED = '{"error": "log in again"}'
TIMED_OUT = '{"error": "MCP call failed: TimeoutError: "}'
INVITATION = '{"error": "MCP call failed: McpError: A person must log in to notes. Open LINK"}'
LOGIN_TOOL = "mcp__notes__mcp_oauth_login"


def never():
    pytest.fail("the call was sent")


def load(hermes, expires_in=3600, **watched):
    hermes.home.mkdir()
    tokens = hermes.home / "notes.json"
    tokens.write_text(json.dumps({"expires_at": hermes.now + expires_in}))
    hermes.serve(token_file=str(tokens), **watched)
    hermes.load()


def let_time_pass_until(hermes, condition):
    def has_held():
        hermes.now += 1
        return condition()

    until(has_held)


class TestBeforeItIsSent:
    @pytest.mark.parametrize(
        "result",
        [
            RESULT,
            '{"error": "No such note"}',
            '{"error": "MCP call failed: McpError: Invalid params"}',
            '{"error": "MCP call failed: MCPError: Invalid params"}',
        ],
    )
    def test_a_call_that_is_answered_starts_no_process(self, hermes, result):
        load(hermes)
        hermes.script.runs.clear()
        assert hermes.call(lambda: result) == result
        assert hermes.script.runs == []

    @pytest.mark.parametrize("tool", ["terminal", "mcp__notes2__search", "mcp__notes__old__search"])
    def test_a_tool_that_is_not_surely_the_servers_is_left_alone(self, hermes, tool):
        hermes.serve("notes__old", is_logged_out=True)
        load(hermes, is_logged_out=True)
        assert hermes.call(name=tool) == RESULT
        assert hermes.script.asked() == []

    def test_a_server_is_known_by_hermes_spelling_of_its_name(self, hermes):
        hermes.serve("my-notes.eu", is_logged_out=True)
        hermes.load()
        hermes.call(name="mcp__my_notes_eu__search")
        assert hermes.script.asked() == [("call", "my-notes.eu")]

    def test_a_dead_login_is_answered_in_place_of_the_call(self, hermes):
        load(hermes, is_logged_out=True)
        hermes.script.answers["call"] = DEAD
        assert hermes.call(never) == STOPPED

    def test_a_token_that_is_about_to_expire_is_renewed_first(self, hermes):
        load(hermes, expires_in=1)
        assert hermes.call(hermes.script.asked) == [("call", "notes")]
        assert hermes.script.last("call").holds_calls

    def test_calls_are_not_said_to_be_held_while_hermes_is_connecting(self, hermes):
        load(hermes, expires_in=1)
        hermes.mcp._servers["notes"].session = None
        hermes.call()
        assert not hermes.script.last("call").holds_calls

    def test_without_the_command_it_goes_ahead(self, hermes):
        load(hermes, is_logged_out=True)
        hermes.script.answers["call"] = gone
        assert hermes.call() == RESULT
        assert hermes.script.asked() == [("call", "notes")]

    def test_the_person_can_interrupt_a_check_that_hangs(self, hermes):
        load(hermes, is_logged_out=True)
        release = threading.Event()
        hermes.script.answers["call"] = lambda: release.wait(PATIENCE) and DEAD
        hermes.modules["tools.interrupt"].is_interrupted = lambda: True
        result = hermes.begin_call(never).result(PATIENCE)
        release.set()
        assert "interrupted before it was sent" in result


class TestOnceItIsSent:
    @pytest.fixture(autouse=True)
    def _loaded(self, hermes):
        load(hermes)

    @pytest.mark.parametrize(
        "failure", [TIMED_OUT, '{"error": "MCP server \'notes\' is not connected"}']
    )
    def test_a_failure_is_replaced_only_if_the_login_is_the_cause(self, hermes, failure):
        assert hermes.call(lambda: failure) == failure
        hermes.script.answers["silent-call"] = DEAD
        assert hermes.call(lambda: failure) == STOPPED
        assert hermes.script.asked() == [("silent-call", "notes")] * 2

    def test_without_the_command_a_failure_stands(self, hermes):
        hermes.script.answers["silent-call"] = gone
        assert hermes.call(lambda: TIMED_OUT) == TIMED_OUT

    def test_a_mended_login_is_connected_anew(self, hermes):
        hermes.script.answers["silent-call"] = CallVerdict("renewed", is_mended=True)
        assert hermes.call(lambda: TIMED_OUT) == '{"error": "renewed"}'
        assert hermes.mcp.made == ["notes"]

    def test_a_closed_session_is_connected_anew(self, hermes):
        hermes.call(lambda: '{"error": "MCP call failed: ClosedResourceError: "}')
        hermes.tick()
        assert hermes.mcp.made == ["notes"]

    def test_silent_calls_on_a_dead_login_are_stopped_by_one_check(self, hermes):
        hermes.script.answers["silent-call"] = DEAD
        calls = [hermes.begin_call(hermes.hang) for _ in range(2)]
        until(lambda: len(hermes.watcher.calls) == 2)
        let_time_pass_until(hermes, hermes.script.asked)
        assert [call.result(PATIENCE) for call in calls] == [STOPPED] * 2
        hermes.settle()
        assert hermes.script.asked() == [("silent-call", "notes")]
        assert hermes.interrupted == set()
        assert hermes.watcher.calls == {}

    def test_a_slow_call_on_a_good_login_is_left_alone(self, hermes):
        def slow():
            let_time_pass_until(hermes, hermes.script.asked)
            with hermes.watcher.lock_of("notes"):  # The check is over.
                return set(hermes.interrupted)

        hermes.script.answers["silent-call"] = CallVerdict(if_lost="lost")
        assert hermes.call(slow) == set()
        assert hermes.script.asked() == [("silent-call", "notes")]

    def test_an_answer_that_comes_despite_the_verdict_is_kept(self, hermes):
        def answered_late():
            let_time_pass_until(hermes, lambda: hermes.interrupted)
            return RESULT

        hermes.script.answers["silent-call"] = DEAD
        assert hermes.call(answered_late) == RESULT
        assert hermes.interrupted == set()

    def test_a_call_whose_connection_broke_is_stopped_at_once(self, hermes):
        server = hermes.mcp._servers["notes"]
        server.session, server._pending_call_context = None, object()
        hermes.script.answers["dropped-call"] = CallVerdict(if_lost="lost")
        assert hermes.call(hermes.hang) == '{"error": "lost"}'

    def test_one_that_hermes_is_sending_again_goes_on(self, hermes):
        def hermes_moves_on():
            server.session, server._pending_call_context = object(), object()
            return CallVerdict(if_lost="lost")

        def repeated():
            until(hermes.script.asked)
            with hermes.watcher.lock_of("notes"):  # The check is over.
                return set(hermes.interrupted)

        server = hermes.mcp._servers["notes"]
        server.session, server._pending_call_context = None, object()
        hermes.script.answers["dropped-call"] = hermes_moves_on
        assert hermes.call(repeated) == set()


class TestWhoReadsTheResult:
    @pytest.fixture(autouse=True)
    def _loaded(self, hermes):
        load(hermes, is_logged_out=True)

    def readers(self, hermes):
        hermes.call()
        return hermes.script.last("call").options

    def test_a_turn_that_nobody_began_gets_no_link(self, hermes):
        assert self.readers(hermes) == ["--group", "--onlooker"]

    def test_one_at_a_terminal_does(self, hermes):
        hermes.at_a_terminal()
        assert self.readers(hermes) == []

    @pytest.mark.parametrize(
        ("joiner", "options"),
        [
            ({"user_id": "member"}, ["--onlooker", "--admin=admin"]),
            ({"is_bot": True}, ["--onlooker", "--admin=admin"]),
            ({"user_id": "member", "chat_id": "another"}, []),
            ({"user_id": "member", "thread_id": "another"}, []),
            ({"user_id": "stranger"}, []),
            ({"user_id": "admin"}, []),
        ],
        ids=str,
    )
    def test_whoever_joins_an_admins_turn_reads_it_too(self, hermes, joiner, options):
        hermes.hear("search my notes", chat_type="group")
        hermes.hear_during_turn("me too", chat_type="group", **joiner)
        assert self.readers(hermes) == ["--group", *options]


class TestThroughTheProxy:
    @pytest.fixture(autouse=True)
    def _loaded(self, hermes):
        load(hermes, is_direct=False, is_logged_out=True)
        hermes.hear("search my notes", user_id="member")

    @pytest.mark.parametrize("result", [RESULT, TIMED_OUT])
    def test_it_answers_for_itself(self, hermes, result):
        assert hermes.call(lambda: result) == result
        assert hermes.script.asked() == []

    def test_its_link_stands_unless_the_command_bars_the_readers(self, hermes):
        assert hermes.call(lambda: INVITATION) == INVITATION
        hermes.script.answers["proxied-call"] = DEAD
        assert hermes.call(lambda: INVITATION) == STOPPED
        assert hermes.call(lambda: '{"result": "LINK"}', name=LOGIN_TOOL) == STOPPED
        assert "--onlooker" in hermes.script.last("proxied-call").options

    def test_the_warning_that_a_call_may_have_run_is_kept(self, hermes):
        warning = "It may have run, so check before repeating it. "
        hermes.script.answers["proxied-call"] = DEAD
        result = hermes.call(lambda: INVITATION.replace("A person", f"{warning}A person"))
        assert json.loads(result) == {"error": f"{warning}log in again"}

    @pytest.mark.parametrize("broken", ["the command", "the admin list"])
    def test_its_link_is_withheld_if_the_readers_cannot_be_judged(self, hermes, broken):
        hermes.expects_crash = True
        if broken == "the command":
            hermes.script.answers["proxied-call"] = gone
        else:
            hermes.gateway.config = {}
        result = hermes.call(lambda: INVITATION)
        assert COULD_NOT_RUN in result
        assert "LINK" not in result

    def test_its_tool_takes_a_paste_only_at_a_terminal(self, hermes):
        assert "takes no paste" in hermes.call(never, name=LOGIN_TOOL, paste="address")
        hermes.at_a_terminal()
        assert hermes.call(name=LOGIN_TOOL, paste="address") == RESULT
        assert hermes.script.asked() == []
