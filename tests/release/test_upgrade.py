"""A proxy or a keepalive of the last release is still running when its files are replaced."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.home import ROOT, approve, until
from tests.support.stdio_client import HELLO, StdioClient

LAST_RELEASE = "01ab0e8"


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
def test_a_proxy_works_until_it_needs_more_of_its_code(home, provider, old, has_refreshed):
    def call(name="echo"):
        return answer_to(process, "tools/call", name=name)

    with old.start("proxy", "notes") as process:
        answer_to(process, "initialize", **HELLO)
        if has_refreshed:
            provider.drop_access_tokens()
        assert '"result"' in call()
        old.upgrade()
        home.login(provider)
        assert '"result"' in call()

        provider.drop_access_tokens()
        assert ('"result"' if has_refreshed else "RestartNeededAfterUpgrade") in call()
        assert_whole(home, provider)
        assert '"result"' in call()

        provider.revoke_grants()
        assert re.search("RestartNeededAfterUpgrade|was upgraded while", call())
        process.stdin.close()


def test_a_keepalive_goes_on_working(home, provider, old):
    process = old.start("keepalive", "--every", "0.3")
    until(lambda: (home.path / "mcp-oauth/.schedule.json").exists())
    old.upgrade()
    home.login(provider)
    token = home.read()["access_token"]
    provider.drop_access_tokens()
    until(lambda: home.read()["access_token"] != token)
    assert home.json("status", "notes").report["account"] == "a@example.com"
    provider.revoke_grants()
    link = next(line for line in process.stdout if line.startswith("http"))
    assert home.json("exchange", approve(link.strip())).ruling == ("TOKEN_OK", "accepted")
    process.terminate()
    assert home.finish(process).code == 0
    assert_whole(home, provider)


def test_a_proxy_of_this_release_says_so_in_full(home, provider, old):
    old.upgrade()
    with StdioClient(old.start("proxy", "notes")) as client:
        client.connect()
        (old.package / "version.py").write_text('VERSION = "99"\n')
        provider.drop_access_tokens()
        assert "was upgraded while this program ran" in client.call()["error"]["message"]
    assert_whole(home, provider)
