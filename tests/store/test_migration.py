"""Format 2 keeps every secret below mcp-tokens/, and a home of format 1 is moved there."""

import json
import re
import shutil
from itertools import count

import pytest

from mcp_oauth_tools.models import digest
from tests.support import injected
from tests.support.agents import CONFIGS
from tests.support.home import Home, approve
from tests.support.provider import Grant, new_secret

SAMPLES = ("format-1", "format-1-v0.5")
GUARDED = ("mcp-tokens", ".env")
SECRET = re.compile(rb'"(?:\w+_token|\w+_secret|verifier|dpop_key|settings)": ["{]')


def unguarded(home):
    files = home.snapshot().items()
    return [p.name for p, data in files if "mcp-tokens" not in p.parts and SECRET.search(data)]


def records(home, folder):
    """Those with secrets, whatever their format."""
    paths = (p for p in (home.path / folder).glob("*.json") if SECRET.search(p.read_bytes()))
    return {path.name: {**json.loads(path.read_text()), "format": None} for path in paths}


def shown(home):
    return home.json("status").out.replace(str(home.path), "")


def migrate(home):
    assert home.json("diagnose", "nothing", expect=1).error["code"] == "unknown_server"


def is_within(part, whole):
    """A rewritten record also has the defaults of fields that came later."""
    if isinstance(part, dict):
        return all(is_within(value, whole.get(key)) for key, value in part.items())
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(is_within, part, whole))
    return part == whole


def test_no_command_leaves_a_secret_outside_the_folder_that_hermes_guards(home, provider):
    app = ("--client-id", "app", "--client-secret-stdin")
    for _ in range(2):
        home.login(provider, *app, stdin=provider.add_client("app"))
    config = CONFIGS["codex"]
    config.write(home, config.sample.replace("URL", provider.url).replace("KEY", new_secret("key")))
    home.run("connect", "notes", "--to", "codex")
    home.run("use-key", "keyed", provider.url, stdin=provider.add_key())
    home.authorize("waiting", provider.url)
    assert home.refreshes()
    assert len(records(home, "mcp-tokens/mcp-oauth")) == 5
    assert (home.secrets_on_disk(outside=GUARDED), unguarded(home)) == ([], [])


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_home_is_moved_whole_whenever_the_power_is_cut(home, provider, sample):
    for step in count(1):
        each = Home(home.path.parent / f"home-{step}", home.prepare)
        each.unpack(sample, provider)
        before, status = records(each, "mcp-oauth"), shown(each)
        was_killed = each.killed_at(step, "disconnect", "notes")
        assert shown(each) == status
        migrate(each)
        assert is_within(before, records(each, "mcp-tokens/mcp-oauth"))
        assert (unguarded(each), shown(each)) == ([], status)
        if not was_killed:
            assert step > 20
            break


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "env",
        "diagnose --all --no-refresh",
        "setup --dry-run",
        "connect notes --to codex --dry-run",
        "disconnect shared --dry-run",
    ],
)
def test_a_look_moves_nothing(home, provider, command):
    home.unpack("format-1-v0.5", provider)
    before = records(home, "mcp-oauth")
    assert home.run(*command.split()).code in (0, 6)
    assert (records(home, "mcp-oauth"), records(home, "mcp-tokens/mcp-oauth")) == (before, {})
    assert not [path for path, data in home.snapshot().items() if b'"format": 2' in data]


@pytest.mark.usefixtures("root")
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_home_that_cannot_be_written_to_is_read_where_it_is(home, provider, sample):
    home.unpack(sample, provider)
    home.expire(after=3600)
    provider.access_tokens[home.read()["access_token"]] = Grant("app", "read", None), 2e10
    before = home.snapshot()
    home.inject(injected.mount_read_only, home.path)
    report = home.diagnose("--write").report
    assert (report["verdict"], report["written"]) == ("TOKEN_OK", False)
    assert report["account"] == home.json("status", "notes").report["account"]
    assert home.snapshot() == before


def test_what_is_written_back_is_merged_and_moved_again(home, provider):
    home.login(provider)
    home.login(provider)
    kept, old_place = home.path / "mcp-tokens/mcp-oauth", home.path / "mcp-oauth"
    links = [home.authorize("other", provider.url)]
    for name in ("other.pending.json", "notes.replaced.json"):
        shutil.move(kept / name, home.user / name)
    home.login(provider)
    links.append(home.authorize("other", provider.url))
    for name in ("other.pending.json", "notes.replaced.json"):
        shutil.move(home.user / name, old_place / name)
    shutil.copy(kept / "notes.spare.json", old_place / ".notes.spare.json.tmp")

    migrate(home)

    assert home.secrets_on_disk(outside=GUARDED) == []
    assert len(json.loads((kept / "other.pending.json").read_text())["links"]) == 2
    assert home.json("exchange", approve(links[0])).ruling == ("TOKEN_OK", "accepted")
    home.run("logout", "notes")
    assert [grant.is_revoked for grant in provider.grants] == [True, True, True, False]


def test_a_login_that_format_1_had_committed_is_finished(home, provider):
    home.unpack("format-1-v0.5", provider)
    binding = (home.path / "mcp-oauth/notes.login.json").read_text().replace("second@", "third@")
    tokens = home.file().read_bytes()
    change = {"folder": "mcp-oauth", "name": "notes.login.json", "after": binding}
    intent = {"format": 1, "replaces": digest(tokens), "changes": [change]}
    (home.path / "mcp-tokens/.notes.json.intent").write_text(json.dumps(intent))
    (home.path / "mcp-tokens/.notes.json.next").write_bytes(tokens)
    migrate(home)
    assert home.json("status", "notes").report["account"] == "third@example.com"
    assert unguarded(home) == []


def test_a_folder_of_ours_that_was_linked_into_the_guarded_one_loses_nothing(home, provider):
    home.unpack("format-1-v0.5", provider)
    before = records(home, "mcp-oauth")
    shutil.move(home.path / "mcp-oauth", home.path / "mcp-tokens")
    (home.path / "mcp-oauth").symlink_to(home.path / "mcp-tokens/mcp-oauth")
    migrate(home)
    assert is_within(before, records(home, "mcp-tokens/mcp-oauth"))


def test_a_link_of_format_1_replaces_no_login_that_works(home, provider):
    home.login(provider)
    link = home.authorize("notes")
    moved = home.path / "mcp-tokens/mcp-oauth/notes.pending.json"
    (home.path / "mcp-oauth" / moved.name).write_text(moved.read_text().replace(": 2,", ": 1,", 1))
    moved.unlink()
    assert home.json("exchange", approve(link)).error["code"] == "link_withdrawn"
