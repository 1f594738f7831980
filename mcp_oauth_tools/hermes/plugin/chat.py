"""The slash commands, and the pastes that never reach the model."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

from . import seams, senders
from .command import UNANSWERED_REPLY, Answer, InstalledCommand, Unanswered, log, spawn
from .senders import LOGIN, Sender, Standing
from .watcher import Watcher

STATE_TAG = "0a07"  # Each state of ours begins so, whichever home made its link.
_LONGEST_PASTE = 2**17  # The command refuses sooner, and says why.
_WITHOUT_STATE = re.compile(r"\W?(?:http://)?[\w.]+:8765/callback\?code=[^\s&]*&?\w{0,4}\W?")
_ASKS = {LOGIN: "login", "mcp-status": "status"}
_NOT_A_PERSON = "Only a person can do that, so nothing was done."
_UNKNOWN_SENDER = (
    "With this Hermes, mcp-oauth cannot tell who sent that, so nothing was done. Log in on the "
    "gateway's machine, where `mcp-oauth env` says more."
)
_OTHER_PROFILE = "That is for another profile's own chat, so nothing was done."
_SKIP = {"action": "skip", "reason": "the callback of an MCP login"}


class Chat:
    def __init__(self, command: InstalledCommand, watcher: Watcher) -> None:
        self._command = command
        self._watcher = watcher
        self._in_a_turn: WeakSet[Sender] = WeakSet()  # A sender lives as long as their turn does.
        self._answers_after_admission = seams.has_hook(seams.ADMISSION_HOOK)

    async def login(self, arguments: str) -> str:
        return await asyncio.to_thread(self._run, LOGIN, arguments, senders.current.get())

    async def status(self, arguments: str) -> str:
        return await asyncio.to_thread(self._run, "mcp-status", arguments, senders.current.get())

    def on_message(self, event: Any, gateway: Any, **_: object) -> Answer | None:
        """Note who sent a message, and keep it from the model if it is a paste.

        It runs on the event loop. If it raises, Hermes goes on with the message.
        """
        senders.current.set(None)
        is_paste = _is_paste(event.text or "")
        try:
            if seams.knows_senders(gateway):
                sender = Sender(gateway, event, self._command)
                senders.current.set(sender)
                self._in_a_turn.add(sender)
                self._listen_during_turns(gateway, sender.intake)
                return _SKIP if is_paste and self._takes_paste(sender, event.text) else None
        except Exception:
            senders.current.set(None)
            log.exception("The plugin failed")
        return _SKIP if is_paste and not self._answers_after_admission else None

    def on_admission(self, text: str, **_: object) -> Answer | None:
        """Keep from the model a paste that `on_message` could not take, or was overruled on.

        This is a later Hermes' public hook. It misses what comes during a turn, and has no admin
        list, so it redeems nothing.
        """
        if not _is_paste(text):
            return None
        return {"action": "handled", "reply": "" if senders.current.get() else _UNKNOWN_SENDER}

    def _listen_during_turns(self, gateway: Any, adapter: Any) -> None:
        """Wrap the adapter's handler of messages that come during a turn, which skip the hook."""
        handler = getattr(adapter, "_busy_session_handler", None)
        if handler is None:
            return
        chats = getattr(handler, "mcp_oauth_chats", [])  # One for each profile that shares the bot.
        if self not in chats:
            # Ours is replaced and not wrapped, or each reload of the plugin would add a layer.
            theirs = handler.theirs if chats else handler
            chats = [*(chat for chat in chats if chat.is_loaded), self]
            adapter.set_busy_session_handler(_BusyHandler(gateway, chats, theirs))

    @property
    def is_loaded(self) -> bool:
        return not self._command.unloaded.is_set()

    def takes_during_turn(self, gateway: Any, event: Any, is_last_resort: bool) -> bool:
        """Take a paste or a command that is this profile's, or that no other profile has taken."""
        is_paste = _is_paste(event.text or "")
        try:
            sender = Sender(gateway, event, self._command)
            if not (sender.is_of_this_profile or is_last_resort):
                return False
            if is_paste and self._takes_paste(sender, event.text):
                return True
            if self._takes_command(sender, event):
                return True
            for earlier in self._in_a_turn:
                earlier.note_joined_by(sender)
        except Exception:
            log.exception("The plugin failed")
            return is_paste
        return False

    def _takes_command(self, sender: Sender, event: Any) -> bool:
        """Run a command of ours during a turn, where Hermes would interrupt and then drop it."""
        name = (event.get_command() or "").replace("_", "-")
        if name not in _ASKS or sender.standing(name) is not Standing.PERMITTED:
            return False
        spawn(lambda: sender.tell(self._run(name, event.get_command_args(), sender)))
        return True

    def _run(self, name: str, arguments: str, sender: Sender | None) -> str:
        try:
            if sender is None and seams.serves_chats():
                return _UNKNOWN_SENDER
            if sender and sender.standing(name) in (Standing.STRANGER, Standing.MACHINE):
                return _NOT_A_PERSON
            return self._ask(_ASKS[name], arguments, sender)
        except Exception:  # Hermes would hand the command to the model.
            log.exception("/%s failed", name)
            return UNANSWERED_REPLY

    def _takes_paste(self, sender: Sender, paste: str) -> bool:
        """Have a person's paste answered, and return whether to keep it from the model.

        That is so for all whom Hermes admits, since the model could redeem it with the command.
        """
        standing = sender.standing(LOGIN)
        if standing in (Standing.PERMITTED, Standing.MEMBER):
            spawn(partial(self._redeem, sender, paste))
        return standing is not Standing.STRANGER

    def _redeem(self, sender: Sender, paste: str) -> None:
        reply = UNANSWERED_REPLY
        with suppress(Unanswered):
            reply = self._ask("paste", paste, sender)
        sender.tell(reply)

    def _ask(self, ask: str, text: str, sender: Sender | None) -> str:
        if sender and not sender.is_of_this_profile:
            return _OTHER_PROFILE
        answer = self._command.ask(ask, text, options=sender.options if sender else ())
        return self._watcher.reply(answer, sender.tell if sender else None)


class _BusyHandler:
    """Offers a message that comes during a turn to each profile's plugin, and then to Hermes."""

    def __init__(self, gateway: Any, chats: list[Chat], theirs: Any) -> None:
        self._gateway = gateway
        self.mcp_oauth_chats = chats  # By this name, another profile's plugin knows the handler.
        self.theirs = theirs

    async def __call__(self, event: Any, *more: Any) -> bool:
        loaded = [chat for chat in self.mcp_oauth_chats if chat.is_loaded]
        for chat in reversed(loaded):
            if chat.takes_during_turn(self._gateway, event, is_last_resort=chat is loaded[0]):
                return True
        return bool(await self.theirs(event, *more))


def _is_paste(text: str) -> bool:
    """Tell by the text alone whether a message holds the callback of one of our links."""
    return bool(_states_in(text) or _WITHOUT_STATE.fullmatch(text[:_LONGEST_PASTE].strip()))


def _states_in(text: str) -> set[str]:
    """Find our states in what may be a callback, whatever a chat has wrapped or escaped in it."""
    squeezed = re.sub(r"[^0-9A-Za-z=%]", "", text[:_LONGEST_PASTE])
    if not re.search(r"(?:code|error)(?:=|%3[Dd])", squeezed):
        return set()
    return set(re.findall(rf"state(?:=|%3[Dd])({STATE_TAG}[0-9a-f]{{0,28}})", squeezed))
