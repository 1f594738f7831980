"""The link that a client passes on when a person is needed."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ..agents.known import PROFILED
from ..codes import Reason
from ..errors import McpOAuthError
from ..servers.neighbours import lender_of_folder
from .credential import Credential
from .turns import Turns

if TYPE_CHECKING:
    from ..login.start import Started


class Links:
    def __init__(self, credential: Credential, is_for_chat: bool = False) -> None:
        """`is_for_chat` is whether the holder's own chat may be where they end up."""
        self._credential = credential
        self._is_for_chat = is_for_chat
        self._making = Turns()

    @property
    def is_lent(self) -> bool:
        """Whether the client is another profile, whose people have no say in this login."""
        server = self._credential.server
        if self._is_for_chat:
            return lender_of_folder(server.agent) is not None
        serving = server.agent.serving or ""
        return serving.startswith(f"{PROFILED}:") and serving != server.agent.id

    def refusal(self, error: McpOAuthError) -> McpOAuthError:
        remedy = (
            "Do not retry. This profile only borrows the login. Ask whoever keeps it to log in."
        )
        return replace(error, remedy=remedy, command=None, needs_person=True)

    def for_person(self, error: McpOAuthError) -> "Started | McpOAuthError":
        """A link that mends `error`. Where there is none, the error says what to do instead."""
        if self.is_lent:
            return self.refusal(error)
        from ..login.start import in_public, link_for_person

        try:
            with self._making.take():
                link = link_for_person(self._credential.server, error.missing_scope)
        except McpOAuthError as failure:
            advice = failure if failure.code in (Reason.CLIENT_REFUSED, Reason.NO_TOKEN) else error
            remedy = f"No link could be made: {failure.message} {advice.remedy}"
            link, error = None, replace(error, remedy=remedy, command=advice.command)
        if link and self._is_for_chat and (instead := in_public(self._credential.server, link)):
            link, error = None, replace(error, remedy=instead, command=None)
        return link or replace(error, remedy=f"Do not retry. {error.remedy}", needs_person=True)


def what_to_do(link: "Started") -> str:
    """After approving."""
    if link.user_code:
        return f"enter the code {link.user_code}"
    return "paste back the address it leads to"
