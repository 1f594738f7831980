"""Each form of a release, installed where the checkout cannot be seen."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.agents import CONFIGS, started
from tests.support.home import BIN, ROOT, approve


def uv(*args):
    done = subprocess.run([BIN / "uv", *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def new_environment(folder):
    uv("venv", "-q", "-p", sys.executable, folder)
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "-q", "-o", folder, ROOT)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


def assert_it_works(environment, home, provider):
    home.env["PATH"] = f"{environment / 'bin'}:/usr/bin:/bin"
    installed = {"program": [environment / "bin/mcp-oauth"]}
    link = home.authorize("notes", provider.url, **installed)
    assert home.json("exchange", approve(link), **installed).ruling == ("TOKEN_OK", "accepted")
    home.expire()
    assert home.diagnose("--write", **installed).ruling == ("REFRESH_FIXED", "token_expired")
    provider.drop_access_tokens()
    assert home.run("headers", "notes", **installed).code == 0

    skill = home.json("skill", "install", **installed).json
    assert len(skill["written"]) == len([*ROOT.glob("references/*")]) + 2
    script = [environment / "bin/python", f"{skill['path']}/scripts/diagnose-oauth-mcp.py"]
    assert "\nBRANCH=TOKEN_OK" in home.run("notes", program=script).out


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_in_a_clean_environment(built, form, tmp_path, home, provider):
    environment = new_environment(tmp_path / "clean")
    uv("pip", "install", "-q", "-p", environment, built.get(form, f"git+{ROOT.as_uri()}"))
    assert_it_works(environment, home, provider)
    demo = home.json("demo", program=[environment / "bin/mcp-oauth"])
    assert demo.error["code"] == "extra_missing"


def test_beside_hermes_without_moving_its_pins(built, tmp_path, home, provider):
    environment = new_environment(tmp_path / "shared")
    uv("pip", "install", "-q", "-p", environment, "hermes-agent[mcp]==0.19.0")
    before = set(uv("pip", "freeze", "-p", environment).splitlines())
    uv("pip", "install", "-q", "-p", environment, built["wheel"])
    assert before < set(uv("pip", "freeze", "-p", environment).splitlines())
    uv("pip", "check", "-p", environment)
    assert_it_works(environment, home, provider)


def test_the_wheel_is_typed_and_holds_only_the_package(built):
    names = zipfile.ZipFile(built["wheel"]).namelist()
    assert "mcp_oauth_tools/py.typed" in names
    assert [name for name in names if not name.startswith("mcp_oauth_tools")] == []


@pytest.mark.parametrize("installer", ["uv", "pipx"])
def test_an_entry_outlives_a_reinstall_in_another_place(built, home, provider, installer):
    def install(place):
        where = {"UV_TOOL_DIR": place, "PIPX_HOME": place, "PIPX_MAN_DIR": place / "man"}
        where |= dict.fromkeys(("UV_TOOL_BIN_DIR", "PIPX_BIN_DIR"), shim.parent)
        verb = ["tool", "install"] if installer == "uv" else ["install"]
        command = [BIN / installer, *verb, "--force", "--python", sys.executable, built["wheel"]]
        done = subprocess.run(command, env=os.environ | where, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    shim = home.user / ".local/bin/mcp-oauth"
    install(home.user / "old")
    home.login(provider)
    assert home.run("connect", "notes", "--to", "codex", program=[shim]).code == 0
    shutil.rmtree(home.user / "old")
    install(home.user / "new")
    with started(home, CONFIGS["codex"].entry(home)) as client:
        client.connect()
        assert "result" in client.call()
