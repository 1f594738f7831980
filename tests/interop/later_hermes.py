"""A copy of Hermes 0.19.0 with the changes of later releases that the plugin meets.

It is an imitation: those releases were read, and cannot be installed from a registry.
"""

import re
import shutil

from tests.interop.programs import HERMES

_SCOPES = """
def _server_key(name):
    return "scope", name

_resolve_server_key = _server_key
"""
_BY_NAME = """
from collections.abc import MutableMapping
from tools.mcp_tool_scope import _server_key

class _ByName(MutableMapping):
    def __init__(self, held): self.held = held
    def __getitem__(self, name): return self.held[_server_key(name)]
    def __setitem__(self, name, value): self.held[_server_key(name)] = value
    def __delitem__(self, name): del self.held[_server_key(name)]
    def __iter__(self): return iter([name for _, name in self.held])
    def __len__(self): return len(self.held)

_servers, _server_connect_errors = {}, {}
_servers_by_name = _ByName(_servers)
_server_connect_errors_by_name = _ByName(_server_connect_errors)
_resting, _register = set(), register_mcp_servers
_clear_connect_failure = _resting.discard

def register_mcp_servers(servers):
    tools = _register({name: entry for name, entry in servers.items() if name not in _resting})
    _resting.update(_server_connect_errors_by_name)
    return tools
"""
_LOADER = """
import threading

VALID_HOOKS.add("post_gateway_admission")
PluginContext.on_unload = lambda ctx, callback: vars(ctx).setdefault("unload", []).append(callback)

def _register_in_time(register, ctx):
    worker = threading.Thread(target=register, args=[ctx], daemon=True)
    worker.start()
    worker.join(10)
    if worker.is_alive():
        ctx.register_command = ctx.register_hook = lambda *_: None
        ctx._manager._plugin_commands.clear()
        for callback in vars(ctx).get("unload", ()):
            callback()
        raise TimeoutError("load timed out after 10s")
"""
_ADMISSION = """
async def _after_admission(self, event, *more):
    from hermes_cli.plugins import invoke_hook
    told = {"source": event.source.to_dict(), "text": event.text or ""}
    for result in invoke_hook("post_gateway_admission", **told):
        if result.get("action") == "handled":
            return result.get("reply") or None
    return await self._handle_message_with_agent(event, *more)

GatewayRunner._after_admission = _after_admission
GatewayRunner._intake_adapter_for = GatewayRunner._delivery_adapter_for
"""


def build(folder):
    """Put `folder` on PYTHONPATH to run it."""
    (packages,) = HERMES.parents[1].glob("lib/python3*/site-packages")
    for each in packages.iterdir():
        if each.name in ("gateway", "tools", "hermes_cli"):
            shutil.copytree(each, folder / each.name)
        else:
            (folder / each.name).symlink_to(each)

    def change(file, old="", new="", appended=""):
        text, count = re.subn(old, new, (folder / file).read_text())
        assert count, (file, old)
        (folder / file).write_text(text + appended)

    for file in ("run", "authz_mixin", "slash_commands"):
        change(f"gateway/{file}.py", "_adapter_for_source", "_delivery_adapter_for")
    change(
        "gateway/run.py",
        r"self\._handle_message_with_agent\(",
        "self._after_admission(",
        _ADMISSION,
    )
    change(
        "hermes_cli/plugins.py",
        r"register_fn\(ctx\)",
        "_register_in_time(register_fn, ctx)",
        _LOADER,
    )
    (folder / "tools/mcp_tool_scope.py").write_text(_SCOPES)
    change("tools/mcp_tool.py", r"\b(_servers|_server_connect_errors)\b", r"\1_by_name", _BY_NAME)
    change("tools/mcp_tool.py", r"(?<=failed: \{type\(exc\).__name__)", ".replace('Mcp', 'MCP')")
    change("tools/mcp_oauth.py", appended="\ndef acquire_refresh_fence(): ...\n")
    return folder
