"""All that the plugin takes from Hermes' insides. Where a part is missing, its feature is off."""

import asyncio
import functools
import os
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from importlib import import_module
from types import ModuleType
from typing import Any

# After 0.19.0, tools.mcp_tool was split into the others.
_MCP_MODULES = (
    "tools.mcp_tool",
    "tools.mcp_tool_discovery",
    "tools.mcp_tool_loop",
    "tools.mcp_tool_config",
)
_FOR_CONNECTING = ("register_mcp_servers", "_load_mcp_config", "get_mcp_status")
_PLUGINS, _SLASH_ACCESS = "hermes_cli.plugins", "gateway.slash_access"
_SCOPES = "tools.mcp_tool_scope"
# Each of the gateway's methods, by its later name and then by that of 0.19.0.
_AUTHORIZED = ("_is_user_authorized_for_source", "_is_user_authorized")
_INTAKE = ("_intake_adapter_for", "_adapter_for_source")
_DELIVERY = ("_delivery_adapter_for", "_adapter_for_source")
ADMISSION_HOOK = "post_gateway_admission"
_CONNECT_PATIENCE = 20
_POLL = 0.1


def is_gateway(argv: Sequence[str]) -> bool:
    """Tell whether this command line runs Hermes' gateway.

    Where there is no service, `restart` becomes the gateway itself.
    """
    words = [word for word in argv if not word.startswith("-")]
    if "gateway" not in words:
        return False
    rest = words[words.index("gateway") + 1 :]
    return not rest or rest[0] in ("run", "restart")


def is_isolated() -> bool:
    """Tell whether the plugin runs in a process of its own.

    With `plugins.isolation: host` we run apart from the gateway, and can reach none of it.
    """
    return os.environ.get("HERMES_PLUGIN_HOST_PROCESS") == "1"


def serves_chats() -> bool:
    """Whether a message may be from anyone, and not only from the operator at a terminal."""
    return is_gateway(sys.argv) or is_isolated()


def has_hook(name: str) -> bool:
    return name in (_find("VALID_HOOKS", _PLUGINS) or ())


def features_off(ctx: Any) -> set[str]:
    """Name the features that this Hermes lacks the parts for.

    Only those that can be told without the gateway's modules, which may not be loaded yet.
    """
    has_middleware = "tool_execution" in (_find("VALID_MIDDLEWARE", "hermes_cli.middleware") or ())
    is_on = {
        "commands": hasattr(ctx, "register_command"),
        "pastes": has_hook("pre_gateway_dispatch") and not is_isolated(),
        "context": has_hook("pre_llm_call"),
        "calls": hasattr(ctx, "register_middleware")
        and has_middleware
        and all(_find(name, "tools.interrupt") for name in ("set_interrupt", "is_interrupted"))
        and not is_isolated(),
    }
    return {feature for feature, on in is_on.items() if not on}


def gateway_features_off() -> set[str]:
    runner = getattr(sys.modules.get("gateway.run"), "GatewayRunner", None)
    adapter = getattr(sys.modules.get("gateway.platforms.base"), "BasePlatformAdapter", None)
    is_off = {
        "pastes": runner and not knows_senders(runner),
        "pastes_during_a_turn": is_isolated()
        or (adapter and not hasattr(adapter, "set_busy_session_handler")),
        "connecting": not can_connect(),
    }
    return {feature for feature, off in is_off.items() if off}


def takes_refresh_lock() -> bool:
    return _find("acquire_refresh_fence", "tools.mcp_oauth") is not None


# A message's sender.


def knows_senders(gateway: Any) -> bool:
    methods = (_AUTHORIZED, _INTAKE, _DELIVERY)
    has_policy = _find("policy_for_source", _SLASH_ACCESS) is not None and not is_isolated()
    return has_policy and all(_method(gateway, names) for names in methods)


def is_admitted(gateway: Any, source: Any) -> bool:
    return _method(gateway, _AUTHORIZED)(source) is True


def intake_adapter(gateway: Any, source: Any) -> Any:
    return _method(gateway, _INTAKE)(source)


def delivery_adapter(gateway: Any, source: Any) -> Any:
    return _method(gateway, _DELIVERY)(source)


def thread_metadata(gateway: Any, source: Any) -> Any:
    """Get what an adapter needs to answer in the thread that a message came from."""
    metadata_for = getattr(gateway, "_thread_metadata_for_source", None)
    return metadata_for(source) if metadata_for else None


def command_policy(gateway: Any, source: Any) -> Any:
    """Get the admin list for this kind of chat.

    With several profiles, `gateway.config` is only the first's.
    """
    if for_runner := _find("policy_for_runner_source", _SLASH_ACCESS):
        return for_runner(gateway, source)
    return _find("policy_for_source", _SLASH_ACCESS)(gateway.config, source)


def _method(gateway: Any, names: Sequence[str]) -> Any:
    for name in names:
        if method := getattr(gateway, name, None):
            return method
    return None


# A call that is under way.


def is_interrupted() -> bool:
    return bool(_find("is_interrupted", "tools.interrupt")())


def set_interrupt(is_active: bool, thread: int) -> None:
    """Have Hermes cancel a thread's MCP call, as a new message does, or take that back."""
    _find("set_interrupt", "tools.interrupt")(is_active, thread)


def has_session(name: str) -> bool:
    return getattr(_running(name), "session", None) is not None


def awaited_request(name: str) -> object:
    """Identify the request that Hermes is waiting on. It sends a server one at a time."""
    return getattr(_running(name), "_pending_call_context", None)


def stranded_request(name: str) -> object:
    """Identify a request that Hermes is waiting on although its connection is gone.

    A 401 or a 403 breaks the connection, and Hermes waits on for its whole time-out.
    """
    request = awaited_request(name)
    return None if has_session(name) else request


# A server's connection.


def can_connect() -> bool:
    has_unknown_keys = _find("_resolve_server_key", _SCOPES) is None and not all(
        isinstance(key, str) for key in list(_mcp("_servers") or ())
    )
    has_parts = all(map(_mcp, _FOR_CONNECTING)) and hasattr(_token_cache(), "evict")
    return has_parts and not (has_unknown_keys or is_isolated())


def has_tools(name: str) -> bool:
    rows = _mcp("get_mcp_status")() if can_connect() else ()
    ready = (row for row in rows if row["connected"] or row.get("status") == "lazy")
    return any(row["name"] == name and row["tools"] for row in ready)


def is_given_up(name: str) -> bool:
    """Tell whether Hermes has stopped trying to connect to a server.

    Hermes tries such a server again only rarely, and never with a refresh.
    """
    is_parked = getattr(_running(name), "_registered_tool_names", None) == []
    has_failed = _own_key(name) in (_mcp("_server_connect_errors") or ())
    return not has_session(name) and (is_parked or has_failed)


def connect(name: str) -> bool:
    """Connects one server afresh, by its entry as it is now. Returns whether it has tools."""
    secret_scope = _mcp("_owner_secret_scope") or nullcontext
    with secret_scope():
        return can_connect() and _connect(name)


def _connect(name: str) -> bool:
    if (entry := _mcp("_load_mcp_config")().get(name)) is None:
        return False
    _token_cache().evict(name)  # It would keep the old provider's metadata.
    is_reconnecting = _drop(name)
    if end_pause := _mcp("_clear_connect_failure"):  # Or it would skip one that has just failed.
        end_pause(name)
    without_browser = _find("suppress_interactive_oauth", "tools.mcp_oauth") or nullcontext
    with without_browser():
        _mcp("register_mcp_servers")({name: entry})
    deadline = time.monotonic() + _CONNECT_PATIENCE
    while not has_tools(name):
        if not is_reconnecting or time.monotonic() >= deadline:
            return False
        time.sleep(_POLL)
    return True


def _drop(name: str) -> bool:
    """End a server's connection.

    Returns True where Hermes could only be asked to reconnect, which it does after a pause.
    """
    # Only this profile's own connection: another that it has adopted is not ours to end.
    server, run = (_mcp("_servers") or {}).get(_own_key(name)), _mcp("_run_on_mcp_loop")
    if server is None or run is None:
        reconnect = _mcp("reconnect_mcp_server")
        return bool(reconnect and reconnect(name))

    async def close() -> None:
        if server.session is None:  # It would first sleep out its pause between two tries.
            server._task.cancel()
            await asyncio.wait([server._task])
        await server.shutdown()

    run(close)
    _mcp("_servers").pop(_own_key(name), None)
    return False


def _running(name: str) -> Any:
    resolve_key = _find("_resolve_server_key", _SCOPES)
    key = resolve_key(name) if resolve_key else name
    return (_mcp("_servers") or {}).get(key)


def _own_key(name: str) -> object:
    """Get Hermes' key for this profile's connection. A later gateway has the profile in it."""
    key_of = _find("_server_key", _SCOPES)
    return key_of(name) if key_of else name


def _token_cache() -> Any:
    get_manager = _find("get_manager", "tools.mcp_oauth_manager")
    return get_manager() if get_manager else None


def _mcp(name: str) -> Any:
    return _find(name, *_MCP_MODULES)


def _find(name: str, *modules: str) -> Any:
    for module in modules:
        with suppress(ImportError):
            if (found := getattr(_module(module), name, None)) is not None:
                return found
    return None


@functools.cache
def _module(name: str) -> ModuleType | None:
    """Import a module of Hermes', if it is there. A miss is slow, so it is cached too."""
    with suppress(ModuleNotFoundError):
        return import_module(name)
    return None
