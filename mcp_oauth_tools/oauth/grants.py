"""The token request of each grant but the refresh, which has refresh_grant.py to itself."""

from collections.abc import Mapping

from .client_auth import Form

AUTHORIZATION_CODE = "authorization_code"
REFRESH_TOKEN = "refresh_token"
CLIENT_CREDENTIALS = "client_credentials"
DEVICE_CODE = "urn:ietf:params:oauth:grant-type:device_code"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"


def authorization_code(code: str, verifier: str | None, redirect_uri: str, resource: str) -> Form:
    """RFC 6749 §4.1.3, with PKCE (RFC 7636 §4.5)."""
    return {
        "grant_type": AUTHORIZATION_CODE,
        "code": code,
        "redirect_uri": redirect_uri,
        "code_verifier": verifier,
        "resource": resource,
    }


def device_code(code: str | None, resource: str) -> Form:
    """RFC 8628 §3.4."""
    return {"grant_type": DEVICE_CODE, "device_code": code, "resource": resource}


def wanted(resource: str, scope: str | None, params: Mapping[str, str] | None) -> Form:
    """What a request asks for (RFC 8707 §2), with any parameters of the user's."""
    return {**(params or {}), "scope": scope, "resource": resource}


def client_credentials(asked: Form) -> Form:
    """RFC 6749 §4.4.2."""
    return {**asked, "grant_type": CLIENT_CREDENTIALS}


def jwt_bearer(assertion: str | None, asked: Form) -> Form:
    """RFC 7523 §2.1."""
    return {**asked, "grant_type": JWT_BEARER, "assertion": assertion}


def identity_assertion(id_token: str, audience: str, asked: Form) -> Form:
    """Trades an ID token for an ID-JAG at the enterprise's identity provider (RFC 8693 §2.1)."""
    return {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
        "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
        "subject_token": id_token,
        **asked,
        "audience": audience,
    }
