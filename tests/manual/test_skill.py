"""Plays SKILL.md. The agent here knows nothing but the skill's text and the last output."""

import re

import pytest

from tests.support import systemctl
from tests.support.agents import CONFIGS, started
from tests.support.home import ROOT, approve
from tests.support.manual import code_words, example_under, rows_under, text_of
from tests.support.replies import Reply

SKILL = "SKILL.md"


class Agent:
    """Each public method is one turn, and returns what the person is told."""

    def __init__(self, home, url):
        self._home = home
        self._words = {"NAME": "notes", "URL": url}

    def connect(self):
        route = self._run_under("Start").json["route"]
        assert "(#log-in)" in _instruction("Start", route)
        return self._react(self._run_under("Turn 1: send the link"))

    def take(self, paste):
        return self._react(self._run_under("Turn 2: hand over the paste", PASTE=paste))

    def investigate(self):
        return self._react(self._run_under("When a call times out, or tools are missing"))

    def mend_all(self):
        return self._react(self._run_under("Several at once"))

    def watch(self):
        assert self._run_under("Start").json["keepalive"]["scheduler"] is None
        return self._pass_on(self._run_under("Keep it alive"))

    def share(self, other):
        assert f"`{other}`" in text_of(SKILL)
        return self._pass_on(self._run_under("Share it with an agent", AGENT=other))

    def remove(self):
        return self._pass_on(self._run_under("Remove a server"))

    def _pass_on(self, result):
        assert result.code == 0
        findings = [each["message"] for each in result.json.get("findings", ())]
        return "\n".join([*findings, result.json["next_step"]["message"]])

    def _react(self, result):
        output = result.json
        if "error" in output:
            assert "turn 2" in _instruction("Errors", output["error"]["code"])
        if "message" in output:
            return output["message"]
        report = result.report
        do = _instruction("Verdicts", report["verdict"], exit_code=result.code)
        if "Run `next_step.command`" in do:
            assert not report["next_step"]["needs_person"]
            link = self._shell(report["next_step"]["command"] + " --json")
            assert link.code == 4
            return f"{do}\n{self._react(link)}"
        return report["next_step"]["message"] if "`next_step.message`" in do else do

    def _run_under(self, heading, **more):
        words = {**self._words, **more}
        script = example_under(SKILL, heading)
        return self._shell(re.sub(rf"\b({'|'.join(words)})\b", lambda m: words[m[0]], script))

    def _shell(self, script):
        return self._home.run("-c", script, program=["sh"])


def _instruction(heading, key, exit_code=None):
    rows = [row for row in rows_under(SKILL, heading) if key in code_words(row[0])]
    (row,) = [row for row in rows if exit_code is None or row[1] == str(exit_code)]
    return row[-1]


def follows_link_in(message):
    (link,) = re.findall(r"^http\S+$", message, re.MULTILINE)
    return approve(link)


@pytest.fixture
def agent(home, provider):
    home.env["KUBERNETES_SERVICE_HOST"] = "set"  # So that this is no desktop, wherever it runs.
    return Agent(home, provider.url)


def test_a_first_login(agent, home):
    message = agent.connect()
    assert "will fail to load" in message
    paste = f"here's the `link`: {follows_link_in(message)} $(touch ran)"
    assert "/reload-mcp" in agent.take(paste)
    assert home.servers["notes"]["auth"] == "oauth"
    assert not (home.path.parent / "ran").exists()


def test_a_paste_that_is_cut_short(agent):
    callback = follows_link_in(agent.connect())
    assert "whole address" in agent.take(callback.partition("&")[0])
    assert "/reload-mcp" in agent.take(callback)


def test_an_expired_code(agent, provider):
    callback = follows_link_in(agent.connect())
    provider.expire_codes()
    second_message = agent.take(callback)
    assert "/reload-mcp" in agent.take(follows_link_in(second_message))


@pytest.mark.usefixtures("logged_in")
def test_a_revoked_session(agent, provider):
    provider.mcp.rejects_all = True
    message = agent.investigate()
    assert "ended the session" in message
    provider.mcp.rejects_all = False
    assert "/reload-mcp" in agent.take(follows_link_in(message))
    assert len(provider.grants) == 2


@pytest.mark.usefixtures("logged_in")
def test_an_outage(agent, home, provider):
    files, provider.faults["/mcp"] = home.login_files(), Reply(503)
    assert "diagnose again later" in agent.investigate()
    assert (home.login_files(), len(provider.seen("/register"))) == (files, 1)
    provider.faults.clear()
    assert "/reload-mcp" in agent.investigate()


@pytest.mark.usefixtures("logged_in")
def test_all_dead_logins_in_two_turns(agent, provider):
    provider.revoke_grants()
    assert "/reload-mcp" in agent.take(follows_link_in(agent.mend_all()))
    assert agent.mend_all() is None


def test_connecting_watching_sharing_and_removing(agent, home, provider):
    agent.take(follows_link_in(agent.connect()))

    systemctl.provide(home)
    assert "gateway" in agent.watch()
    home.expire(after=60)
    (service,) = home.user.rglob("*.service")
    home.run("-c", re.search("ExecStart=(.*)", service.read_text())[1], program=["sh"])
    assert len(provider.refreshes) == 1

    assert "session" in agent.share("codex")
    with started(home, CONFIGS["codex"].entry(home)) as client:
        client.connect()
        assert "result" in client.call()

    assert "/reload-mcp" in agent.remove()
    assert (provider.grants[0].is_revoked, home.secrets_on_disk()) == (True, [])
    assert (home.json("status").json["servers"], CONFIGS["codex"].file(home).exists()) == (
        [],
        False,
    )


def test_its_first_60_characters_say_what_it_is_for():
    description = re.search("description: (.*)", text_of(SKILL))[1]
    assert re.match(r"Connect, fix, .*MCP.*OAuth.*\.", description[:60])
    assert "times out" in description


def test_it_is_short_and_names_each_of_its_files():
    text = text_of(SKILL)
    assert text.count("\n") < 200
    # Hermes installs from a URL only the files that a skill mentions.
    files = [*ROOT.glob("references/*"), *ROOT.glob("scripts/*.py")]
    assert [file for file in files if file.relative_to(ROOT).as_posix() not in text] == []
