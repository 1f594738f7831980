"""The token request of each grant, and the two ways in which providers want a refresh changed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .client_auth import Form
from .refusal import Refusal

AUTHORIZATION_CODE = "authorization_code"
REFRESH_TOKEN = "refresh_token"
CLIENT_CREDENTIALS = "client_credentials"
DEVICE_CODE = "urn:ietf:params:oauth:grant-type:device_code"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_SCOPE_WANTED = re.compile(r"\bAADSTS90009\b")  # Entra, under whichever host name.
_RESOURCE_PARAMETER = re.compile(r"\bresource\b(?! (?:owner|server))", re.IGNORECASE)


def authorization_code(code: str, verifier: str | None, redirect_uri: str, resource: str) -> Form:
    """Build the form of RFC 6749 §4.1.3, with PKCE (RFC 7636 §4.5)."""
    return {
        "grant_type": AUTHORIZATION_CODE,
        "code": code,
        "redirect_uri": redirect_uri,
        "code_verifier": verifier,
        "resource": resource,
    }


def device_code(code: str | None, resource: str) -> Form:
    """Build the form of RFC 8628 §3.4."""
    return {"grant_type": DEVICE_CODE, "device_code": code, "resource": resource}


def wanted(resource: str, scope: str | None, params: Mapping[str, str] | None) -> Form:
    """Give what a request asks for (RFC 8707 §2), with any parameters of the user's."""
    return {**(params or {}), "scope": scope, "resource": resource}


def client_credentials(asked: Form) -> Form:
    """Build the form of RFC 6749 §4.4.2."""
    return {**asked, "grant_type": CLIENT_CREDENTIALS}


def jwt_bearer(assertion: str | None, asked: Form) -> Form:
    """Build the form of RFC 7523 §2.1."""
    return {**asked, "grant_type": JWT_BEARER, "assertion": assertion}


def identity_assertion(id_token: str, audience: str, asked: Form) -> Form:
    """Build the form that trades an ID token for an ID-JAG at its provider (RFC 8693 §2.1)."""
    return {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
        "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
        "subject_token": id_token,
        **asked,
        "audience": audience,
    }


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
        """Adapt the request to a refusal, and say whether it changed, and so is worth a retry."""
        before = self.form()
        if _SCOPE_WANTED.search(refusal.description):
            self.repeats_scope = True
        elif self.may_omit_resource and _is_about_resource(refusal):
            self.omits_resource = True
        return self.form() != before


def _is_about_resource(refusal: Refusal) -> bool:
    # Entra and Dropbox take the parameter at login, and refuse it here.
    if refusal.error == "invalid_target" or "AADSTS9010010" in refusal.description:
        return True
    return refusal.error == "invalid_request" and bool(
        _RESOURCE_PARAMETER.search(refusal.description)
    )
