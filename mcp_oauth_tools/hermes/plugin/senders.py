"""Who sent a message, and what they may do. The hook runs before Hermes itself has asked that."""

import asyncio
import copy
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any

from . import seams
from .command import InstalledCommand

LOGIN = "mcp-login"
# Hermes admits these by a key or a topic, with no person behind the message.
_MACHINES = ("webhook", "msgraph_webhook", "homeassistant", "api_server", "ntfy")
_PRIVATE = ("dm", "direct", "private")
_SEND_PATIENCE = 300  # Or an adapter that hangs would keep a thread for each reply.


class Standing(Enum):
    STRANGER = auto()  # Hermes will turn them away.
    MACHINE = auto()  # Hermes admits it, but it is a bot, a webhook or nameless.
    MEMBER = auto()  # A person who may chat, and may not run the command.
    PERMITTED = auto()


class Sender:
    def __init__(self, gateway: Any, event: Any, command: InstalledCommand) -> None:
        self._gateway = gateway
        self._source = event.source
        self._home = command.home
        self._loop = asyncio.get_running_loop()
        self._onlooker: Sender | None = None

    def note_joined_by(self, other: "Sender") -> None:
        """Note a message that came during this turn: Hermes answers it within the turn."""
        is_same_chat = all(
            getattr(self._source, part) == getattr(other._source, part)
            for part in ("platform", "chat_id", "thread_id")
        )
        if is_same_chat and other.standing(LOGIN) in (Standing.MEMBER, Standing.MACHINE):
            self._onlooker = other

    @property
    def options_for_turn(self) -> list[str]:
        return (self._onlooker or self).options

    def standing(self, slash_command: str) -> Standing:
        source = self._source
        if not seams.is_admitted(self._gateway, source):
            return Standing.STRANGER
        is_person = source.user_id and getattr(source, "is_bot", None) is False
        if not is_person or source.platform.value in _MACHINES:
            return Standing.MACHINE
        is_permitted = self.is_of_this_profile and self._may_run(slash_command)
        return Standing.PERMITTED if is_permitted else Standing.MEMBER

    @property
    def is_of_this_profile(self) -> bool:
        """Whether the message is for the profile that this plugin is in.

        One gateway can serve several profiles, each with people of its own.
        """
        own = self._home.name if self._home.parent.name == "profiles" else "default"
        return getattr(self._source, "profile", None) in (None, own)

    @property
    def options(self) -> list[str]:
        """The options that tell the command who will read its reply."""
        options = [] if self._is_in_private else ["--group"]
        if self.standing(LOGIN) is not Standing.PERMITTED:
            admins = sorted(self._admin_list.admin_user_ids) if self.is_of_this_profile else []
            options += ["--onlooker", *(f"--admin={each}" for each in admins)]
        return options

    @property
    def intake(self) -> Any:
        return seams.intake_adapter(self._gateway, self._source)

    def tell(self, text: str) -> None:
        """Send a message to the sender's chat. Call it from any thread but the loop's."""
        gateway, source = self._gateway, self._source
        if adapter := seams.delivery_adapter(gateway, source):
            sending = adapter.send(
                source.chat_id, text, metadata=seams.thread_metadata(gateway, source)
            )
            asyncio.run_coroutine_threadsafe(sending, self._loop).result(_SEND_PATIENCE)

    def _may_run(self, slash_command: str) -> bool:
        here = seams.command_policy(self._gateway, self._source)
        # To Hermes, the other kind's list says nothing here. /mcp-status is left to its rule.
        policy = self._admin_list if slash_command == LOGIN else here
        is_given = slash_command in here.user_allowed_commands
        return is_given or bool(policy.can_run(self._source.user_id, slash_command))

    @property
    def _admin_list(self) -> Any:
        """The admin list of this kind of chat or, where it has none, that of the other kind."""
        if (policy := seams.command_policy(self._gateway, self._source)).enabled:
            return policy
        elsewhere = copy.copy(self._source)
        elsewhere.chat_type = "group" if self._is_in_private else "dm"
        return seams.command_policy(self._gateway, elsewhere)

    @property
    def _is_in_private(self) -> bool:
        return str(self._source.chat_type).lower() in _PRIVATE


# Hermes tells neither a command nor a tool call who sent the message, but both get its context.
current: ContextVar[Sender | None] = ContextVar("sender", default=None)


def options_for_current() -> list[str]:
    """Give the options that tell the command who reads the current turn.

    In a gateway, no sender means a cron job's turn, or one that we cannot tell.
    """
    if sender := current.get():
        return sender.options_for_turn
    return ["--group", "--onlooker"] if seams.serves_chats() else []
