"""The plugin that `mcp-oauth setup` copies into a Hermes home.

It runs inside Hermes, so it imports only the standard library. It decides nothing about a login:
for that it asks the installed command, which also words every reply.
"""

import asyncio
import threading
from pathlib import Path
from typing import Any

from . import seams
from .calls import Calls
from .chat import Chat
from .command import InstalledCommand, spawn
from .presence import Presence
from .watcher import Watcher

_WAIT_ON_A_WORKER = 4  # A later Hermes unloads a plugin whose `register` takes 10 s.


def register(ctx: Any) -> None:
    folder = Path(__file__).parent  # In the home, also where that is a clone of another.
    command = InstalledCommand(folder)
    if hasattr(ctx, "on_unload"):  # A later Hermes reloads its plugins while it runs.
        ctx.on_unload(command.unloaded.set)
    watcher = Watcher(command)
    chat, off = Chat(command, watcher), seams.features_off(ctx)
    if "commands" not in off:
        ctx.register_command("mcp-login", chat.login, "Log in to an MCP server", "NAME [URL]")
        ctx.register_command("mcp-status", chat.status, "Check the MCP servers' logins", "")
    for hook, callback in (
        ("pre_gateway_dispatch", chat.on_message),
        (seams.ADMISSION_HOOK, chat.on_admission),
        ("pre_llm_call", watcher.context_for_model),
    ):
        if seams.has_hook(hook):
            ctx.register_hook(hook, callback)
    if "calls" not in off:
        ctx.register_middleware("tool_execution", Calls(command, watcher).around)
    # Any other process of Hermes' starts the watcher when it first needs it.
    if seams.serves_chats():
        starting = spawn(watcher.start_before_hermes_connects)
        if not _is_on_a_loop():
            is_main = threading.current_thread() is threading.main_thread()
            starting.join(None if is_main else _WAIT_ON_A_WORKER)
        Presence(command, off).keep()


def _is_on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
