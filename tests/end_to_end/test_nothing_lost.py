"""Races, signals, crashes, full disks and other users, with real processes."""

import fcntl
import itertools
import os
import resource
import shutil
import signal

import pytest

from tests.support.home import COMMAND, Home, approve, until

GATEWAY_UID = 10000


def leftovers(home):
    return [path.name for path in home.file().parent.glob(".*") if path.suffix != ".tmp"]


@pytest.mark.usefixtures("logged_in")
def test_sixteen_at_once_refresh_once(home, provider):
    home.expire()
    provider.drop_access_tokens()
    provider.token_delay = 2
    racers = [home.start("diagnose", "notes", "--write") for _ in range(16)]
    assert [home.finish(racer).code for racer in racers] == [0] * 16
    assert (len(provider.refreshes), provider.replays) == (1, 0)


@pytest.mark.usefixtures("logged_in")
def test_several_at_once_without_write_replay_nothing(home, provider):
    provider.drop_access_tokens()
    racers = [home.start("diagnose", "notes") for _ in range(4)]
    assert [home.finish(racer).code for racer in racers] == [3] * 4
    assert provider.replays == 0


def test_it_waits_for_hermes_lock_and_takes_what_hermes_left(home, provider):
    home.plant(provider)
    provider.drop_access_tokens()
    with home.file("json.refresh.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert home.diagnose("--timeout", "0.5").ruling == ("INCONCLUSIVE", "lock_timeout")
        del provider.requests[:]
        waiter = home.start("diagnose", "notes", "--write", "--json")
        until(lambda: provider.requests)
        home.write(provider.grant("hermes-notes"))
    assert home.finish(waiter).ruling == ("TOKEN_OK", "refreshed_elsewhere")
    assert provider.refreshes == []
    assert home.file("json.refresh.lock").exists()


def test_a_rival_that_takes_no_lock_is_not_a_dead_grant(home, provider):
    def hermes_wins(_):
        provider.revoke_grants()
        home.write(provider.grant("hermes-notes"))

    home.plant(provider, expires_at=1)
    provider.faults["/token"] = hermes_wins
    assert home.diagnose("--write").ruling == ("TOKEN_OK", "refreshed_elsewhere")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("command", ["diagnose", "exchange"])
def test_a_signal_waits_for_the_save(home, provider, number, command):
    home.plant(provider, expires_at=1)
    argument = approve(home.authorize("notes")) if command == "exchange" else "--all"
    provider.token_delay = 2
    process = home.start(command, argument, *["--write"] * (command == "diagnose"))
    assert provider.token_request_seen.wait(60)
    for _ in range(3):
        process.send_signal(number)
    assert home.finish(process).code == 128 + number
    assert home.read()["refresh_token"] == provider.grants[-1].refresh_token
    assert provider.grant_of(home.read()["access_token"])


def test_a_slow_refresh_outlasts_the_timeout(home, provider):
    home.plant(provider, expires_at=1)
    provider.token_delay = 3
    assert home.diagnose("--write", "--timeout", "2").code == 0


@pytest.mark.parametrize("fault", ["read-only", "full"])
@pytest.mark.usefixtures("logged_in")
def test_a_folder_that_takes_no_write_is_found_out_first(home, provider, fault):
    home.expire()
    callback = approve(home.authorize("notes"))
    if fault == "full":
        options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))}
    else:
        home.file().parent.chmod(0o500)
        powerless = ["setpriv", "--bounding-set=-dac_override", COMMAND]
        options = {"program": powerless if os.geteuid() == 0 else [COMMAND]}
    files = home.login_files()

    assert home.diagnose(**options).ruling == ("SETUP_BROKEN", "store_unwritable")
    assert home.json("exchange", callback, **options).error["code"] == "store_unwritable"

    home.file().parent.chmod(0o700)
    assert (len(provider.seen("/token")), home.login_files(), leftovers(home)) == (1, files, [])


def test_a_kill_at_each_step_of_a_refresh_loses_nothing(home, provider):
    home.plant(provider)
    home.diagnose("--write")
    for step in itertools.count(1):
        provider.drop_access_tokens()
        if not home.killed_at(step, "diagnose", "notes", "--write"):
            break
        assert home.diagnose("--write").code == 0, step
        assert (provider.replays, leftovers(home)) == (0, [])
    assert step > 6


def test_a_kill_at_each_step_of_a_login_leaves_the_old_or_the_new(home, provider):
    home.login(provider)
    outcomes = []
    for step in itertools.count(1):
        old = home.read("client.json")["client_id"]
        if not home.killed_at(step, "exchange", approve(home.authorize("notes"))):
            break
        provider.drop_access_tokens()
        result = home.diagnose("--write")  # Only a client and a token that belong together refresh.
        assert (result.code, result.findings, leftovers(home)) == (0, {}, []), step
        outcomes.append("old" if home.read("client.json")["client_id"] == old else "new")
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == ["old", "new"]


def test_recovery_never_overwrites_a_newer_token_file(home, provider):
    home.plant(provider)
    for step in itertools.count(1):
        assert home.killed_at(step, "exchange", approve(home.authorize("notes")))
        if home.read("client.json")["client_id"] != "hermes-notes":
            break
        home.diagnose()
        home.plant(provider)
    home.write(newer := provider.grant("hermes-notes"))

    assert "write_unfinished" in home.diagnose("--no-refresh").findings
    assert home.diagnose().code == 0
    assert (home.read(), home.read("client.json")["client_id"]) == (newer, "hermes-notes")


class TestRootInAnotherUsersHome:
    @pytest.fixture(autouse=True)
    def handed_over(self, root, home):
        os.chown(home.path, GATEWAY_UID, GATEWAY_UID)

    def owners(self, home):
        return {(path.lstat().st_uid, path.lstat().st_gid) for path in home.path.rglob("*")}

    def test_all_that_we_create_is_theirs(self, home, provider):
        home.login(provider)
        provider.drop_access_tokens()
        assert home.run("keepalive", "--metrics", home.path / "oauth.prom").code == 0
        assert home.run("use-key", "notes", stdin=provider.add_key()).code == 0
        assert home.run("skill", "install").code == 0
        assert self.owners(home) == {(GATEWAY_UID, GATEWAY_UID)}

    def test_files_that_root_left_are_found_and_mended(self, home, provider):
        home.plant(provider)
        os.chown(home.config, GATEWAY_UID, GATEWAY_UID)
        home.file("json.refresh.lock").touch(0o600)
        found = home.diagnose()
        assert found.ruling == ("SETUP_BROKEN", "unreadable_by_gateway")
        assert home.json("env").json["gateway_can_read"] is False
        assert home.follow(found.report["next_step"]["command"]).ruling == ("TOKEN_OK", "accepted")
        assert self.owners(home) == {(GATEWAY_UID, GATEWAY_UID)}

    @pytest.mark.parametrize(
        "planted", ["mcp-tokens", "mcp-tokens/notes.json", "mcp-tokens/notes.json.refresh.lock"]
    )
    def test_no_planted_link_is_followed(self, home, provider, tmp_path, planted):
        home.login(provider)
        home.expire()
        target = shutil.move(home.path / planted, tmp_path / "roots-own")
        os.chown(target, 0, 0)
        (home.path / planted).symlink_to(target)
        assert home.diagnose("--write").ruling == ("SETUP_BROKEN", "link_refused")
        assert (os.stat(target).st_uid, provider.refreshes) == (0, [])

    def test_a_config_link_to_roots_file_is_not_written_through(self, home, provider, tmp_path):
        roots = Home(tmp_path / "roots")
        roots.config.write_text("a: 1\n")
        home.config.symlink_to(roots.config)
        assert "config_not_edited" in home.login(provider).findings
        assert roots.config.read_text() == "a: 1\n"
