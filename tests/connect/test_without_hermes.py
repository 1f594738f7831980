"""A machine that has agents, and no Hermes."""

import json
import re
import subprocess
import sys
from functools import partial

import pytest

from mcp_oauth_tools.machine.lookup import name_for
from tests.support import injected
from tests.support.agents import CONFIGS, started
from tests.support.home import approve
from tests.support.stdio_client import link_in


@pytest.fixture(autouse=True)
def _no_hermes(home):
    home.without_hermes()
    home.inject(injected.assign, "hermes.processes", _IN_THE_IMAGE=str(home.user / "data"))
    home.inject(injected.see_only_processes_of, home.user)


def test_from_the_first_status_to_a_logout(home, provider):
    said = []

    def run(*args, expect=0, **options):
        result = home.run(*args, expect=expect, **options)
        said.append(result.out + result.err)
        return said[-1]

    CONFIGS["codex"].write(home, "")
    assert "mcp-oauth login URL" in run("status")
    run("env")
    run("diagnose", "--all", expect=1)
    assert not home.path.exists()
    assert f"kept in {home.path}" in run("login", "notes", provider.url, expect=4)
    offer = run("exchange", approve(link_in(said[-1])))
    assert offer.endswith("Connect it to Codex.\n  mcp-oauth connect notes --to all\n")
    run("connect", "notes", "--to", "all")
    assert "kept in" not in run("authorize", "notes")
    home.expire()
    run("diagnose", "notes", expect=3)
    assert "Used by: codex" in run("diagnose", "notes", "--write")
    for command in (
        ["keepalive"],
        ["status", "notes"],
        ["skill", "install"],
        ["diagnose", "--all"],
    ):
        run(*command)
    provider.revoke_grants()
    run("keepalive", "--only-changes", expect=4)
    run("use-key", "notes", stdin=provider.add_key())
    with started(home, CONFIGS["codex"].entry(home)) as client:
        client.connect()
        assert "result" in client.call()
    assert "Codex" in run("logout", "notes")
    run("disconnect", "notes")

    text = "".join(said).replace(str(home.user), "~")
    assert re.findall(r"(?i).*(?:hermes|gateway|reload).*", text) == []
    assert not (home.user / ".hermes").exists()
    assert (home.user / ".agents/skills/mcp-oauth/SKILL.md").exists()


def test_the_home_follows_xdg_and_is_known_without_it(home, provider):
    home.env["XDG_STATE_HOME"] = str(home.user / "state")
    home.login(provider)
    del home.env["XDG_STATE_HOME"]
    report = home.diagnose("--home", home.user / "state/mcp-oauth").report
    assert (report["verdict"], report["agents"]) == ("TOKEN_OK", [])


@pytest.mark.parametrize("is_there", [False, True])
def test_a_folder_that_is_named_invents_no_hermes(home, provider, is_there):
    volume = home.user / "volume"
    if is_there:
        volume.mkdir()
    link = home.authorize("notes", provider.url, "--home", volume)
    CONFIGS["codex"].write(home, "")
    said = home.run("exchange", approve(link), "--home", volume).out
    said += home.run("connect", "notes", "--to", "all", "--home", volume).out
    assert "hermes" not in said.replace(str(home.user), "").lower()
    assert home.diagnose("--home", volume).report["agents"] == ["codex"]


@pytest.mark.usefixtures("root")
def test_a_user_with_nowhere_to_write_is_told_of_home(home, provider):
    (user := home.user / "read-only").mkdir()
    closed = {"env": {"HOME": str(user)}, "prepare": [partial(injected.mount_read_only, user)]}
    assert "--home DIR" in home.refusal(provider, **closed)["remedy"]


def test_its_logins_are_still_found_once_hermes_is_installed(home, provider):
    home.login(provider)
    hermes = home.user / ".hermes"
    hermes.mkdir()
    home.expire(after=60)
    assert home.json("keepalive").ruling == ("REFRESH_FIXED", "token_expiring")
    assert home.json("status").report["name"] == "notes"
    home.login(provider)
    assert home.diagnose(env={"HERMES_HOME": str(hermes)}).code == 0
    assert list(hermes.iterdir()) == []
    assert home.json("connect", "notes", "--to", "all").json["agents"][0]["passed_over"]
    home.run("connect", "notes", "--to", "hermes")
    assert home.json("status").report["agents"] == ["hermes"]
    home.login(provider)
    assert home.json("logout", "notes").json["revoked"]
    home.run("disconnect", "notes")
    assert not (hermes / "config.yaml").exists()


@pytest.mark.parametrize("how", ["running", "in its image"])
def test_a_gateways_home_is_named(home, provider, how):
    theirs = home.user / ("srv" if how == "running" else "data")
    theirs.mkdir()
    (theirs / "config.yaml").touch()
    words = ["hermes", "gateway", "run"] if how == "running" else []
    gateway = [sys.executable, "-c", "input()", *words]
    with subprocess.Popen(
        gateway, stdin=subprocess.PIPE, env={**home.env, "HERMES_HOME": theirs}
    ) as process:
        welcome = home.run("status").out
        found = home.json("authorize", "notes", provider.url).findings
        process.kill()
    assert f"--home {theirs}" in welcome
    assert list(found) == ["home_created", "home_elsewhere"]


class TestFindingTheServer:
    @pytest.mark.parametrize("agent", list(CONFIGS)[:-1])
    def test_a_name_in_an_agents_config(self, home, provider, agent):
        CONFIGS[agent].write(home, CONFIGS[agent].sample.replace("URL", provider.url))
        assert home.authorize("notes").startswith(provider.origin)

    def test_or_in_a_folder_of_claude_codes(self, home, provider):
        local = {"mcpServers": {"notes": {"type": "http", "url": provider.url}}}
        CONFIGS["claude-code"].write(home, json.dumps({"projects": {"/src/app": local}}))
        assert home.authorize("notes").startswith(provider.origin)

    def test_two_that_disagree_are_not_guessed_between(self, home, provider):
        for agent, url in (("codex", provider.url), ("gemini", provider.url + "2")):
            CONFIGS[agent].write(home, CONFIGS[agent].sample.replace("URL", url))
        error = home.json("authorize", "notes", expect=2).error
        assert ("Codex" in error["message"], "Gemini" in error["message"]) == (True, True)

    def test_an_address_needs_a_name_unless_it_has_one(self, home, provider):
        assert home.json("login", provider.url).error["code"] == "usage"
        home.login(provider)
        assert home.json("login", provider.url.removeprefix("http://")).json["name"] == "notes"

    @pytest.mark.parametrize(
        ("host", "name"),
        [
            ("mcp.linear.app", "linear"),
            ("docs.mcp.cloudflare.com:8443", "cloudflare"),
            ("mcp.acme.co.uk", "acme"),
            ("notes.someone.workers.dev", "notes"),
            ("intranet", "intranet"),
        ],
    )
    def test_a_host_gives_the_name(self, host, name):
        assert name_for(f"https://{host}/mcp") == name
