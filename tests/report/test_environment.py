"""env."""

import sys

import pytest

from tests.support.home import COMMAND
from tests.support.terminal import Terminal


class TestEnv:
    def test_chat_is_the_route_with_nothing_else(self, home, provider):
        result = home.json("env", env={"SSH_CLIENT": "x", "RAILWAY_TOKEN": provider.add_key()})
        assert (result.json["remote"], result.json["route"]) == (True, "chat")
        assert (result.json["home"], result.json["token_folder_owner"]) == (str(home.path), None)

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
def test_a_process_1_that_reaps_no_orphans(home, waits_for, codes):
    init = (
        "import os, sys\n"
        "pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)\n"
        f"while os.waitpid({waits_for}, 0)[0] != pid: pass"
    )
    container = ["unshare", "--pid", "--fork", "--mount-proc", sys.executable, "-c", init, COMMAND]
    assert [each["code"] for each in home.json("env", program=container).json["findings"]] == codes
