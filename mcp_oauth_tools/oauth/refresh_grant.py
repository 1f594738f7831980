"""The refresh request (RFC 6749 §6), and the two ways in which providers want it changed."""

import re
from dataclasses import dataclass

from .grants import REFRESH_TOKEN
from .refusal import Refusal

_SCOPE_WANTED = re.compile(r"\bAADSTS90009\b")  # Entra, under whichever host name.
_RESOURCE_PARAMETER = re.compile(r"\bresource\b(?! (?:owner|server))", re.IGNORECASE)


@dataclass
class RefreshGrant:
    refresh_token: str
    resource: str
    scope: str | None
    # Only if the grant was made for this very resource does a refresh without it mean the same.
    may_omit_resource: bool
    omits_resource: bool = False
    repeats_scope: bool = False

    def form(self) -> dict[str, str | None]:
        return {
            "grant_type": REFRESH_TOKEN,
            "refresh_token": self.refresh_token,
            "resource": None if self.omits_resource else self.resource,
            "scope": self.scope if self.repeats_scope or self.omits_resource else None,
        }

    def amend(self, refusal: Refusal) -> bool:
        """Whether the request has changed, so that it is worth making once more."""
        before = self.form()
        if _SCOPE_WANTED.search(refusal.description):
            self.repeats_scope = True
        elif self.may_omit_resource and _is_about_resource(refusal):
            self.omits_resource = True
        return self.form() != before


def _is_about_resource(refusal: Refusal) -> bool:
    """Entra and Dropbox take the parameter at login, and refuse it here."""
    if refusal.error == "invalid_target" or "AADSTS9010010" in refusal.description:
        return True
    return refusal.error == "invalid_request" and bool(
        _RESOURCE_PARAMETER.search(refusal.description)
    )
