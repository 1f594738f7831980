"""env."""

import json
import re
import sys

import pytest

from tests.support.home import COMMAND
from tests.support.terminal import Terminal


class TestEnv:
    def test_chat_is_the_route_with_nothing_else(self, home, provider):
        result = home.json("env", env={"SSH_CLIENT": "x", "RAILWAY_TOKEN": provider.add_key()})
        assert (result.json["remote"], result.json["route"]) == (True, "chat")
        assert (result.json["home"], result.json["token_folder_owner"]) == (str(home.path), None)

    def test_in_words(self, home):
        assert re.search(rf"(?m)^Home +{re.escape(str(home.path))}$", home.run("env").out)

    def test_an_ssh_terminal(self, home):
        terminal = Terminal(home, "env", env={"SSH_CLIENT": "x"})
        assert terminal.wait() == 0
        assert "mcp-oauth login" in terminal.text

    def test_a_running_dashboard_and_its_address(self, home):
        (home.path / "hermes").write_text("input()")
        dashboard = home.start("dashboard", program=[sys.executable, home.path / "hermes"])
        railway = {"SSH_CLIENT": "x", "RAILWAY_PUBLIC_DOMAIN": "railway.example"}
        fallback = home.json("env", env=railway).json
        named = home.json(
            "env", env={**railway, "HERMES_DASHBOARD_PUBLIC_URL": "https://a.example/?k=1"}
        )
        home.finish(dashboard, "\n")
        assert (fallback["route"], fallback["dashboard_url"]) == (
            "dashboard",
            "https://railway.example",
        )
        assert named.json["dashboard_url"] == "https://a.example/"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's PID namespaces")
@pytest.mark.usefixtures("root")
@pytest.mark.parametrize(("waits_for", "codes"), [("pid", ["orphans_not_reaped"]), ("-1", [])])
def test_a_process_1_that_reaps_no_orphans(home, provider, waits_for, codes):
    home.plant(provider, expires_at=1)
    init = f"""if True:
        import os, sys
        for words in (["keepalive"], ["status"], ["env", "--json"]):
            quiet = [] if "env" in words else [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
            pid = os.posix_spawn(sys.argv[1], [sys.argv[1], *words], os.environ, file_actions=quiet)
            while os.waitpid({waits_for}, 0)[0] != pid:
                pass
    """
    container = ["unshare", "--pid", "--fork", "--mount-proc", sys.executable, "-c", init, COMMAND]
    findings = json.loads(home.run(program=container).out)["findings"]
    assert ([each["code"] for each in findings], len(provider.refreshes)) == (codes, 1)
