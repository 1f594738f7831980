"""The link that a client passes on when a person is needed."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ..codes import Reason
from ..errors import McpOAuthError
from .credential import Credential
from .turns import Turns

if TYPE_CHECKING:
    from ..login.start import Started


class Links:
    def __init__(self, credential: Credential) -> None:
        self._credential = credential
        self._making = Turns()

    def for_person(self, error: McpOAuthError) -> "Started | McpOAuthError":
        """A link that mends `error`. Where there is none, the error says what to do instead."""
        from ..login.start import link_for_person

        try:
            with self._making.take():
                link = link_for_person(self._credential.server, error.missing_scope)
        except McpOAuthError as failure:
            advice = failure if failure.code in (Reason.CLIENT_REFUSED, Reason.NO_TOKEN) else error
            remedy = f"No link could be made: {failure.message} {advice.remedy}"
            link, error = None, replace(error, remedy=remedy, command=advice.command)
        return link or replace(error, remedy=f"Do not retry. {error.remedy}", needs_person=True)


def what_to_do(link: "Started") -> str:
    """After approving."""
    if link.user_code:
        return f"enter the code {link.user_code}"
    return "paste back the address it leads to"
