"""An edit of a user's file loses nothing that anyone else saves, wherever the file is."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_oauth_tools import McpOAuthError
from mcp_oauth_tools.files import user_files
from mcp_oauth_tools.files.folder import MIB, Folder
from tests.support.agents import CONFIGS
from tests.support.home import COMMAND


def rewrite(path, change):
    user_files.rewrite(Folder.at(path.parent), path.name, change, MIB)


@pytest.mark.parametrize("in_place", [False, True])
def test_what_another_program_saves_meanwhile_stays(tmp_path, in_place):
    (path := tmp_path / "config").write_text("old ")
    saves = [b"new "]

    def change(data):
        while saves:
            if not in_place:
                path.unlink()
            path.write_bytes(saves.pop())
        return data + b"ours"

    rewrite(path, change)
    assert (path.read_text(), os.listdir(tmp_path)) == ("new ours", ["config"])


def test_one_that_never_stops_saving_is_named(tmp_path):
    (path := tmp_path / "config").write_text("")
    with pytest.raises(McpOAuthError, match="keeps saving"):
        rewrite(path, lambda data: path.write_bytes(data + b".") and b"ours")


def test_edits_take_turns(tmp_path):
    path = tmp_path / "config"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: rewrite(path, lambda data: data + b"."), range(40)))
    assert path.read_text() == "." * 40


@pytest.mark.usefixtures("root", "logged_in")
def test_a_mounted_config_is_written_in_place(home):
    config, source = CONFIGS["gemini"], home.user / "on the host.json"
    before = config.write(home, json.dumps({"theme": "dark"}))
    source.write_bytes(before)

    def run(*args):
        script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
        mounting = ["unshare", "--mount", "sh", "-c", script, "-", source, config.file(home)]
        env = {**home.env, "PATH": os.defpath}
        subprocess.run([*mounting, COMMAND, *args], env=env, check=True, capture_output=True)

    run("connect", "notes", "--to", "gemini")
    assert "notes" in config.parse(source.read_text())
    run("disconnect", "notes")
    assert source.read_bytes() == before
