"""The worker: what it refuses, what it lets go of, and what it does not remember."""

import fcntl
import signal
import sys

import pytest

from mcp_oauth_tools.credential import worker
from mcp_oauth_tools.credential.refresh import Refresh
from mcp_oauth_tools.errors import McpOAuthError
from mcp_oauth_tools.home.context import Context
from mcp_oauth_tools.machine.lookup import find_server
from tests.support import injected
from tests.support.home import COMMAND, approve, until
from tests.support.replies import silence


class Unheard(worker.Job):
    name = "of a later version"


class LaterRefresh(Refresh):
    new_field: bool = True


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("is_known_by_name", [False, True])
def test_a_job_of_another_version_spends_nothing(home, provider, is_known_by_name):
    home.plant(provider, expires_at=1)
    server = find_server(Context(home.env), "notes")
    seen = {"seen": server.store.tokens(), "seen_at": 0, "is_server_public": False}
    job = LaterRefresh(url=provider.url, **seen) if is_known_by_name else Unheard()
    with pytest.raises(McpOAuthError, match="Restart") as raised:
        worker.run(job, server.home, "notes", object)
    assert (raised.value.code, provider.refreshes) == ("worker_failed", [])


class TestWhileAnotherHasTheLock:
    @pytest.fixture
    def lock(self, home, provider):
        home.plant(provider, expires_at=1)
        with home.file("json.refresh.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file

    def until_it_waits(self, home, lock):
        def has_opened(process):
            return any(each.path == lock.name for each in process.open_files())

        until(lambda: any(map(has_opened, home.workers())))

    def stop(self, home, lock, process):
        self.until_it_waits(home, lock)
        process.send_signal(signal.SIGINT)
        process.wait(30)  # Far less than the wait for the lock, which is still held.
        until(lambda: not home.workers())

    @pytest.mark.parametrize("command", [["diagnose", "notes", "--write"], ["keepalive"]])
    def test_ctrl_c_ends_a_refresh(self, home, provider, lock, command):
        process = home.start(*command, "--timeout", "100", program=[COMMAND])
        self.stop(home, lock, process)
        assert (home.finish(process).code, provider.refreshes) == (128 + signal.SIGINT, [])

    def test_ctrl_c_leaves_a_code_unspent(self, home, provider, lock):
        callback = approve(home.authorize("notes", provider.url))
        process = home.start("exchange", callback, "--timeout", "100", program=[COMMAND])
        self.stop(home, lock, process)
        assert (home.finish(process).code, provider.seen("/token")) == (128 + signal.SIGINT, [])
        lock.close()
        assert home.json("exchange", callback).ruling == ("TOKEN_OK", "accepted")

    def test_a_signal_that_a_program_takes_for_no_stop_ends_nothing(self, home, lock):
        program = """if True:
            import signal, mcp_oauth_tools as api
            signal.signal(signal.SIGHUP, lambda *_: print("reloading", flush=True))
            print(api.diagnose("notes", write=True).reason)
        """
        process = home.start("-c", program, program=[sys.executable])
        self.until_it_waits(home, lock)
        process.send_signal(signal.SIGHUP)
        assert process.stdout.readline() == "reloading\n"
        lock.close()
        assert home.finish(process).out == "token_expired\n"

    def test_a_kill_withdraws_nothing(self, home, provider, lock):
        process = home.start("keepalive", program=[COMMAND])
        self.until_it_waits(home, lock)
        process.kill()
        assert home.finish(process).code == -signal.SIGKILL
        lock.close()
        until(lambda: home.read()["expires_at"] > 1)


def test_an_endpoint_that_fell_silent_is_asked_again_by_the_same_worker(home, provider):
    program = """if True:
        import mcp_oauth_tools as api
        from mcp_oauth_tools.credential import worker

        with worker.kept():
            print(api.diagnose("notes", write=True).reason, flush=True)
            input()
            print(api.diagnose("notes", write=True).reason)
    """
    home.plant(provider, expires_at=1)
    provider.drop_access_tokens()
    provider.faults["/token"] = silence
    home.inject(injected.assign, "oauth.token", SPENDING_TIMEOUT=1)
    process = home.start(code=program)
    assert process.stdout.readline() == "timeout\n"
    provider.faults.clear()
    assert process.communicate("\n", timeout=60)[0] == "token_expired\n"


def test_an_expiry_in_the_year_9999_is_the_same_token_there(home, provider):
    home.plant(provider, expires_at=253402300799000, expires_in=None)
    provider.drop_access_tokens()
    assert home.diagnose().ruling == ("REFRESH_FIXED", "token_rejected")


def test_a_stop_withdraws_nothing_where_the_lock_is_free(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    process = home.start("exchange", callback, program=[COMMAND])
    until(home.workers)
    process.terminate()
    assert home.finish(process).code == 128 + signal.SIGTERM
    assert home.diagnose().ruling == ("TOKEN_OK", "accepted")


def test_its_memory_does_not_grow_with_the_jobs(home, provider):
    program = """if True:
        import gc, io, os, sys
        from mcp_oauth_tools import jobs
        from mcp_oauth_tools.credential import refresh, worker
        from mcp_oauth_tools.home.context import Context
        from mcp_oauth_tools.machine.homes import home_for

        serving = jobs._Worker(worker.Outbox(io.BytesIO()))
        job = refresh.Refresh(seen={}, seen_at=0, url=sys.argv[1], is_server_public=False)
        for number in range(50):
            order = worker._order(job, home_for(Context(os.environ)), "notes")
            serving.take({"id": number, **order})
            serving.finish()
        gc.collect()
        gc.unfreeze()
        print(sum(isinstance(each, Context) for each in gc.get_objects()))
    """
    home.plant(provider)
    assert int(home.run("-c", program, provider.url, program=[sys.executable]).out) < 15
