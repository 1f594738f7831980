"""What the relay needs of the server's side, whichever dialect that speaks."""

from collections.abc import Callable
from typing import Protocol

from ...mcp.messages import Message
from .line import Call

Emit = Callable[[Message], None]  # Hands the client a notification or a request of the server's.


class Upstream(Protocol):
    def request(self, message: Message, call: Call) -> Message:
        """Returns the answer."""

    def send(self, message: Message) -> None:
        """A notification, or the client's answer to a request of the server's."""

    def close(self) -> None: ...
