"""The OAuth documents that travel between a provider and the files.

Reading is generous, since providers and people send strings for numbers and lists for strings.
What `dump` writes has the standard types, which are the only ones that Hermes accepts.
"""

import base64
import hashlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from .redact import Secret

_LATEST = 1e11  # In seconds, the year 5138.


def _text(value: object) -> str | None:
    return str(value).strip() or None if type(value) in (str, int, Secret) else None


def _header_safe(value: object) -> str | None:
    text = _text(value)
    return text if text and re.fullmatch(r"[ -~]+", text) else None


def _words(value: object) -> list[str] | None:
    if isinstance(value, list):
        return [word for word in value if isinstance(word, str)]
    return value.split() if isinstance(value, str) else None


def _seconds(value: Any) -> int | None:
    try:
        seconds = int(float(value))
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < 10**10 else None


def _moment(value: Any) -> float | None:
    try:
        is_date = isinstance(value, str) and ":" in value
        moment = datetime.fromisoformat(value).timestamp() if is_date else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if not math.isfinite(moment):
        return None
    # JavaScript counts milliseconds. The cap lets a value be read twice, as the worker does.
    return min(moment / 1000, _LATEST) if moment > _LATEST else moment


def _token_type(value: object) -> str:
    return "DPoP" if str(value).lower() == "dpop" else "Bearer"  # Slack says "user" or "bot".


SecretStr = Annotated[str, AfterValidator(Secret)]
OptionalSecret = Annotated[SecretStr | None, BeforeValidator(_text)]
Text = Annotated[str | None, BeforeValidator(_text)]
Words = Annotated[list[str] | None, BeforeValidator(_words)]
Scope = Annotated[str | None, BeforeValidator(lambda value: " ".join(_words(value) or []) or None)]
Seconds = Annotated[int | None, BeforeValidator(_seconds)]
Flag = Annotated[bool, BeforeValidator(lambda value: value in (True, "true"))]


def digest(*parts: str | bytes | None) -> str:
    """Give a hash by which to recognise a secret again without keeping it."""
    encoded = (part if isinstance(part, bytes) else ascii(str(part)).encode() for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:32]


def sha256_url(content: str | bytes) -> str:
    data = content.encode() if isinstance(content, str) else content
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def parse_json(data: bytes | str, strict: bool = True) -> Any:
    """Read the JSON value, or None where there is none or it nests without end."""
    try:
        return json.loads(data, strict=strict)
    except (ValueError, RecursionError):
        return None


def claims_of(token: str | None) -> dict[str, Any]:
    """Read a JWT's claims. They are unverified: a hint, and never a basis for trust."""
    try:
        _, payload, _ = (token or "").split(".")
        claims = parse_json(base64.urlsafe_b64decode(f"{payload}=="))
    except ValueError:
        return {}
    return claims if isinstance(claims, dict) else {}


class Model(BaseModel):
    # Validation errors would print their input, tokens included.
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, defer_build=True)

    @classmethod
    def parse(cls, document: object) -> Self | None:
        try:
            return cls.model_validate(document)
        except ValidationError:
            return None

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def secrets(self) -> Iterator[Secret]:
        """Give every credential in it, at any depth."""
        for value in vars(self).values():
            for each in value if isinstance(value, tuple) else (value,):
                if isinstance(each, Secret):
                    yield each
                elif isinstance(each, Model):
                    yield from each.secrets()

    def dump(self) -> dict[str, Any]:
        return {**self.model_dump(exclude_none=True), **(self.model_extra or {})}


class Tokens(Model, extra="allow"):
    """A token reply (RFC 6749 §5.1), with the fields that Hermes and hand-made logins add."""

    access_token: Annotated[SecretStr | None, BeforeValidator(_header_safe)] = None
    token_type: Annotated[str, BeforeValidator(_token_type)] = "Bearer"
    expires_in: Seconds = None
    expires_at: Annotated[float | None, BeforeValidator(_moment)] = None
    refresh_token: OptionalSecret = None
    scope: Scope = None
    resource: Text = None
    hermes_issuer: Text = None

    @property
    def edition(self) -> str:
        """A digest that changes with every refresh, even one that extends the same token."""
        return digest(self.access_token, str(self.expires_at))

    @property
    def claims(self) -> dict[str, Any]:
        return claims_of(self.access_token)

    @property
    def audiences(self) -> list[str]:
        audience = self.claims.get("aud")
        listed = audience if isinstance(audience, list) else [audience]
        return [each for each in listed if isinstance(each, str)]

    @property
    def claimed_expiry(self) -> float | None:
        return _moment(self.claims.get("exp")) or None

    def due_at(self, ahead: float = 0) -> float | None:
        """Give the moment `ahead` seconds before it expires, but never before half its life."""
        if self.access_token is None:
            return 0
        if self.expires_at is None:
            return None
        return self.expires_at - min(ahead, (self.expires_in or math.inf) / 2)

    def is_due(self, now: float, ahead: float = 0) -> bool:
        due_at = self.due_at(ahead)
        return due_at is not None and now >= due_at


class Client(Model, extra="allow"):
    """A client (RFC 7591 §3.2.1). The id is empty for a JWT-bearer grant that needs none."""

    client_id: Annotated[str, BeforeValidator(lambda value: _text(value) or "")] = ""
    client_secret: OptionalSecret = None
    client_secret_expires_at: Seconds = None
    token_endpoint_auth_method: Text = None
    redirect_uris: Words = None
    grant_types: Words = None
    response_types: Words = None
    scope: Scope = None
    client_name: Text = None
    issuer: Text = None

    @property
    def digest(self) -> str:
        """A digest of what it presents to the provider."""
        return digest(self.client_id, self.client_secret, self.method)

    @property
    def method(self) -> str:
        """How it authenticates at the token endpoint."""
        # Supabase and Figma issue a secret, name no method or "none", and expect the secret.
        named = self.token_endpoint_auth_method
        if named == "private_key_jwt" or (named == "client_secret_basic" and self.client_secret):
            return named
        return "client_secret_post" if self.client_secret else "none"


@dataclass(frozen=True)
class ClientKey:
    """A client's key, for private_key_jwt (RFC 7523 §2.2)."""

    pem: str
    id: str | None = None
    certificate: str | None = None
    addresses_endpoint: bool = False


class Metadata(Model):
    """A provider's metadata (RFC 8414 §2): the part that we or Hermes use."""

    issuer: str
    token_endpoint: str
    authorization_endpoint: Text = None
    registration_endpoint: Text = None
    revocation_endpoint: Text = None
    userinfo_endpoint: Text = None
    device_authorization_endpoint: Text = None
    pushed_authorization_request_endpoint: Text = None
    require_pushed_authorization_requests: Flag = False
    require_signed_request_object: Flag = False
    dpop_signing_alg_values_supported: Words = None
    scopes_supported: Words = None
    grant_types_supported: Words = None
    response_types_supported: Words = None
    code_challenge_methods_supported: Words = None
    token_endpoint_auth_methods_supported: Words = None
    revocation_endpoint_auth_methods_supported: Words = None
    token_endpoint_auth_signing_alg_values_supported: Words = None
    authorization_response_iss_parameter_supported: Flag = False
    client_id_metadata_document_supported: Flag = False


class Habits(Model):
    """How a provider's token endpoint departs from RFC 6749 §5.1 and §6, as last seen."""

    status: int = 200
    is_not_json: bool = False
    lists_scope: bool = False
    has_odd_token_type: bool = False
    nests_token: bool = False
    omits_refresh_token: bool = False
    needs_scope: bool = False
    refuses_resource: bool = False
