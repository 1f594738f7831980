"""Who sent a message. The hook runs before Hermes itself has asked that."""

import asyncio
from enum import Enum, auto
from typing import Any

from .command import Command

# Hermes admits these by a key or a topic, with no person behind the message.
_MACHINES = ("webhook", "msgraph_webhook", "homeassistant", "api_server", "ntfy")


class Standing(Enum):
    STRANGER = auto()  # Hermes will turn them away.
    MACHINE = auto()  # Hermes admits it, but it is a bot, a webhook or nameless.
    MEMBER = auto()  # A person who may chat, and may not run the command.
    PERMITTED = auto()


class Sender:
    def __init__(self, gateway: Any, event: Any, command: Command) -> None:
        self._gateway = gateway
        self._event = event
        self._source = event.source
        self._home = command.home
        self._loop = asyncio.get_running_loop()

    def standing(self, slash_command: str) -> Standing:
        gateway, source, home = self._gateway, self._source, self._home
        if gateway._is_user_authorized(source) is not True:
            return Standing.STRANGER
        is_person = source.user_id and getattr(source, "is_bot", None) is False
        if not is_person or source.platform.value in _MACHINES:
            return Standing.MACHINE
        # One gateway can serve several profiles, each with people of its own.
        own_profile = home.name if home.parent.name == "profiles" else "default"
        is_ours = getattr(source, "profile", None) in (None, own_profile)
        is_permitted = is_ours and gateway._check_slash_access(source, slash_command) is None
        return Standing.PERMITTED if is_permitted else Standing.MEMBER

    @property
    def adapter(self) -> Any:
        return self._gateway._adapter_for_source(self._source)

    def tell(self, text: str) -> None:
        """From any thread but the loop's."""
        in_thread = getattr(self._gateway, "_thread_metadata_for_source", lambda _: None)
        sending = self.adapter.send(self._source.chat_id, text, metadata=in_thread(self._source))
        asyncio.run_coroutine_threadsafe(sending, self._loop).result()

    def give_back(self) -> None:
        """Has Hermes handle the message as if we had never taken it."""
        self._event.is_given_back = True
        asyncio.run_coroutine_threadsafe(self.adapter.handle_message(self._event), self._loop)
