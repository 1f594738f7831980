"""The plugin that `mcp-oauth setup` copies into a Hermes home.

It runs inside Hermes, so it imports only the standard library. It decides nothing about a login:
for that it asks the installed command, which also words every reply.
"""

import asyncio
import sys
from pathlib import Path
from typing import Any

from . import seams
from .calls import Calls
from .chat import Chat
from .command import Command
from .presence import Presence
from .watcher import Watcher


def register(ctx: Any) -> None:
    folder = Path(__file__).parent  # In the home, also where that is a clone of another.
    command = Command(folder)
    watcher = Watcher(command)
    chat, off = Chat(command, watcher), seams.features_off(ctx)
    if "commands" not in off:
        ctx.register_command("mcp-login", chat.login, "Log in to an MCP server", "NAME [URL]")
        ctx.register_command("mcp-status", chat.status, "Check the MCP servers' logins", "")
    if "pastes" not in off:
        ctx.register_hook("pre_gateway_dispatch", chat.on_message)
    if "context" not in off:
        ctx.register_hook("pre_llm_call", watcher.context_for_model)
    if "calls" not in off:
        ctx.register_middleware("tool_execution", Calls(command, watcher).around)
    # Any other process of Hermes' starts the watcher when it first needs it.
    if seams.is_gateway(sys.argv):
        Presence(command, off).keep()
        if not _is_on_a_loop():
            watcher.renew_before_hermes_connects()
        watcher.start()


def _is_on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
