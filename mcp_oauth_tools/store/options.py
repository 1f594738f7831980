"""The options of a login, as they are remembered."""

from typing import Literal

from ..models import Model

Grant = Literal["authorization-code", "client-credentials", "jwt-bearer", "id-jag"]
Audience = Literal["issuer", "token-endpoint"]

_ENDPOINTS = ("authorization_endpoint", "token_endpoint")
_EXCEPTIONS = (
    *("issuer", "resource", "assume_pkce", "allow_missing_iss"),
    *("callback_iss", *_ENDPOINTS, "allow_http"),
)


class LoginOptions(Model):
    """None means "not given". An empty value, or False, drops a remembered option."""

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
        """As they are typed. None where we may not suggest them: a --param may hold a secret."""
        given = self.dump()
        if self.exceptions or self.params or not all(given.values()):
            return None
        pairs = ((f"--{name.replace('_', '-')}", value) for name, value in given.items())
        return [word for pair in pairs for word in pair if word is not True]

    @property
    def endpoints(self) -> dict[str, str]:
        """Those that the user named, by their names in RFC 8414."""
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
