"""A client at its provider's endpoints, authenticated by exactly one method (RFC 6749 §2.3)."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

from ..errors import McpOAuthError
from ..models import Client, ClientKey, Metadata
from ..redact import Secret
from ..transport.http import Http
from ..transport.reply import Reply
from .access import Dpop
from .refusal import OnRefusal, Refusal

Form = Mapping[str, str | None]  # A field without a value is left out.

SECRET_METHODS = ("client_secret_post", "client_secret_basic")
AUTH_METHODS = ("none", *SECRET_METHODS)  # In the order in which we prefer them.
_JWT_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


class ProviderAnswer(NamedTuple):
    reply: Reply
    fields: dict[str, Any]

    @property
    def refusal(self) -> Refusal | None:
        return None if self.reply.outage() else Refusal.read(self.fields)

    def failure(self, wanted: str, on_refusal: OnRefusal = lambda _: None) -> McpOAuthError:
        if refusal := self.refusal:
            on_refusal(refusal)
            return replace(refusal.as_error(self.reply.redactor), status=self.reply.status)
        return self.reply.outage() or self.reply.unexpected(wanted)


class Caller(NamedTuple):
    """A client that posts to its provider's endpoints, and authenticates itself there."""

    http: Http
    metadata: Metadata
    client: Client
    key: ClientKey | None = None
    dpop: Dpop | None = None
    sends_empty_secret: bool = False

    def post(self, url: str, form: Form, timeout: float | None = None) -> ProviderAnswer:
        self.http.redactor.add(self.client.client_secret)
        answer = self._post_at_pace(url, form, timeout)
        if self.dpop and answer.fields.get("error") == "use_dpop_nonce":
            # RFC 9449 §8.
            self.dpop.nonce = answer.reply.headers.get("dpop-nonce")
            answer = self._post_at_pace(url, form, timeout)
        return answer

    def _post_at_pace(self, url: str, form: Form, timeout: float | None) -> ProviderAnswer:
        while (answer := self._post_once(url, form, timeout)).reply.is_worth_resending:
            pass
        return answer

    def _post_once(self, url: str, form: Form, timeout: float | None) -> ProviderAnswer:
        fields, headers = self._credentials(url)
        if user_agent := self.http.settings.token_user_agent:
            headers["User-Agent"] = user_agent
        if self.dpop:
            headers["DPoP"] = self.dpop.proof("POST", url)
        body = {name: value for name, value in {**form, **fields}.items() if value}
        if self.sends_empty_secret:
            body["client_secret"] = ""
        reply = self.http.fetch(
            "POST", url, headers=headers, form=body, timeout=timeout, resend=False
        )
        document = reply.json_object()
        if document is None:  # GitHub answers with a form, and others do whatever is asked.
            document = dict(parse_qsl(reply.body.decode(errors="replace").strip()))
        return ProviderAnswer(reply, document)

    def _credentials(self, url: str) -> tuple[dict[str, str | None], dict[str, str]]:
        client = self.client
        if client.method == "client_secret_basic":
            # Notion refuses a client_id in the body beside Basic.
            pair = ":".join(
                quote(part or "", "") for part in (client.client_id, client.client_secret)
            )
            return {}, {
                "Authorization": Secret(f"Basic {base64.b64encode(pair.encode()).decode()}")
            }
        if client.method == "private_key_jwt":
            from .signing import client_assertion

            key = self.key or ClientKey("")
            # Only ever the issuer or the very address that it is sent to. Were it the published
            # token endpoint, a provider could name another's there, and pass the assertion on.
            audience = url if key.addresses_endpoint else self.metadata.issuer
            accepted = self.metadata.token_endpoint_auth_signing_alg_values_supported or []
            assertion = client_assertion(key, client.client_id, audience, accepted)
            return {
                "client_id": client.client_id,
                "client_assertion_type": _JWT_ASSERTION,
                "client_assertion": Secret(assertion),
            }, {}
        return {"client_id": client.client_id, "client_secret": client.client_secret}, {}


def preferred_method(metadata: Metadata, candidates: tuple[str, ...]) -> str:
    offered = metadata.token_endpoint_auth_methods_supported or ()
    return next((method for method in candidates if method in offered), candidates[0])
