"""A caller is killed while the provider's reply is on its way."""

import os
import signal
import site
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.home import COMMAND, ROOT, approve, until
from tests.support.stdio_client import HELLO, StdioClient

REFRESHERS = {
    "diagnose": [COMMAND, "diagnose", "notes", "--write"],
    "keepalive": [COMMAND, "keepalive"],
    "headers": [COMMAND, "headers", "notes"],
    "api": [sys.executable, "-c", "import mcp_oauth_tools as m; m.diagnose('notes', write=True)"],
}
FINISH = "import sys, mcp_oauth_tools as m; m.finish_login(sys.argv[1])"


def kill_as_hermes_does(home, process):
    """Its whole group. Later versions kill each descendant too."""
    descendants = psutil.Process(process.pid).children(recursive=True)
    for number in (signal.SIGTERM, signal.SIGKILL):
        os.killpg(process.pid, number)
    for descendant in descendants:
        with suppress(psutil.NoSuchProcess):
            descendant.kill()
    assert home.finish(process).code in (-signal.SIGKILL, -signal.SIGTERM)


def assert_saved(home, provider):
    until(lambda: home.read()["refresh_token"] == provider.grants[-1].refresh_token, 10)
    assert (home.diagnose().ruling, provider.replays) == (("TOKEN_OK", "accepted"), 0)


@pytest.mark.parametrize("caller", REFRESHERS)
def test_a_refresh_is_saved(home, provider, caller):
    home.plant(provider, expires_at=1)
    with provider.holding_replies() as until_spent:
        process = home.start(program=REFRESHERS[caller], start_new_session=True)
        until_spent()
        kill_as_hermes_does(home, process)
    assert_saved(home, provider)


@pytest.mark.parametrize("program", [[COMMAND, "exchange"], [sys.executable, "-c", FINISH]])
def test_a_login_is_finished_and_a_repeated_paste_says_so(home, provider, program):
    callback = approve(home.authorize("notes", provider.url))
    with provider.holding_replies() as until_spent:
        process = home.start(callback, program=program, start_new_session=True)
        until_spent()
        kill_as_hermes_does(home, process)
    until(home.config.exists, 10)
    repeated = home.json("exchange", callback)
    assert (repeated.code, list(repeated.findings)) == (0, ["already_finished"])
    assert len(provider.seen("/token")) == 1


def test_a_signal_for_every_process_of_a_service_does_not_stop_the_worker(home, provider):
    home.plant(provider, expires_at=1)
    with provider.holding_replies() as until_spent:
        process = home.start(program=REFRESHERS["keepalive"])
        until_spent()
        (worker,) = home.workers()
        for each in (worker, process):
            each.terminate()
    assert home.finish(process).code == 128 + signal.SIGTERM
    assert_saved(home, provider)
    until(lambda: not home.workers())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's PID namespaces")
@pytest.mark.usefixtures("root")
def test_as_a_containers_main_process_the_proxy_waits_for_its_refresh(home, provider):
    home.plant(provider, expires_at=1)
    container = home.start("proxy", "notes", program=["unshare", "--pid", "--fork", COMMAND])
    with provider.holding_replies() as until_spent:
        StdioClient(container).ask("initialize", **HELLO)
        until_spent()
        (proxy,) = psutil.Process(container.pid).children()
        proxy.terminate()
        with suppress(psutil.TimeoutExpired):
            proxy.wait(1)  # Time enough to leave, for one that does not wait.
    assert container.wait(60) == 128 + signal.SIGTERM
    assert_saved(home, provider)


@pytest.mark.parametrize(
    ("grace", "ruling"),
    [(0, ("REFRESH_DEAD", "refresh_cut_short")), (600, ("REFRESH_FIXED", "token_expired"))],
)
def test_after_a_power_cut_the_provider_is_not_blamed(home, provider, grace, ruling):
    provider.grace = grace
    home.plant(provider, expires_at=1)
    with provider.holding_replies() as until_spent:
        process = home.start(program=REFRESHERS["keepalive"])
        until_spent()
        for each in (process, *home.workers()):
            each.kill()
        assert home.finish(process).code == -signal.SIGKILL
    assert home.diagnose("--write").ruling == ruling
    provider.revoke_grants()
    assert home.diagnose().report["reason"] == ("grant_refused" if grace else "refresh_cut_short")


def test_a_worker_that_dies_is_reported_and_not_waited_for(home, provider):
    home.plant(provider)
    provider.drop_access_tokens()
    with provider.holding_replies() as until_spent:
        process = home.start("--json", program=REFRESHERS["diagnose"])
        until_spent()
        (worker,) = home.workers()
        worker.kill()
        assert home.finish(process).ruling == ("INCONCLUSIVE", "worker_failed")


def test_many_refreshes_share_one_worker_and_few_are_in_flight(home, provider):
    in_flight, counts = set(), []

    def counted(request):
        in_flight.add(request.body)
        counts.append(len(in_flight))
        reply = provider.token(request)
        in_flight.remove(request.body)
        return reply

    provider.faults["/token"], provider.token_delay = counted, 0.2
    for number in range(30):
        home.plant(provider, f"s{number}", expires_at=1)
    with provider.holding_replies():
        process = home.start(program=REFRESHERS["keepalive"])
        until(lambda: len(provider.refreshes) >= 8)
        assert len(home.workers()) == 1
    assert (home.finish(process).code, len(counts), max(counts)) == (0, 30, 8)


def test_a_pass_that_is_stopped_begins_no_other_refresh_and_raises_no_alert(home, provider):
    for number in range(12):
        home.plant(provider, f"s{number}")
    provider.drop_access_tokens()
    provider.token_delay = 1
    process = home.start("keepalive", "--on-change", "touch alerted")
    until(lambda: len(provider.refreshes) == 8)
    process.terminate()
    assert (home.finish(process).code, len(provider.refreshes)) == (128 + signal.SIGTERM, 8)
    assert not (home.path.parent / "alerted").exists()


def test_the_worker_finds_a_package_that_is_only_on_sys_path(home, provider, tmp_path):
    home.plant(provider, expires_at=1)
    assert home.run("-m", "venv", "--without-pip", "bare", program=[sys.executable]).code == 0
    code = "import sys; sys.path += sys.argv[1:]; import mcp_oauth_tools as m; "
    code += "print(m.diagnose('notes').reason)"
    python = tmp_path / "bare/bin/python"
    result = home.run("-c", code, ROOT, *site.getsitepackages(), program=[python])
    assert result.out == "token_expired\n"
