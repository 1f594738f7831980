"""The pushed authorization request (RFC 9126), for a provider that takes no other."""

from dataclasses import dataclass

from ..models import Model, Seconds
from .authorize import build_url
from .client_auth import Caller, Form
from .refusal import OnRefusal

_DEFAULT_LIFE = 60


class _PushedReply(Model):
    request_uri: str
    expires_in: Seconds = None


@dataclass(frozen=True)
class Pushed:
    url: str
    life: int  # The link has to be opened within that, and may work only once (§4).


def push(caller: Caller, params: Form, on_refusal: OnRefusal) -> Pushed:
    metadata = caller.metadata
    answer = caller.post(metadata.pushed_authorization_request_endpoint or "", params)
    if (document := _PushedReply.parse(answer.fields)) is None:
        raise answer.failure("a request_uri", on_refusal)
    query = {
        "client_id": caller.client.client_id,
        "request_uri": document.request_uri,
        # The provider ignores it. The link so ends in a letter, and is known for one if pasted.
        "response_type": "code",
    }
    url = build_url(metadata.authorization_endpoint or "", query)
    return Pushed(url, document.expires_in or _DEFAULT_LIFE)
