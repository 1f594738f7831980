"""Help, completion, what a command imports, and a mistyped command line."""

import re
import sys

import pytest

from tests.support.home import COMMAND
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
    heavy = {"httpx", "cryptography", "rich", "mcp", "psutil", "prometheus_client"}
    unused = {"statistics"}
    assert imported_by(home, "diagnose", "notes") & {*heavy, *unused} == {"httpx"}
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
