"""A proxy or a keepalive of the last release is still running when its files are replaced."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.agents import CONFIGS
from tests.support.home import ROOT, approve, until
from tests.support.stdio_client import HELLO, StdioClient

LAST_RELEASE = "4bc1dfc"


class Installation:
    def __init__(self, folder, home):
        self.package, self._home = folder / "mcp_oauth_tools", home
        folder.mkdir()
        archive = ["git", "-C", ROOT, "archive", LAST_RELEASE, "mcp_oauth_tools"]
        subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(archive), check=True)
        self.options = {
            "program": [sys.executable, "-Pm", "mcp_oauth_tools"],
            "env": {"PYTHONPATH": str(folder)},
        }

    def start(self, *args):
        return self._home.start(*args, **self.options)

    def upgrade(self):
        before = self._version()
        shutil.rmtree(self.package)
        shutil.copytree(ROOT / "mcp_oauth_tools", self.package)
        assert self._version() != before

    def _version(self):
        return self._home.run("--version", **self.options).out


@pytest.fixture
def old(home, provider, tmp_path):
    provider.reveals, provider.person = "id_token", {"sub": "1", "email": "a@example.com"}
    installed = Installation(tmp_path / "installed", home)
    link = home.authorize("notes", provider.url, **installed.options)
    home.run("exchange", approve(link), **installed.options)
    return installed


def assert_whole(home, provider):
    assert (home.refreshes(), provider.replays) == (True, 0)
    assert home.json("status", "notes").report["history"][0]["kind"] == "login"


def answer_to(process, method, **params):
    """Read raw, since the last release calls any failed import a crash."""
    print(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
        file=process.stdin,
        flush=True,
    )
    return next(line for line in process.stdout if '"id"' in line)


@pytest.mark.parametrize("has_refreshed", [False, True])
def test_a_proxy_costs_no_login_and_drops_no_header(home, provider, old, has_refreshed):
    def call():
        return answer_to(process, "tools/call", name="echo")

    entry = {"type": "http", "url": provider.url, "headers": {"X-Read-Only": "true"}}
    CONFIGS["claude-code"].write(home, CONFIGS["claude-code"].with_entry(entry))
    home.run("proxy", "notes", "--print-config", "claude-code", **old.options)
    with old.start("proxy", "notes", "--for", "claude-code") as process:
        answer_to(process, "initialize", **HELLO)
        if has_refreshed:
            provider.drop_access_tokens()
        assert '"result"' in call()
        old.upgrade()
        assert_whole(home, provider)
        assert "written by a later version" in call()
        provider.drop_access_tokens()
        assert '"error"' in call()
        process.stdin.close()
    calls = [each for each in provider.requests if each.json.get("method") == "tools/call"]
    assert {each.headers["X-Read-Only"] for each in calls} == {"true"}
    assert_whole(home, provider)


def test_a_keepalive_costs_no_login(home, provider, old):
    process = old.start("keepalive", "--every", "0.3")
    until(lambda: (home.path / "mcp-oauth/.schedule.json").exists())
    old.upgrade()
    home.login(provider)
    assert "written by a later version" in next(process.stdout)
    assert_whole(home, provider)
    process.terminate()
    assert home.finish(process).code == 0
    assert home.json("status", "notes").report["account"] == "a@example.com"
    assert home.secrets_on_disk(outside=["mcp-tokens"]) == []


def test_a_proxy_of_this_release_says_so_in_full(home, provider, old):
    old.upgrade()
    with StdioClient(old.start("proxy", "notes")) as client:
        client.connect()
        jobs = old.package / "jobs.py"
        jobs.write_text(jobs.read_text().replace('"refresh":', '"renamed in a later version":'))
        provider.drop_access_tokens()
        assert "was upgraded while this program ran" in client.call()["error"]["message"]
    assert_whole(home, provider)
