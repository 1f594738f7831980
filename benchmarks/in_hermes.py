"""Runs in Hermes' own Python. Prints the median ms of a call with our plugin and without it."""

import statistics
import sys
import time

from hermes_cli.plugins import discover_plugins, get_plugin_manager, invoke_hook
from model_tools import handle_function_call
from tools.mcp_tool import discover_mcp_tools

started = []


def median_ms(middleware):
    get_plugin_manager()._middleware["tool_execution"] = middleware
    times = []
    for _ in range(100):
        began = time.perf_counter()
        assert '"result"' in handle_function_call("mcp__s0__echo", {})
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


discover_plugins()
discover_mcp_tools()
invoke_hook("pre_llm_call")  # As at the start of a turn.
(ours,) = get_plugin_manager()._middleware["tool_execution"]
assert ours.__self__._server_of("mcp__s0__echo") == "s0"
time.sleep(2)
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and started.append(args))
rounds = [(median_ms([ours]), median_ms([])) for _ in range(10)]
print(*map(statistics.median, zip(*rounds, strict=True)), len(started))
