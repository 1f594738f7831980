"""The link that a client passes on when a person is needed."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from .. import phrases
from ..codes import Reason
from ..credential.credential import Credential
from ..errors import McpOAuthError
from ..machine.agents import PROFILED
from ..machine.neighbours import lender_of_folder
from ..machine.uses import uses_of
from ..turns import SharedAttempt

if TYPE_CHECKING:
    from .start import Started


Asker = Literal["program", "proxy", "plugin"]


class Links:
    def __init__(
        self, credential: Credential, asker: Asker = "program", agent: str | None = None
    ) -> None:
        self._agent = agent
        server = credential.server
        self._credential = credential
        self._is_through_proxy = asker == "proxy"
        # The holder's own entry does not name its agent, so any such client may be the holder.
        may_be_holder = not agent and bool(server.entry and server.entry.proxied)
        self._is_for_chat = asker == "plugin" or (asker == "proxy" and may_be_holder)
        self._making = SharedAttempt()

    @property
    def is_lent(self) -> bool:
        return self.why_none is not None

    @property
    def why_none(self) -> str | None:
        """Set where the client may be another profile, whose people have no say in this login."""
        server = self._credential.server
        home = server.home
        if self._agent:
            is_borrower = _is_profile(self._agent) and self._agent != home.agent_id
            return phrases.ONLY_BORROWED if is_borrower else None
        if self._is_for_chat and lender_of_folder(home):
            return phrases.ONLY_BORROWED
        # A clone has the holder's own entry, and nothing else tells the two apart.
        for use in uses_of(server) if self._is_through_proxy else ():
            if _is_profile(use.id) and use.id != home.agent_id and "--for" not in use.command:
                command = server.command("connect", "--to", use.id)
                return (
                    f"{use.title} only borrows the login, and may be this client. Run `{command}`."
                )
        return None

    def refusal(self, error: McpOAuthError) -> McpOAuthError:
        return replace(
            error, remedy=f"Do not retry. {self.why_none}", command=None, needs_person=True
        )

    def for_person(self, error: McpOAuthError) -> "Started | McpOAuthError":
        """A link that mends `error`. Where there is none, the error says what to do instead."""
        if self.is_lent:
            return self.refusal(error)
        from .start import in_public, link_for_person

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


def _is_profile(home: str) -> bool:
    return home.startswith(f"{PROFILED}:")


def what_to_do(link: "Started") -> str:
    """After approving."""
    if link.user_code:
        return f"enter the code {link.user_code}"
    return "paste back the address it leads to"
