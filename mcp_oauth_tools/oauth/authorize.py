"""The authorization request: its scope, its PKCE pair, and a URL that survives chat."""

import re
import secrets
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlsplit

from .. import quirks, scopes
from ..codes import Failure
from ..errors import McpOAuthError
from ..models import Metadata, sha256_url
from ..redact import Secret
from .access import Dpop
from .grants import AUTHORIZATION_CODE, CLIENT_CREDENTIALS, DEVICE_CODE

STATE_TAG = "0a07"
RESERVED_PARAMS = frozenset(
    {
        "response_type",
        "client_id",
        "client_secret",
        "redirect_uri",
        "state",
        "scope",
        "resource",
        "code_challenge",
        "code_challenge_method",
        "grant_type",
        "dpop_jkt",
        "request_uri",
    }
)

# Hermes masks what looks like a JWT or a vendor's key ("sk-...", "ghp_..."), even inside a URL.
_KEY_LIKE_VALUE = re.compile(
    r"e(?=yJ)|(?<![\w%-])(?=AIza|AKIA|gAAAA|[A-Za-z][A-Za-z\d]{1,7}[-_.][\w=-]{10})."
)
# What a chat would read as emphasis in a bare link. Within a word, an underscore is none.
_EMPHASIS = re.compile(r"[*~]|(?<![^\W_])_|_(?![^\W_])")
# Not every router decodes a path, so there only the commonest shapes are touched.
_KEY_LIKE_PATH = re.compile(r"e(?=yJ[\w-]{10})|(?<![\w%-])s(?=k[-_][\w-]{10})")


def with_offline_access(scope: str | None, metadata: Metadata) -> str | None:
    """Add offline_access if offered, but never alone: that would replace the default scopes."""
    if scope and scopes.OFFLINE in (metadata.scopes_supported or ()):
        return scopes.union(scope, scopes.OFFLINE)
    return scope


def provider_params(metadata: Metadata, scope: str | None) -> dict[str, str]:
    quirk = quirks.of(metadata.issuer)
    # OpenID Connect Core §11: offline_access counts only with prompt=consent.
    consent = quirk.prompt_for_consent and scopes.OFFLINE in scopes.split(scope)
    return {**({"prompt": "consent"} if consent else {}), **quirk.params}


def require_code_flow(metadata: Metadata, assume_pkce: bool) -> None:
    if metadata.authorization_endpoint is None:
        raise _no_link(metadata, "has no authorization endpoint")
    if metadata.require_signed_request_object:
        raise _no_link(metadata, "takes only signed requests (RFC 9101), which we do not make")
    if (
        metadata.require_pushed_authorization_requests
        and not metadata.pushed_authorization_request_endpoint
    ):
        raise _no_link(metadata, "takes only pushed requests, and names no endpoint for them")
    methods = metadata.code_challenge_methods_supported
    if methods and "S256" not in methods:
        raise McpOAuthError(
            Failure.PKCE_UNSUPPORTED,
            "The provider offers PKCE, but not with S256, the only method that protects a code.",
            f"The provider has to add S256. {_way_without_link(metadata)}",
        )
    if not (methods or assume_pkce or quirks.of(metadata.issuer).enforces_pkce):
        raise McpOAuthError(
            Failure.PKCE_UNADVERTISED,
            "The provider does not say that it supports PKCE.",
            "If its documentation says that it does, repeat the login with --assume-pkce added. If "
            "it ignores PKCE, whoever sees the pasted address can take the login: ask the person "
            "first.",
            needs_person=True,
        )


def require_code_grant(metadata: Metadata) -> None:
    """Raise if the listed grants lack it but name another way in: some lists omit the obvious."""
    listed = set(metadata.grant_types_supported or ())
    if AUTHORIZATION_CODE not in listed and listed & {CLIENT_CREDENTIALS, DEVICE_CODE}:
        raise _no_link(metadata, "does not list the grant that a person approves")


def new_state() -> str:
    """Make a state with our tag at its start."""
    # By its start, the plugin knows a paste for any home's link, and keeps it from the model.
    return STATE_TAG + secrets.token_hex(14)


def new_verifier() -> Secret:
    """Make one whose challenge (RFC 7636 §4.2) has nothing for chat to format or Hermes to mask."""
    while True:
        verifier = secrets.token_urlsafe(48)
        challenge = sha256_url(verifier)
        if challenge.isalnum() and not _KEY_LIKE_VALUE.search(challenge):
            return Secret(verifier)


def request_params(
    client_id: str,
    redirect_uri: str,
    asked: Mapping[str, str | None],
    *,
    verifier: str,
    state: str,
    dpop_key: str | None,
) -> dict[str, str | None]:
    """Build RFC 6749 §4.1.1's request, with PKCE, and bound to any DPoP key (RFC 9449 §10)."""
    return {
        "response_type": "code",
        "client_id": client_id,
        "redirect_uri": redirect_uri,
        **asked,
        "dpop_jkt": Dpop(dpop_key).key.thumbprint if dpop_key else None,
        "code_challenge": sha256_url(verifier),
        "code_challenge_method": "S256",
        # Last, so that the URL ends in a character that no chat app takes for punctuation.
        "state": state,
    }


def build_url(endpoint: str, params: Mapping[str, str | None]) -> str:
    parts = urlsplit(endpoint)
    # RFC 6749 §3.1: the endpoint's own query stays.
    own = [
        pair for pair in parse_qsl(parts.query, keep_blank_values=True) if not params.get(pair[0])
    ]
    pairs = [*own, *((name, value) for name, value in params.items() if value)]
    # A space is %20, because a click in Slack or Telegram turns "+" into %2B.
    query = "&".join(
        f"{quote(name, '')}={_KEY_LIKE_VALUE.sub(_escape, quote(value, ''))}"
        for name, value in pairs
    )
    path = _KEY_LIKE_PATH.sub(_escape, parts.path)
    path, query = (_EMPHASIS.sub(_escape, each) for each in (path, query))
    return parts._replace(path=path, query=query).geturl()


def _way_without_link(metadata: Metadata) -> str:
    if metadata.device_authorization_endpoint:
        return "Repeat the login with --device added."
    if CLIENT_CREDENTIALS in (metadata.grant_types_supported or ()):
        return (
            "Make a client at the provider, and run `mcp-oauth login NAME URL --grant "
            "client-credentials --client-id CLIENT_ID --client-secret-stdin`."
        )
    return "Use an API key: `mcp-oauth use-key NAME URL`."


def _no_link(metadata: Metadata, fault: str) -> McpOAuthError:
    message = f"The provider {fault}, so there is no link to open."
    return McpOAuthError(Failure.FLOW_UNSUPPORTED, message, _way_without_link(metadata))


def _escape(letter: re.Match[str]) -> str:
    return f"%{ord(letter[0]):02X}"
