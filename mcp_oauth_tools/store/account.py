"""Whose account a login is for, as far as its provider says. It is a label, and not a proof."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import quirks, urls
from ..models import Model, Tokens
from ..redact import Redactor, printable

_NAME_CLAIMS = ("email", "preferred_username", "upn", "unique_name", "username", "name", "nickname")
_LONGEST = 255  # Of a subject, by OpenID Connect §2.


class Account(Model):
    ids: tuple[str, ...]  # Two logins that share any of these are of one account.
    names: tuple[str, ...] = ()  # The most telling comes first.

    @classmethod
    def of(cls, tokens: Tokens, *more: Mapping[str, Any]) -> "Account | None":
        """From the claims of a JWT access token, and any `more` from an ID token or userinfo."""
        # The history holds no token, whatever a provider echoes.
        secrets = [*tokens.secrets()]
        sources = [
            {name: v for name, v in claims.items() if not any(s in str(v) for s in secrets)}
            for claims in (*more, tokens.claims)
        ]
        # RFC 9068 §2.2: where no person is involved, the subject is the client.
        clients = _values(sources, ("client_id", "azp", "cid"))
        claims = ("sub", *_own_claims([*_values(sources, ("iss",)), tokens.hermes_issuer or ""]))
        ids = [each for each in _values(sources, claims) if each not in clients]
        verified = [each for each in sources if each.get("email_verified") in (True, "true")]
        ids += [email.lower() for email in _values(verified, ("email",))]
        names = _values(sources, _NAME_CLAIMS)
        return cls(ids=tuple(ids or names[:1]), names=tuple(names)) if ids or names else None

    def is_same(self, other: "Account") -> bool:
        return not {*self.ids}.isdisjoint(other.ids)

    def fits(self, fuller: "Account") -> bool:
        """An access token may have only a name, where the ID token beside it had a subject too."""
        return self.is_same(fuller) or {*self.ids} <= {*fuller.names}

    def label(self, redactor: Redactor) -> str:
        return redactor.label((*self.names, *self.ids)[0])


def _own_claims(issuers: Sequence[str]) -> list[str]:
    """Entra's `oid` is the person, and Scalekit's is their organisation."""
    named = (quirks.of(issuer).account_claim for issuer in issuers if urls.is_web_url(issuer))
    return list(filter(None, named))


def _values(sources: Sequence[Mapping[str, Any]], claims: tuple[str, ...]) -> list[str]:
    found = (source.get(claim) for claim in claims for source in sources)
    texts = (printable(str(each)[:_LONGEST]) for each in found if type(each) in (str, int))
    return list(dict.fromkeys(filter(None, texts)))
