"""What the relay needs of the server's side, whichever dialect that speaks."""

from typing import Protocol

from ...mcp.line import Call
from ...mcp.messages import Message


class Upstream(Protocol):
    def request(self, message: Message, call: Call) -> Message:
        """Returns the answer."""

    def send(self, message: Message) -> None:
        """A notification, or the client's answer to a request of the server's."""

    def close(self) -> None: ...
