"""Who will read a reply, as the plugin has found out."""

from typing import NamedTuple

from ..home.server import Server
from ..machine.homes import lender_of_folder
from ..redact import Redactor
from ..wording.for_chat import ONLY_BORROWED

_MOST_NAMED = 5


class Readers(NamedTuple):
    is_group: bool = False
    is_onlooker: bool = False  # Whoever asked may not log in.
    admins: tuple[str, ...] = ()

    @property
    def who_can(self) -> str:
        named = ", ".join(map(Redactor().label, self.admins[:_MOST_NAMED]))
        return (
            f"Only a person who may run /mcp-login can log in here{f': {named}' if named else ''}."
        )

    def bar_from(self, server: Server) -> str | None:
        """Say why they get no link for this server, and who can have one."""
        if lender_of_folder(server.home) or server.kept_elsewhere("login"):
            return ONLY_BORROWED
        return self.who_can if self.is_onlooker else None
