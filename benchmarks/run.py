"""Measures each speed and memory target, as ratios within one run. Linux only: it reads /proc.

Usage: python -m benchmarks.run [GROUP ...]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from copy import deepcopy
from pathlib import Path
from statistics import median

import httpx
import yaml

from benchmarks import configs
from tests.interop.gateway import Gateway, link_in
from tests.interop.programs import (
    HERMES,
    HERMES_ENV,
    HERMES_PYTHON,
    MCP_REMOTE,
    NODE,
    free_port,
    serving,
)
from tests.support.agents import CONFIGS
from tests.support.home import COMMAND, Home, approve
from tests.support.provider import Provider
from tests.support.stdio_client import StdioClient

# A child's peak memory starts from its parent's, so a parent that holds almost nothing times it.
LAUNCHER = """
import os, resource, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(status, time.perf_counter() - started, usage.ru_maxrss / 1024)
"""
COUNTING_LOOKUPS = """
import os, sys
sys.addaudithook(lambda event, _: event == "socket.getaddrinfo" and os.write(2, b"?"))
from mcp_oauth_tools.__main__ import main
main()
"""
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo"}}
misses = []


def gateway(folder, origin, count):
    return with_logins(Home(Path(tempfile.mkdtemp(dir=folder)) / "hermes"), origin, count)


def with_logins(home, origin, count):
    servers = {}
    endpoints = {"issuer": origin, "authorization_endpoint": origin, "token_endpoint": origin}
    for name in (f"s{number}" for number in range(count)):
        tokens = {"access_token": os.urandom(20).hex(), "refresh_token": os.urandom(20).hex()}
        home.write({**tokens, "expires_in": 86400, "expires_at": time.time() + 86400}, name=name)
        home.write({"client_id": name, "redirect_uris": [origin]}, "client.json", name)
        home.write(endpoints, "meta.json", name)
        servers[name] = {"url": f"{origin}/{name}/mcp", "auth": "oauth"}
    home.config.write_text(yaml.safe_dump({"mcp_servers": servers}))
    home.env |= HERMES_ENV
    return home


def once(home, expected, *argv):
    """Seconds and peak MiB."""
    output = home.run("-Sc", LAUNCHER, *argv, program=[sys.executable]).out
    status, seconds, memory = output.split()[-3:]
    assert status == "0", output
    assert expected in output, output
    return float(seconds), float(memory)


def compare(runs, *commands):
    """For each (home, expected output, *argv): median seconds and peak MiB, taken in turns."""
    _, *rounds = [[once(*command) for command in commands] for _ in range(1 + runs)]
    samples = zip(*rounds, strict=True)
    return [(median(s for s, _ in taken), max(m for _, m in taken)) for taken in samples]


def report(what, value, limit, detail):
    misses.extend([what] * (value > limit))
    print(f"{'MISS' if value > limit else 'ok  '} {what}: {value:.2f}, at most {limit} ({detail})")


def ratio(what, ours, theirs, limit, unit="s"):
    report(what, ours / theirs, limit, f"{ours:.3g} {unit} against {theirs:.3g} {unit}")


def resident(process, field="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def median_ms(action, count):
    def timed():
        started = time.perf_counter()
        assert "result" in action()
        return (time.perf_counter() - started) * 1000

    return median(timed() for _ in range(count))


def commands(folder, origin):
    one = gateway(folder, origin, 1)
    ours, hermes = compare(
        11,
        (one, "TOKEN_OK", COMMAND, "diagnose", "s0"),
        (one, "Connected", HERMES, "mcp", "test", "s0"),
    )
    ratio("diagnose NAME / hermes mcp test", ours[0], hermes[0], 0.35)
    report("diagnose NAME, MiB", ours[1], 60, "peak")
    ours, click = compare(
        31, (one, "Usage", COMMAND, "--help"), (one, "", sys.executable, "-c", "import click")
    )
    ratio("--help / import click", ours[0], click[0], 1.5)


def large_config(folder, origin):
    """`exchange` adds the entry, and is timed whole: with its worker and its requests."""
    home, provider = gateway(folder, origin, 1), Provider()
    entry = {"command": "npx", "args": ["-y", "some-server"], "env": {"LEVEL": "info"}}
    others = {f"other{number}": deepcopy(entry) for number in range(4500)}
    text = yaml.safe_dump({"mcp_servers": {**home.servers, **others}})
    assert len(text) > 0.4 * 2**20
    adding, diagnosing = [], []
    for number in range(7):
        home.config.write_text(text)
        callback = approve(home.authorize(f"new{number}", provider.url))
        adding.append(once(home, "TOKEN_OK", COMMAND, "exchange", callback)[0])
        assert provider.url in home.config.read_text()
        diagnosing.append(once(home, "TOKEN_OK", COMMAND, "diagnose", "s0")[0])
    provider.stop()
    ratio("adding an entry / diagnose, 0.4 MiB config", median(adding), median(diagnosing), 3)


def other_agents(folder, origin):
    def connect_and_remove(agent, text):
        home, config = gateway(folder, origin, 1), CONFIGS[agent]
        before = config.write(home, text)
        connecting = once(home, "", COMMAND, "connect", "s0", "--to", agent)[0]
        assert config.file(home).read_bytes() != before
        removing = once(home, "", COMMAND, "remove", "s0")[0]
        assert config.file(home).read_bytes() == before
        return connecting, removing

    for agent, make, mib, syntax in (
        ("claude-code", configs.claude_code, 5, "JSON"),
        ("codex", configs.codex, 1, "TOML"),
        ("openclaw", configs.openclaw, 1, "JSON5"),
    ):
        texts = make(mib * 2**20), make(0)
        _, *rounds = [[connect_and_remove(agent, text) for text in texts] for _ in range(1 + 7)]
        for step, command in enumerate(("connect", "remove")):
            large, small = (median(t[step] for t in taken) for taken in zip(*rounds, strict=True))
            ratio(f"{command}, {mib} MiB of {syntax} / a small config", large, small, 3)


def profiles(folder, origin, few=10):
    def with_own_logins(root, name):
        with_logins(root.profile(name), origin, 3)

    def root_of(count, add_profile):
        root = gateway(folder, origin, 3)
        for number in range(1, count):
            add_profile(root, f"p{number}")
        return root

    def compare_sizes(command, add_profile, kind):
        runs = []
        for count in (10 * few, few):
            expected = f"{3 * count} TOKEN_OK" if command == "diagnose" else ""
            runs.append((root_of(count, add_profile), expected, COMMAND, command, "--all-profiles"))
        many, some = compare(3, *runs)
        ratio(f"{command} --all-profiles, {10 * few} {kind} / {few}", many[0], some[0], 10)

    for command in ("status", "diagnose", "keepalive", "setup"):
        compare_sizes(command, with_own_logins, "profiles")
    compare_sizes("keepalive", Home.clone, "clones")


def fleets(folder, origin):
    homes = {count: gateway(folder, f"{origin}/slow", count) for count in (1, 100, 1000)}
    everything = [
        (home, f"{count} TOKEN_OK", COMMAND, "diagnose", "--all") for count, home in homes.items()
    ]
    one, hundred, thousand = compare(5, *everything)
    ratio("100 servers / 1 server", hundred[0], one[0], 3)
    ratio("1,000 servers / 100, time", thousand[0], hundred[0], 10)
    ratio("1,000 servers / 100, memory", thousand[1], hundred[1], 10, "MiB")
    report("1,000 servers, MiB", thousand[1], 250, "peak, within 1,024 open files")
    # These two take turns by themselves, so that neither always follows the thousand.
    keepalive, hundred = compare(11, (homes[100], "", COMMAND, "keepalive"), everything[1])
    ratio("keepalive / diagnose --all, 100 servers", keepalive[0], hundred[0], 1)


def long_keepalive(folder, origin):
    home = gateway(folder, origin, 20)
    process = home.start("keepalive", "--every", "0.01", "--verbose")
    sizes = []
    for passes in (50, 450):
        for _ in range(passes * 20 * 6):  # Each of three requests is traced in two lines.
            assert process.stderr.readline()
        sizes.append(resident(process))
    process.terminate()
    home.finish(process)
    ratio("keepalive --every, memory at pass 500 / pass 50", sizes[1], sizes[0], 1.1, "MiB")


def against_mcp_remote(home, step):
    """For our proxy and for theirs: the median seconds until `step` is done, and the last MiB."""
    url, header = home.servers["s0"]["url"], f"Bearer {home.read(name='s0')['access_token']}"
    programs = (
        [COMMAND, "proxy", "s0"],
        [NODE, MCP_REMOTE, url, "--header", f"Authorization:{header}", "--no-oauth"],
    )

    def run(program):
        started = time.perf_counter()
        with StdioClient(home.start(program=program, stderr=subprocess.DEVNULL)) as client:
            assert "result" in client.connect()
            if step == "list":
                assert client.tool_names() == ["echo"]
            seconds = time.perf_counter() - started
            if step == "connect":
                median_ms(client.call, 100)
            return seconds, resident(client.process)

    samples = zip(*([run(program) for program in programs] for _ in range(9)), strict=True)
    return [(median(seconds for seconds, _ in taken), taken[-1][1]) for taken in samples]


def proxy_starts(folder, origin):
    ours, theirs = against_mcp_remote(gateway(folder, origin, 1), "connect")
    ratio("proxy / mcp-remote, start", ours[0], theirs[0], 1)
    ratio("proxy / mcp-remote, memory after 100 calls", ours[1], theirs[1], 0.5, "MiB")
    ours, theirs = against_mcp_remote(gateway(folder, f"{origin}/far", 1), "list")
    ratio("proxy / mcp-remote, start to tool list at 150 ms", ours[0], theirs[0], 0.666)


def proxy_calls(folder, origin):
    home = gateway(folder, origin, 1)
    url, header = home.servers["s0"]["url"], f"Bearer {home.read(name='s0')['access_token']}"
    with (
        httpx.Client(headers={"Authorization": header}, trust_env=False) as http,
        StdioClient(home.start("proxy", "s0")) as client,
    ):
        client.connect()
        rounds = [
            (median_ms(lambda: http.post(url, json=CALL).json(), 100), median_ms(client.call, 100))
            for _ in range(10)
        ]
        early = resident(client.process)
        median_ms(client.call, 9000)
        late = resident(client.process)
    direct, relayed = map(median, zip(*rounds, strict=True))
    detail = f"{relayed:.2f} against {direct:.2f} direct"
    report("proxy, ms added to a call", relayed - direct, 1, detail)
    ratio("proxy, memory at call 10,000 / call 1,000", late, early, 1.1, "MiB")

    with tempfile.TemporaryFile() as log:
        program = [sys.executable, "-c", COUNTING_LOOKUPS]
        with StdioClient(home.start("proxy", "s0", program=program, stderr=log)) as client:
            client.connect()
            median_ms(client.call, 100)
            cold = log.tell()
            assert cold
            median_ms(client.call, 1000)
            report("proxy, DNS lookups in 1,000 warm calls", log.tell() - cold, 0, f"{cold} cold")

    with StdioClient(gateway(folder, f"{origin}/far", 1).start("proxy", "s0")) as client:
        client.connect()
        for _ in range(500):
            client.ask("tools/call", name="echo")
        assert all("result" in client.receive() for _ in range(500))
        report("proxy, MiB with 500 calls at once", resident(client.process, "VmHWM"), 100, "peak")


def plugin_calls(folder, origin):
    home = gateway(folder, origin, 1)
    home.run("setup")
    script = Path(__file__).with_name("in_hermes.py")
    ours, plain, started = map(float, home.run(script, program=[HERMES_PYTHON]).out.split()[-3:])
    report("plugin, ms added to a call", ours - plain, 5, f"{ours:.2f} against {plain:.2f}")
    report("plugin, processes started by 1,000 calls", started, 0, "by an audit hook")


def plugin_dead_logins(folder, _origin):
    """From the model's call to the link in its result, in a real gateway."""
    home, provider = Home(Path(tempfile.mkdtemp(dir=folder)) / "hermes"), Provider()
    chat, times = Gateway(home), []

    def script(_):
        provider.revoke_grants()
        started = time.perf_counter()
        view = yield "mcp__notes__echo", {}
        times.append(time.perf_counter() - started)
        links.append(link_in(view.result))

    with closing(chat):
        chat.run("setup")
        links = [home.authorize("notes", provider.url)]
        chat.start()
        for _ in range(5):
            chat.ask(approve(links[-1]), "notes is connected")
            chat.take_turn(script)
    provider.stop()
    report("plugin, s to the link for a grant just revoked", max(times), 5, "slowest of 5")


GROUPS = {
    group.__name__: group
    for group in (
        *(commands, large_config, other_agents, profiles, fleets, long_keepalive),
        *(proxy_starts, proxy_calls, plugin_calls, plugin_dead_logins),
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    names = parser.parse_args().groups or list(GROUPS)
    if unknown := [name for name in names if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}. Choose from {', '.join(GROUPS)}")
    port = free_port()
    with (
        serving(port, sys.executable, "-m", "benchmarks.server", port),
        tempfile.TemporaryDirectory() as folder,
    ):
        for name in names:
            host = "localhost" if name.startswith("proxy") else "127.0.0.1"  # To count lookups.
            GROUPS[name](folder, f"http://{host}:{port}")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
