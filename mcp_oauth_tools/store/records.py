"""What we keep about a login in <home>/mcp-oauth/, since Hermes drops fields from its files."""

from typing import Literal

from ..files.record import Record
from ..models import Client, Metadata, Model, SecretStr

Grant = Literal["authorization-code", "client-credentials", "jwt-bearer", "id-jag"]


class Options(Model):
    """The options of a login. None means "not given"; an empty string clears a remembered one."""

    scope: str | None = None
    add_scope: str | None = None
    client_id: str | None = None
    client_name: str | None = None
    client_metadata_url: str | None = None
    auth_method: str | None = None
    redirect_uri: str | None = None
    params: dict[str, str] | None = None
    no_config: bool | None = None
    device: bool | None = None
    dpop: bool | None = None
    grant: Grant | None = None
    private_key: str | None = None
    assertion_file: str | None = None
    idp_issuer: str | None = None
    idp_client_id: str | None = None
    id_token_file: str | None = None
    issuer: str | None = None
    resource: str | None = None
    assume_pkce: bool | None = None
    allow_missing_iss: bool | None = None

    def over(self, earlier: "Options") -> "Options":
        return earlier.but(**self.dump())

    @property
    def exceptions(self) -> dict[str, str | bool]:
        """The departures from the specification that the user allowed for this server."""
        names = ("issuer", "resource", "assume_pkce", "allow_missing_iss")
        return {name: value for name in names if (value := getattr(self, name))}

    @property
    def is_unattended(self) -> bool:
        return self.grant not in (None, "authorization-code")

    @property
    def needs_proxy(self) -> bool:
        return bool(self.dpop) or self.is_unattended


class Plan(Model):
    """Everything that was settled before a person was asked."""

    name: str
    url: str
    resource: str
    metadata: Metadata
    client: Client
    redirect_uri: str
    scope: str | None = None
    options: Options
    dpop_key: SecretStr | None = None
    idp: Metadata | None = None
    url_secrets: tuple[SecretStr, ...] = ()  # Masked even once config.yaml has lost the URL.

    @property
    def has_given_secret(self) -> bool:
        """Whether the user supplied the client's secret, so that a new login would reuse it."""
        return bool(self.options.client_id and self.client.client_secret)


class Binding(Record):
    """What the stored tokens were issued for."""

    plan: Plan
    state_digest: str | None = None  # Tells a repeated paste from a new one.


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
