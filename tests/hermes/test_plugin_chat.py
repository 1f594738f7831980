"""Who may log in from a chat, and which messages the model never sees."""

import gc
import weakref
from types import SimpleNamespace

import pytest

from mcp_oauth_tools.chat.replies import ChatReply, Paragraph
from mcp_oauth_tools.oauth.authorize import new_state

from .plugin_host import PASTE, Policy

ONLOOKER = ["--onlooker", "--admin=admin"]
NOT_PEOPLE = [
    {"is_bot": True},
    {"is_bot": None},
    {"user_id": None},
    {"via": "webhook"},
    {"via": "api_server"},
]


@pytest.fixture
def hermes(hermes):
    hermes.load()
    return hermes


class TestWhoMay:
    @pytest.mark.parametrize(
        ("in_private", "in_groups", "user", "chat", "options"),
        [
            ({"admin"}, {"admin"}, "admin", "dm", []),
            ({"admin"}, {"admin"}, "admin", "group", ["--group"]),
            ({"admin"}, {"admin"}, "admin", "thread", ["--group"]),
            ({"admin"}, {"admin"}, "member", "dm", ONLOOKER),
            ({"admin"}, set(), "member", "group", ["--group", *ONLOOKER]),
            (set(), {"admin"}, "member", "dm", ONLOOKER),
            (set(), {"admin"}, "admin", "dm", []),
            ({"member"}, {"admin"}, "member", "group", ["--group", *ONLOOKER]),
            (set(), set(), "member", "dm", []),
        ],
    )
    def test_the_admin_lists_decide(self, hermes, in_private, in_groups, user, chat, options):
        hermes.gateway.config = {"dm": Policy(in_private), "group": Policy(in_groups)}
        reply = hermes.slash("/mcp-login notes", user_id=user, chat_type=chat)
        assert reply == "the reply to login"
        assert not hermes.hear(PASTE, user_id=user, chat_type=chat)
        assert hermes.script.asked() == [("login", "notes"), ("paste", PASTE)]
        assert hermes.script.last("login").options == options
        assert hermes.script.last("paste").options == options

    @pytest.mark.parametrize(("given", "options"), [("mcp-login", []), ("mcp-status", ONLOOKER)])
    def test_a_member_may_be_given_the_command(self, hermes, given, options):
        hermes.gateway.config["dm"] = Policy(set(), {given})
        hermes.slash("/mcp-status", user_id="member")
        assert hermes.script.last("status").options == options

    @pytest.mark.parametrize("source", NOT_PEOPLE, ids=str)
    def test_a_machine_logs_nobody_in_and_its_paste_is_dropped(self, hermes, source):
        assert "Only a person" in hermes.slash("/mcp-login notes", **source)
        assert not hermes.hear(PASTE, **source)
        assert hermes.script.asked() == []
        assert hermes.told == []

    def test_a_stranger_is_left_for_hermes_to_turn_away(self, hermes):
        assert hermes.hear(PASTE, user_id="stranger")
        assert "Only a person" in hermes.run_command("/mcp-login notes")
        assert hermes.script.asked() == []
        assert hermes.told == []

    def test_another_profiles_admin_is_not_this_ones(self, hermes):
        assert "another profile" in hermes.slash("/mcp-login notes", profile="work")
        assert not hermes.hear(PASTE, profile="work")
        assert "another profile" in hermes.told[0]
        assert hermes.script.asked() == []

    def test_a_profile_serves_its_own_people_from_its_own_home(self, hermes):
        hermes.load("work")
        hermes.slash("/mcp-login notes", profile="work")
        assert hermes.script.last("login").home == str(hermes.home / "profiles/work")

    def test_an_unknown_sender_is_not_taken_for_the_last_one(self, hermes):
        hermes.hear("hello")
        del hermes.modules["gateway.slash_access"]
        assert "cannot tell who sent" in hermes.slash("/mcp-login notes")
        assert not hermes.hear(PASTE)
        assert hermes.script.asked() == []

    def test_settings_that_cannot_be_read_permit_nobody(self, hermes):
        hermes.expects_crash = True
        hermes.gateway.config = {}
        assert "could not be run" in hermes.slash("/mcp-login notes")
        assert not hermes.hear(PASTE)
        hermes.hear_during_turn(PASTE)
        hermes.hear_during_turn("/mcp-login notes")
        assert hermes.adapter.queued == ["/mcp-login notes"]
        assert hermes.script.asked() == []

    def test_a_later_hermes_is_asked_for_the_profiles_own_list(self, hermes):
        access = hermes.modules["gateway.slash_access"]
        access.policy_for_runner_source = lambda gateway, source: Policy({"other"})
        hermes.slash("/mcp-login notes")
        assert hermes.script.last("login").options == ["--onlooker", "--admin=other"]

    def test_a_plugin_outside_the_gateway_knows_no_sender(self, hermes, monkeypatch):
        hermes.at_a_terminal()
        monkeypatch.setenv("HERMES_PLUGIN_HOST_PROCESS", "1")
        assert "cannot tell who sent" in hermes.slash("/mcp-login notes")

    def test_the_operator_at_a_terminal_may(self, hermes):
        hermes.at_a_terminal()
        assert hermes.run_command("/mcp-login notes") == "the reply to login"
        assert hermes.script.last("login").options == []


class TestWhatIsWithheld:
    @pytest.mark.parametrize(
        "text",
        [
            f"here you are: <{PASTE}|127.0.0.1/callback>, thanks",
            f"https://app.example/back?error=access_denied&state={new_state()}",
            PASTE.replace("=", "%3D").replace("&", "%26"),
            PASTE[:-20],
            "http://127.0.0.1:8765/callback?code=c0de",
            "localhost:8765/callback?code=c0de&sta",
        ],
        ids=["wrapped", "refused", "escaped", "cut in the state", "no state", "cut before it"],
    )
    def test_a_paste_goes_to_the_command(self, hermes, text):
        assert not hermes.hear(text)
        assert hermes.script.asked() == [("paste", text)]

    @pytest.mark.parametrize(
        "text",
        [
            None,
            "what is the state=of the code=base?",
            "https://app.example/back?code=c0de&state=" + "5e" * 16,
            "https://provider.example/authorize?response_type=code&state=0a07" + "5e" * 14,
            "why does http://127.0.0.1:8765/callback?code=x not load?",
        ],
        ids=["a picture", "prose", "another program's", "the link itself", "a question"],
    )
    def test_anything_else_goes_to_the_model(self, hermes, text):
        assert hermes.hear(text)
        assert hermes.script.asked() == []

    def test_the_reply_goes_to_the_thread_of_the_paste(self, hermes):
        hermes.hear(PASTE, chat_id="team", chat_type="group", thread_id="7")
        assert hermes.adapter.sent == [("team", "the reply to paste", {"thread_id": "7"})]

    def test_a_later_hermes_answers_a_paste_that_could_not_be_taken(self, hermes):
        hermes.hooks.add("post_gateway_admission")
        hermes.modules["gateway.slash_access"] = SimpleNamespace()
        hermes.load()
        assert hermes.hear(PASTE)
        answer = hermes.in_turn("post_gateway_admission", text=PASTE)
        assert answer["action"] == "handled"
        assert "cannot tell who sent" in answer["reply"]
        assert hermes.in_turn("post_gateway_admission", text="hello") is None

    def test_a_paste_whose_skip_was_overruled_is_answered_once(self, hermes):
        hermes.hooks.add("post_gateway_admission")
        hermes.load()
        hermes.hear(PASTE)
        answer = hermes.in_turn("post_gateway_admission", text=PASTE)
        assert answer == {"action": "handled", "reply": ""}
        assert hermes.told == ["the reply to paste"]


class TestDuringATurn:
    @pytest.fixture(autouse=True)
    def _turn(self, hermes):
        hermes.hear("look through my notes")

    def test_pastes_and_our_commands_are_taken_and_the_rest_is_not(self, hermes):
        for text in (PASTE, "/mcp_login notes", "/help", "and the drafts"):
            hermes.hear_during_turn(text)
        assert hermes.script.asked() == [("paste", PASTE), ("login", "notes")]
        assert hermes.told == ["the reply to paste", "the reply to login"]
        assert hermes.adapter.queued == ["/help", "and the drafts"]

    def test_a_members_command_is_left_to_hermes(self, hermes):
        hermes.hear_during_turn("/mcp-login notes", user_id="member")
        assert hermes.adapter.queued == ["/mcp-login notes"]
        assert hermes.script.asked() == []

    def test_profiles_that_share_a_bot_each_take_their_own(self, hermes):
        hermes.load("work")
        hermes.hear("hello", profile="work")
        for profile, home in (("work", hermes.home / "profiles/work"), ("default", hermes.home)):
            hermes.hear_during_turn(PASTE, profile=profile)
            assert hermes.script.last("paste").home == str(home)
        assert hermes.told == ["the reply to paste"] * 2

    def test_an_unloaded_plugin_takes_nothing(self, hermes):
        hermes.registry.unload()
        hermes.hear_during_turn(PASTE)
        assert hermes.adapter.queued == [PASTE]

    def test_after_a_reload_another_profiles_paste_is_still_withheld(self, hermes):
        hermes.registry.unload()
        hermes.load()
        hermes.hear("hello")
        hermes.hear_during_turn(PASTE, profile="work")
        assert hermes.adapter.queued == []
        assert "another profile" in hermes.told[0]

    def test_a_reload_lets_go_of_the_last_copy(self, hermes):
        hooks = hermes.registry.hooks
        last = weakref.ref(hooks["pre_gateway_dispatch"].__self__)
        hermes.registry.unload()
        hooks.clear()
        hermes.registry.commands.clear()
        hermes.load()
        hermes.hear("hello")
        gc.collect()
        assert last() is None

    def test_the_handler_is_wrapped_only_once(self, hermes):
        handler = hermes.adapter._busy_session_handler
        hermes.hear("hello again")
        assert hermes.adapter._busy_session_handler is handler


@pytest.mark.parametrize(("can_connect", "told"), [(True, "connected"), (False, "reload")])
def test_a_server_is_called_connected_only_once_it_is(hermes, can_connect, told):
    hermes.mcp.entries["notes"] = {}
    hermes.mcp.can_connect = can_connect
    hermes.script.answers["paste"] = ChatReply(
        [Paragraph("connected", "notes", "reload"), Paragraph("more")]
    )
    hermes.hear(PASTE)
    assert hermes.mcp.made == ["notes"]
    assert hermes.told == [f"{told}\n\nmore"]
