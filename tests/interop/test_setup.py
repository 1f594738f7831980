"""`setup` with Hermes' real cron."""

import json

import pytest

from tests.interop.programs import HERMES, HERMES_ENV, hermes, hermes_python
from tests.support.home import COMMAND

RUN_JOB = "import json, sys, cron.scheduler as s; print(s.run_job(json.load(sys.stdin))[2])"


@pytest.fixture(autouse=True)
def _with_hermes(home):
    home.env |= {"PATH": f"{HERMES.parent}:/usr/bin:/bin", **HERMES_ENV}


def jobs_of(home):
    return json.loads((home.path / "cron/jobs.json").read_text())["jobs"]


def run_job(home):
    return hermes_python(home, RUN_JOB, stdin=json.dumps(jobs_of(home)[0])).strip()


def part(result, kind):
    return next(each for each in result.json["parts"] if each["part"] == kind)


def codes(result, kind):
    return [finding["code"] for finding in part(result, kind)["findings"]]


@pytest.mark.usefixtures("logged_in")
def test_it_can_be_run_again_and_undone(home):
    config = home.config.read_bytes()
    first, second = (home.json("setup", "--deliver", "telegram") for _ in range(2))
    assert [[each["changed"] for each in r.json["parts"]] for r in (first, second)] == [
        [True] * 3,
        [False] * 3,
    ]
    assert "connect their own account" in part(first, "keepalive")["findings"][0]["message"]
    assert codes(home.json("setup"), "keepalive") == ["alerts_have_links"]
    assert [(job["deliver"], job["schedule_display"]) for job in jobs_of(home)] == [
        ("telegram", "every 5m")
    ]
    assert "mcp-oauth" in hermes(home, "skills", "list")
    assert home.json("env").json["agents"][0] | {"file": ""} == {
        "agent": "hermes",
        "file": "",
        "version": "0.19.0",
        "skill": True,
    }

    hermes(home, "cron", "pause", jobs_of(home)[0]["id"])
    assert part(home.json("setup"), "keepalive")["changed"]
    assert jobs_of(home)[0]["enabled"]

    home.run("setup", "--undo")
    assert (jobs_of(home), home.config.read_bytes()) == ([], config)
    assert [*home.path.glob("[ps][lkc]*/mcp-oauth*")] == []
    assert home.diagnose().ruling[0] == "TOKEN_OK"


@pytest.mark.usefixtures("logged_in")
def test_a_death_before_there_was_a_chat_is_told_once_there_is_one(home, provider):
    assert codes(home.json("setup"), "keepalive") == ["no_alerts"]
    assert jobs_of(home)[0]["deliver"] == "local"
    provider.revoke_grants()
    assert "/authorize" not in run_job(home)
    home.run("setup", "--deliver", "telegram")
    assert "/authorize" in run_job(home)
    assert run_job(home) == "[SILENT]"


@pytest.mark.usefixtures("logged_in")
def test_an_alert_that_is_not_delivered_is_shown_and_sent_again(home, provider):
    provider.revoke_grants()
    result = home.json("setup", "--deliver", "telegarm", "--test-alert", expect=1)
    assert codes(result, "alert") == ["alert_failed"]
    assert [each["code"] for each in home.json("env").json["findings"]] == ["alert_undelivered"]
    assert "/authorize" in run_job(home)


def test_each_profile_gets_a_job_for_its_own_logins(home, provider):
    work = home.profile("work")
    work.env |= {"HOME": home.env["HOME"], **HERMES_ENV}
    work.login(provider)
    (home.path / "active_profile").write_text("work")
    home.run("setup", "--all-profiles", "--deliver", "telegram")
    provider.revoke_grants()
    assert [len(jobs_of(each)) for each in (home, work)] == [1, 1]
    assert ("/authorize" in run_job(home), "/authorize" in run_job(work)) == (False, True)


def test_a_job_that_was_made_by_hand_is_left_as_it_is(home):
    (script := home.path / "scripts/mcp-oauth-keepalive.sh").parent.mkdir()
    script.write_text(text := f"{COMMAND} keepalive --all-profiles --only-changes")
    hermes(
        home,
        "cron",
        "create",
        "every 5m",
        "--deliver",
        "slack",
        "--script",
        script.name,
        "--no-agent",
    )
    for more in ((), ("--undo",)):
        assert "your own" in part(home.json("setup", *more), "keepalive")["state"]
        assert (script.read_text(), [job["deliver"] for job in jobs_of(home)]) == (text, ["slack"])
