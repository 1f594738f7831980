"""What the probe and the proxy need of an MCP client, whichever dialect it speaks."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..transport.reply import Reply
from .call import Call
from .messages import Message
from .outcome import Dialect

Emit = Callable[[Message], None]  # Takes a notification or a request of the server's.


class Answer(NamedTuple):
    message: Message  # With a result, or with the server's own error.
    reply: Reply  # The HTTP reply to the request.


class McpClient(Protocol):
    @property
    def has_session(self) -> bool:
        """Whether the server keeps something for this client, and so may forget it."""

    def request(self, message: Message, call: Call) -> Answer: ...

    def send(self, message: Message) -> None:
        """Send a notification, or the answer to a request of the server's."""

    def listen(self) -> bool:
        """Emit what the server says outside any request. True if a lost session ends that."""

    def close(self, patience: float) -> None:
        """End the session. With no patience, the server is not told."""


def dialects(prefer_sse: bool) -> tuple[Dialect, ...]:
    """List them in order. `initialize` precedes `server/discover`, which Hermes 0.19.0 lacks."""
    return ("sse", "streamable", "stateless") if prefer_sse else ("streamable", "stateless", "sse")
