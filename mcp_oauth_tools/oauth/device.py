"""The device authorization request (RFC 8628 §3.1 and §3.2)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..codes import Failure
from ..errors import McpOAuthError
from ..models import Metadata, Model, Seconds, SecretStr, Text
from .authorize import build_url
from .client_auth import Caller
from .refusal import OnRefusal

SLOW_DOWN_STEP = 5
_DEFAULT_INTERVAL = 5
_DEFAULT_LIFE = 600


class _DeviceReply(Model):
    device_code: SecretStr
    user_code: Text = None
    verification_uri_complete: Text = None
    verification_uri: Text = None
    verification_url: Text = None  # Google's spelling.
    expires_in: Seconds = None
    interval: Seconds = None


@dataclass(frozen=True)
class DeviceGrant:
    device_code: str
    user_code: str
    url: str
    life: int
    interval: int


def endpoint(metadata: Metadata) -> str:
    if metadata.device_authorization_endpoint is None:
        raise McpOAuthError(
            Failure.FLOW_UNSUPPORTED,
            "The provider does not offer the device flow.",
            "Repeat the login with --no-device added, for a link and a paste.",
        )
    return metadata.device_authorization_endpoint


def start(caller: Caller, params: Mapping[str, str | None], on_refusal: OnRefusal) -> DeviceGrant:
    answer = caller.post(endpoint(caller.metadata), params)
    document = _DeviceReply.parse(answer.fields)
    # The code goes into a chat message as it is, so it must be nothing but a code.
    if document is None or not re.fullmatch(r"[\w -]{1,32}", document.user_code or ""):
        raise answer.failure("a device code", on_refusal)
    url = (
        document.verification_uri_complete or document.verification_uri or document.verification_url
    )
    return DeviceGrant(
        document.device_code,
        document.user_code or "",
        build_url(caller.http.check_link(url or "", "verification address"), {}),
        document.expires_in or _DEFAULT_LIFE,
        document.interval or _DEFAULT_INTERVAL,
    )
