"""A hundred logins, on a host that limits requests or a machine that limits tasks."""

import sys
import threading
import time
from collections import Counter

import pytest
import yaml

from tests.support.home import COMMAND
from tests.support.replies import Reply, times


def plant_many(home, provider, count, due=()):
    names = [f"s{number}" for number in range(count)]
    for name in names:
        home.plant(provider, name, configure=False, resource=provider.url)
    for number in due:
        home.expire(names[number], after=60)
    servers = {name: {"url": provider.url, "auth": "oauth"} for name in names}
    home.config.write_text(yaml.safe_dump({"mcp_servers": servers}, sort_keys=False))


def limit(provider, burst, per_second, retry_after=None):
    """A token bucket in front of the server and its token endpoint."""
    level, filled_at, lock = burst, time.monotonic(), threading.Lock()

    def bucket(_):
        nonlocal level, filled_at
        with lock:
            now = time.monotonic()
            level, filled_at = min(burst, level + (now - filled_at) * per_second), now
            if level < 1:
                return Reply(429, headers={"Retry-After": retry_after} if retry_after else {})
            level -= 1
        return None

    provider.faults |= {"/mcp": bucket, "/token": bucket}


def verdicts(result):
    return Counter(report["verdict"] for report in result.json["servers"])


@pytest.mark.parametrize(("count", "retry_after"), [(100, None), (30, 1)])
def test_a_host_that_limits_is_paced(home, provider, count, retry_after):
    plant_many(home, provider, count, due=range(10))
    limit(provider, burst=40, per_second=20, retry_after=retry_after)
    result = home.json("keepalive", "--only-changes")
    assert verdicts(result) == {"REFRESH_FIXED": 10, "TOKEN_OK": count - 10}
    assert (result.json["changes"], provider.replays) == ([], 0)


def test_due_refreshes_come_before_the_allowance_is_gone(home, provider):
    plant_many(home, provider, 40, due=range(30, 40))
    limit(provider, burst=10, per_second=0, retry_after=3600)
    assert home.run("keepalive").code == 6
    assert min(home.read(name=f"s{n}")["expires_at"] for n in range(40)) > time.time() + 3000


def test_a_host_that_refuses_everything_is_given_up(home, provider):
    plant_many(home, provider, 30)
    provider.faults["/mcp"] = Reply(429)
    assert verdicts(home.json("diagnose", "--all", "--timeout", "2")) == {"INCONCLUSIVE": 30}
    assert len(provider.requests) < 3 * 30


def test_a_short_retry_after_is_waited_out_with_a_new_proof(home, provider):
    home.login(provider, "--dpop")
    home.expire()
    provider.faults["/token"] = times(1, Reply(429, headers={"Retry-After": 1}))
    assert home.diagnose("--write").ruling == ("REFRESH_FIXED", "token_expired")
    assert len({request.headers["DPoP"] for request in provider.seen("/token")}) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts threads as tasks")
@pytest.mark.usefixtures("root")
@pytest.mark.parametrize("most_tasks", [100, 20])
def test_under_a_cap_on_tasks_a_pass_goes_on(home, provider, most_tasks):
    plant_many(home, provider, most_tasks, due=range(10))
    provider.mcp.latency = 0.05 if most_tasks == 100 else 0
    # The cap counts by the real user, and two capabilities are exempt from it.
    user = [f"--ruid={20000 + most_tasks}", "--bounding-set=-sys_resource,-sys_admin"]
    capped = ["setpriv", *user, "prlimit", f"--nproc={most_tasks}", COMMAND]
    result = home.json("keepalive", program=capped)
    assert verdicts(result) == {"REFRESH_FIXED": 10, "TOKEN_OK": most_tasks - 10}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("mebibytes", [200, 2048])
def test_under_a_cap_on_memory_a_pass_ends(home, provider, mebibytes):
    plant_many(home, provider, 100, due=range(10))
    result = home.json("keepalive", program=["prlimit", f"--as={mebibytes * 2**20}", COMMAND])
    assert verdicts(result) == {"REFRESH_FIXED": 10, "TOKEN_OK": 90}
