"""Help, completion, the skill's installation, and the demo."""

import json
import re
import sys

import pytest

from mcp_oauth_tools.models import digest
from tests.support.home import COMMAND, ROOT
from tests.support.manual import example_under


def imported_by(home, *args):
    trace = home.run("-Ximporttime", COMMAND, *args, program=[sys.executable]).err
    return set(re.findall(r"\| +(\w+)$", trace, re.MULTILINE))


def test_help_groups_the_commands_and_loads_nothing_heavy(home):
    shown = home.run("--help").out
    assert re.findall(r"^(\w[\w ]+):$", shown, re.MULTILINE)[1:] == [
        "Log in",
        "Recover",
        "Share",
        "Set up",
    ]
    assert imported_by(home, "--help") & {"click", "httpx", "pydantic", "rich"} == {"click"}


@pytest.mark.usefixtures("logged_in")
def test_a_diagnosis_loads_only_what_it_needs(home):
    heavy = {"httpx", "cryptography", "rich", "mcp"}
    assert imported_by(home, "diagnose", "notes") & {*heavy, "statistics"} == {"httpx"}
    assert imported_by(home, "status") & heavy == set()


@pytest.mark.parametrize("command", ["diagnose", "login", "status", "proxy"])
def test_server_names_complete(home, command):
    for name in ("linear", "notes", "notion"):
        home.configure(name, url="https://mcp.example/mcp")
    words = {"COMP_WORDS": f"mcp-oauth {command} not", "COMP_CWORD": "2"}
    completed = home.run(env={"_MCP_OAUTH_COMPLETE": "bash_complete", **words})
    assert completed.out.split() == ["plain,notes", "plain,notion"]


def test_the_documented_line_sets_up_completion(home):
    setup = example_under("docs/commands.md", "Shell completion")
    assert "mcp-oauth" in home.run("-c", f"{setup}complete -p", program=["bash"]).out


class TestSkillInstall:
    def test_it_can_be_run_again(self, home):
        first, second = (home.json("skill", "install").json for _ in range(2))
        folder = home.path / "skills/mcp-oauth"
        assert (second["written"], second["unchanged"]) == ([], first["written"])
        assert len(first["written"]) == len([*ROOT.glob("references/*")]) + 2
        for name in first["written"]:
            assert (folder / name).read_bytes() == (ROOT / name).read_bytes()

    def test_an_edit_is_kept_until_forced(self, home, tmp_path):
        install = ("skill", "install", "--to", tmp_path / "skills")
        home.run(*install)
        skill = tmp_path / "skills/mcp-oauth/SKILL.md"
        skill.write_text("mine")
        assert (home.json(*install).error["code"], skill.read_text()) == ("skill_edited", "mine")
        assert home.json(*install, "--force").json["written"] == ["SKILL.md"]

    def test_an_earlier_versions_file_is_replaced(self, home):
        home.run("skill", "install")
        folder = home.path / "skills/mcp-oauth"
        (folder / "SKILL.md").write_text("old")
        manifest = {"format": 1, "digests": {"SKILL.md": digest(b"old")}}
        (folder / ".installed.json").write_text(json.dumps(manifest))
        assert home.json("skill", "install").json["written"] == ["SKILL.md"]


def test_the_demo_shows_a_login_and_four_verdicts_outside_the_home(home):
    result = home.run("demo")
    verdicts = re.findall(r"notes\.? +([A-Z_]{8,})", result.out)
    assert verdicts == ["TOKEN_OK", "TOKEN_OK", "REFRESH_FIXED", "SESSION_REVOKED", "REFRESH_DEAD"]
    assert (result.code, list(home.path.iterdir())) == (0, [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["diagnos"], "There is no such command. Did you mean diagnose?"),
        (["skill", "instal"], "There is no such command. Did you mean install?"),
        (["sk-a-key-typed-first"], "There is no such command."),
        (
            ["skill", "install", "sk-a-key"],
            "There are too many arguments. Secrets go on standard input.",
        ),
    ],
)
def test_a_mistyped_command_line_gets_a_suggestion_and_no_echo(home, words, message):
    assert home.json(*words).error["message"] == message
