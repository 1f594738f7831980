"""What we keep about a login beside its token files: its options, its account and its plan."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from .. import quirks, urls
from ..files.record import Record
from ..models import Client, Metadata, Model, SecretStr, Tokens
from ..redact import Redactor, Secret, printable

Grant = Literal["authorization-code", "client-credentials", "jwt-bearer", "id-jag"]
Audience = Literal["issuer", "token-endpoint"]

_ENDPOINTS = ("authorization_endpoint", "token_endpoint")
_EXCEPTIONS = (
    *("issuer", "resource", "assume_pkce", "allow_missing_iss"),
    *("callback_iss", *_ENDPOINTS, "allow_http"),
)
_NAME_CLAIMS = ("email", "preferred_username", "upn", "unique_name", "username", "name", "nickname")
_LONGEST = 255  # Of a subject, by OpenID Connect §2.


class LoginOptions(Model):
    """A login's options. None means "not given". An empty value or False drops a remembered one."""

    scope: str | None = None
    """Ask for these scopes, separated by spaces, in place of those that the server names."""
    add_scope: str | None = None
    """Ask for these on top of what the login has."""
    client_id: str | None = None
    """A client that was made beforehand."""
    client_name: str | None = None
    """The name to register under."""
    client_metadata_url: str | None = None
    """The URL of a Client ID Metadata Document."""
    auth_method: str | None = None
    """How the client authenticates: none, client_secret_post or client_secret_basic."""
    redirect_uri: str | None = None
    """Where the provider sends the browser. Nothing has to listen there."""
    params: dict[str, str] | None = None
    """More parameters for the request, such as Auth0's audience."""
    no_config: bool | None = None
    """Leave the agent's config alone."""
    device: bool | None = None
    """Use the device flow, which needs no paste."""
    dpop: bool | None = None
    """Bind the login to a key of its own (RFC 9449)."""
    grant: Grant | None = None
    """The grant. All but authorization-code need no person."""
    private_key: str | None = None
    """The file of a PEM key, for private_key_jwt."""
    key_id: str | None = None
    """The `kid` by which the provider knows that key."""
    certificate: str | None = None
    """The file of that key's certificate, for a provider that knows it by `x5t#S256`."""
    assertion_audience: Audience | Literal[""] | None = None
    """Whom the key's assertions are addressed to: the issuer, or the token-endpoint."""
    assertion_file: str | None = None
    """The file of the JWT for jwt-bearer, which is read at each renewal."""
    idp_issuer: str | None = None
    """The identity provider, for id-jag."""
    idp_client_id: str | None = None
    """The client at that identity provider."""
    idp_client_secret_file: str | None = None
    """The file of that client's secret, if it has one."""
    id_token_file: str | None = None
    """The file of its ID token, which is read at each renewal."""
    issuer: str | None = None
    """A security exception: trust this issuer."""
    resource: str | None = None
    """A security exception: ask for a token for this resource."""
    assume_pkce: bool | None = None
    """A security exception: go on though PKCE is not advertised."""
    allow_missing_iss: bool | None = None
    """A security exception: accept a callback without the promised iss."""
    callback_iss: str | None = None
    """A security exception: accept this iss in a callback, on the token endpoint's origin."""
    authorization_endpoint: str | None = None
    """A security exception: the link's address, for a provider that publishes no metadata."""
    token_endpoint: str | None = None
    """A security exception: that provider's token endpoint."""
    allow_http: bool | None = None
    """A security exception: plain HTTP to this server and its provider, on a private network."""

    def over(self, earlier: "LoginOptions") -> "LoginOptions":
        return earlier.but(**self.dump())

    @property
    def exceptions(self) -> dict[str, str | bool]:
        """The departures from the specification that the user allowed for this server."""
        return {name: value for name in _EXCEPTIONS if (value := getattr(self, name))}

    @property
    def flags(self) -> list[str] | None:
        """The options as typed. None where we may not suggest them: a --param may be secret."""
        given = self.dump()
        if self.exceptions or self.params or not all(given.values()):
            return None
        pairs = ((f"--{name.replace('_', '-')}", value) for name, value in given.items())
        return [word for pair in pairs for word in pair if word is not True]

    @property
    def endpoints(self) -> dict[str, str]:
        """The endpoints that the user named, by their names in RFC 8414."""
        return {name: value for name in _ENDPOINTS if (value := getattr(self, name))}

    @property
    def pins_provider(self) -> bool:
        """Whether it is the user who says where the provider is, and not the server."""
        return bool(self.issuer or self.token_endpoint)

    @property
    def is_unattended(self) -> bool:
        return self.grant not in (None, "authorization-code")

    @property
    def needs_proxy(self) -> bool:
        return bool(self.dpop) or self.is_unattended


class Account(Model):
    ids: tuple[str, ...]  # Two logins that share any of these are of one account.
    names: tuple[str, ...] = ()  # The most telling comes first.

    @classmethod
    def of(cls, tokens: Tokens, *more: Mapping[str, Any]) -> "Account | None":
        """Read it from a JWT access token's claims, and any `more` from an ID token or userinfo."""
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
        """Say whether `fuller` may be this account."""
        # An access token may have only a name, where the ID token beside it had a subject too.
        return self.is_same(fuller) or {*self.ids} <= {*fuller.names}

    def label(self, redactor: Redactor) -> str:
        return redactor.label((*self.names, *self.ids)[0])


class Lessons(Model):
    """What a provider has refused in a login, and so is not asked again."""

    needs_secret: bool = False  # It registers no public client.
    refuses_prompt: bool = False
    refuses_offline: bool = False


class Plan(Model):
    """Everything that was settled before a person was asked."""

    name: str
    url: str
    resource: str
    metadata: Metadata
    client: Client
    redirect_uri: str
    scope: str | None = None
    options: LoginOptions
    dpop_key: SecretStr | None = None
    idp: Metadata | None = None
    url_secrets: tuple[SecretStr, ...] = ()  # Masked even once config.yaml has lost the URL.
    lessons: Lessons = Lessons.model_construct()
    has_guessed_method: bool = False  # Nobody has said how the client sends its secret.
    adopted_for: tuple[str, ...] = ()  # Digests of the entries for which `adopt` asked for it.

    def secrets(self) -> Iterator[Secret]:
        yield from super().secrets()
        yield from urls.keys_in(self.url)

    @property
    def has_given_secret(self) -> bool:
        """Whether the user supplied the client's secret, so that a new login would reuse it."""
        return bool(self.options.client_id and self.client.client_secret)


class Binding(Record):
    """What the stored tokens were issued for."""

    plan: Plan
    state_digest: str | None = None  # Tells a repeated paste from a new one.
    account: Account | None = None


class Spare(Record):
    """The last refresh token that we saw, with what it takes to revoke it."""

    client_id: str
    issuer: str
    digest: str
    rotates: bool = False  # Then it may be spent, and is never put back.
    refresh_token: SecretStr | None = None
    expires_at: float | None = None  # Of its access token. Hermes does not refresh before that.
    client: Client | None = None
    metadata: Metadata | None = None


def _own_claims(issuers: Sequence[str]) -> list[str]:
    """List their own account claims. Entra's `oid` is the person, Scalekit's the organisation."""
    named = (quirks.of(issuer).account_claim for issuer in issuers if urls.is_web_url(issuer))
    return list(filter(None, named))


def _values(sources: Sequence[Mapping[str, Any]], claims: tuple[str, ...]) -> list[str]:
    found = (source.get(claim) for claim in claims for source in sources)
    texts = (printable(str(each)[:_LONGEST]) for each in found if type(each) in (str, int))
    return list(dict.fromkeys(filter(None, texts)))
