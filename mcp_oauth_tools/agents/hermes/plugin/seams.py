"""All that the plugin takes from Hermes' insides. Where a part is missing, its feature is off."""

import asyncio
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from importlib import import_module
from typing import Any

# After 0.19.0, tools.mcp_tool was split into the others.
_MCP_MODULES = (
    *("tools.mcp_tool", "tools.mcp_tool_discovery"),
    *("tools.mcp_tool_loop", "tools.mcp_tool_config"),
)
_FOR_CONNECTING = ("register_mcp_servers", "_load_mcp_config", "get_mcp_status")
_FOR_PASTES = ("_is_user_authorized", "_check_slash_access", "_adapter_for_source")
_CONNECT_PATIENCE = 20
_POLL = 0.1


def is_gateway(argv: Sequence[str]) -> bool:
    """Where there is no service, `restart` becomes the gateway itself."""
    words = [word for word in argv if not word.startswith("-")]
    verb = words[words.index("gateway") + 1 :][:1] if "gateway" in words else None
    return verb in ([], ["run"], ["restart"])


def features_off(ctx: Any) -> set[str]:
    """Those that can be told without the gateway's own modules, which may not be loaded yet."""
    hooks = _find("VALID_HOOKS", "hermes_cli.plugins") if hasattr(ctx, "register_hook") else None
    has_middleware = "tool_execution" in (_find("VALID_MIDDLEWARE", "hermes_cli.middleware") or ())
    is_on = {
        "commands": hasattr(ctx, "register_command"),
        "pastes": "pre_gateway_dispatch" in (hooks or ()),
        "context": "pre_llm_call" in (hooks or ()),
        "calls": hasattr(ctx, "register_middleware")
        and has_middleware
        and all(_find(name, "tools.interrupt") for name in ("set_interrupt", "is_interrupted")),
    }
    return {feature for feature, on in is_on.items() if not on}


def gateway_features_off() -> set[str]:
    runner = getattr(sys.modules.get("gateway.run"), "GatewayRunner", None)
    adapter = getattr(sys.modules.get("gateway.platforms.base"), "BasePlatformAdapter", None)
    is_off = {
        "pastes": runner and not knows_senders(runner),
        "pastes_during_a_turn": adapter and not hasattr(adapter, "set_busy_session_handler"),
    }
    return {feature for feature, off in is_off.items() if off}


def knows_senders(gateway: Any) -> bool:
    return all(hasattr(gateway, name) for name in _FOR_PASTES)


# A call that is under way.


def is_interrupted() -> bool:
    return bool(_find("is_interrupted", "tools.interrupt")())


def set_interrupt(is_active: bool, thread: int) -> None:
    """As when the person sends a message: Hermes then cancels that thread's MCP call."""
    _find("set_interrupt", "tools.interrupt")(is_active, thread)


def has_session(name: str) -> bool:
    return getattr(_running(name), "session", None) is not None


def awaited_request(name: str) -> object:
    """Stands for the one that Hermes is waiting on. It sends a server one at a time."""
    return getattr(_running(name), "_pending_call_context", None)


def stranded_request(name: str) -> object:
    """A 401 or a 403 breaks the connection, and Hermes waits on for its whole time-out."""
    request = awaited_request(name)
    return None if has_session(name) else request


# A server's connection.


def can_connect() -> bool:
    return all(map(_mcp, _FOR_CONNECTING)) and hasattr(_token_cache(), "evict")


def has_tools(name: str) -> bool:
    rows = _mcp("get_mcp_status")() if can_connect() else ()
    return any(row["name"] == name and row["connected"] and row["tools"] for row in rows)


def is_given_up(name: str) -> bool:
    """Hermes tries such a server again only rarely, and never with a refresh."""
    is_parked = getattr(_running(name), "_registered_tool_names", None) == []
    return not has_session(name) and (is_parked or name in (_mcp("_server_connect_errors") or ()))


def connect(name: str) -> bool:
    """Connects one server afresh, by its entry as it is now. Returns whether it has tools."""
    if not can_connect() or (entry := _mcp("_load_mcp_config")().get(name)) is None:
        return False
    _token_cache().evict(name)  # It would keep the old provider's metadata.
    is_reconnecting = _drop(name)
    with (_find("suppress_interactive_oauth", "tools.mcp_oauth") or nullcontext)():
        _mcp("register_mcp_servers")({name: entry})
    deadline = time.monotonic() + _CONNECT_PATIENCE * is_reconnecting
    while not has_tools(name):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL)
    return True


def _drop(name: str) -> bool:
    """Returns True where Hermes could only be asked to reconnect, which it does after a pause."""
    server, run = _running(name), _mcp("_run_on_mcp_loop")
    if server is None or run is None:
        reconnect = _mcp("reconnect_mcp_server")
        return bool(reconnect and reconnect(name))

    async def close() -> None:
        if server.session is None:  # It would first sleep out its pause between two tries.
            server._task.cancel()
            await asyncio.wait([server._task])
        await server.shutdown()

    run(close)
    _mcp("_servers").pop(name, None)
    return False


def _running(name: str) -> Any:
    return (_mcp("_servers") or {}).get(name)


def _token_cache() -> Any:
    get_manager = _find("get_manager", "tools.mcp_oauth_manager")
    return get_manager and get_manager()


def _mcp(name: str) -> Any:
    return _find(name, *_MCP_MODULES)


def _find(name: str, *modules: str) -> Any:
    for module in modules:
        with suppress(ImportError, AttributeError):
            return getattr(import_module(module), name)
    return None
