"""The slash commands, and the pastes that never reach the model."""

import asyncio
import re
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from . import seams
from .command import Answer, Command, Unanswered, log, spawn
from .senders import Sender, Standing
from .watcher import Watcher

_LONGEST_PASTE = 2**17  # The command refuses sooner, and says why.
_ASKS = {"mcp-login": "login", "mcp-status": "status"}
_REFUSAL = "Only a person who may run /{} here can do that, so nothing was done."
_FAILURE = "mcp-oauth could not be run. On the gateway's machine, run `mcp-oauth setup` again."

# Hermes does not tell a command who sent it, but calls it in the task that called the hook.
_sender: ContextVar[Sender | None] = ContextVar("sender", default=None)


class Chat:
    def __init__(self, command: Command, watcher: Watcher) -> None:
        self._command = command
        self._watcher = watcher
        self._taken: set[str] = set()  # The states of earlier pastes, which may come again.

    async def login(self, arguments: str) -> str:
        return await asyncio.to_thread(self._run, "mcp-login", arguments, _sender.get())

    async def status(self, arguments: str) -> str:
        return await asyncio.to_thread(self._run, "mcp-status", arguments, _sender.get())

    def on_message(self, event: Any, gateway: Any, **_: object) -> Answer | None:
        """It runs on the event loop. If it raises, Hermes goes on with the message."""
        if not seams.knows_senders(gateway):
            return None
        _sender.set(sender := Sender(gateway, event, self._command))
        if self._takes_paste(sender, event):
            return {"action": "skip", "reason": "the callback of an MCP login"}
        self._listen_during_turns(gateway, sender.adapter)
        return None

    def _listen_during_turns(self, gateway: Any, adapter: Any) -> None:
        """A message that comes during a turn skips the hook, and goes to this handler."""
        theirs = getattr(adapter, "_busy_session_handler", None)
        if theirs is None or getattr(theirs, "is_ours", False):
            return

        async def ours(event: Any, *more: Any) -> bool:
            try:
                sender = Sender(gateway, event, self._command)
                if self._takes_paste(sender, event) or self._takes_command(sender, event):
                    return True
            except Exception:
                log.exception("The plugin failed")
            return bool(await theirs(event, *more))

        vars(ours)["is_ours"] = True
        adapter.set_busy_session_handler(ours)

    def _takes_command(self, sender: Sender, event: Any) -> bool:
        """Hermes would interrupt the turn for it, and then drop it."""
        name = (event.get_command() or "").replace("_", "-")
        if name not in _ASKS or sender.standing(name) is not Standing.PERMITTED:
            return False
        spawn(lambda: sender.tell(self._run(name, event.get_command_args(), sender)))
        return True

    def _run(self, name: str, arguments: str, sender: Sender | None) -> str:
        if sender and sender.standing(name) is not Standing.PERMITTED:
            return _REFUSAL.format(name)
        try:
            answer = self._command.ask(_ASKS[name], arguments)
            return self._watcher.reply(answer, sender.tell if sender else None)
        except Exception:  # Hermes would hand the command to the model.
            log.exception("/%s failed", name)
            return _FAILURE

    def _takes_paste(self, sender: Sender, event: Any) -> bool:
        states = _states_in(event.text or "")
        if not states or hasattr(event, "is_given_back"):
            return False
        standing = sender.standing("mcp-login")
        if standing is Standing.STRANGER or not self._awaits(states):
            return False
        # Anyone else's is kept from the model too, which could redeem it with the command.
        if standing is Standing.PERMITTED:
            spawn(partial(self._redeem, sender, event.text, states))
        elif standing is Standing.MEMBER:
            spawn(partial(sender.tell, _REFUSAL.format("mcp-login")))
        return True

    def _awaits(self, states: set[str]) -> bool:
        """From the few small files themselves, since the answer is needed now."""
        for file in self._command.home.glob("mcp-tokens/mcp-oauth/*.pending.json"):
            with suppress(OSError):
                waiting = file.read_bytes()
                if any(state.encode() in waiting for state in states):
                    return True
        return bool(states & self._taken)

    def _redeem(self, sender: Sender, paste: str, states: set[str]) -> None:
        self._taken |= states
        try:
            answer = self._command.ask("paste", paste)
        except Unanswered:
            sender.give_back()  # The skill's route may still work.
        else:
            sender.tell(self._watcher.reply(answer, sender.tell))


def _states_in(text: str) -> set[str]:
    """Those of what may be a callback, whatever a chat has wrapped or escaped in it."""
    squeezed = re.sub(r"[^0-9A-Za-z=%]", "", text[:_LONGEST_PASTE])
    if not re.search(r"(?:code|error)(?:=|%3[Dd])", squeezed):
        return set()
    return set(re.findall(r"state(?:=|%3[Dd])([0-9a-f]{32})", squeezed))
