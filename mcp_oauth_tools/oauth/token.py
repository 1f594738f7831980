"""The token endpoint: one request serves every grant."""

from collections.abc import Mapping
from dataclasses import dataclass

from .. import clock
from ..models import Tokens, parse_json
from .client_auth import Answer, Caller

DEVICE_CODE = "urn:ietf:params:oauth:grant-type:device_code"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"

# Giving up on a request that spends something loses what it bought, so --timeout has no say.
SPENDING_TIMEOUT = 60

_ISSUED_FIELDS = ("access_token", "token_type", "expires_in", "refresh_token", "scope")


@dataclass(frozen=True)
class Issued:
    tokens: Tokens
    oddities: list[str]  # How the reply departed from RFC 6749 §5.1.


def request(caller: Caller, grant: Mapping[str, str | None]) -> Issued:
    """Whatever was issued is returned, however odd the rest of the reply."""
    asked_at = clock.now()
    answer = caller.post(caller.metadata.token_endpoint, grant, SPENDING_TIMEOUT)
    tokens = Tokens.model_validate({name: answer.fields.get(name) for name in _ISSUED_FIELDS})
    if not answer.reply.ok or not (tokens.access_token or tokens.refresh_token):
        raise answer.failure("tokens")
    # Some providers say 0 for a token that does not expire.
    life = tokens.expires_in or None
    tokens = tokens.but(expires_in=life, expires_at=life and asked_at + life)
    return Issued(tokens, _oddities(answer))


def identity_assertion(idp: Caller, id_token: str, wanted: Mapping[str, str | None]) -> str | None:
    """Trade an ID token for an ID-JAG at the enterprise's identity provider (RFC 8693)."""
    grant = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
        "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
        "subject_token": id_token,
    }
    return request(idp, {**grant, **wanted}).tokens.access_token


def revoke(caller: Caller, endpoint: str, token: str, kind: str) -> None:
    """RFC 7009. A token that is dead already counts as revoked (§2.2)."""
    answer = caller.post(endpoint, {"token": token, "token_type_hint": kind})
    error = answer.fields.get("error")
    is_page = answer.reply.is_page and b"<" in answer.reply.body  # Such as a maintenance notice.
    is_confirmed = answer.reply.ok and not error and not is_page
    if not is_confirmed and error not in ("invalid_token", "invalid_grant"):
        raise answer.failure("a confirmation")


def _oddities(answer: Answer) -> list[str]:
    fields = answer.fields
    seen = {
        f"status {answer.reply.status}": answer.reply.status != 200,
        "a form or broken JSON": parse_json(answer.reply.body) is None,
        "a scope that is a list": isinstance(fields.get("scope"), list),
        "a token type other than Bearer": str(fields.get("token_type", "bearer")).lower()
        != "bearer",
    }
    return [oddity for oddity, present in seen.items() if present]
