"""What we keep about a login beside its token files, since an agent drops fields from its files."""

from collections.abc import Iterator

from .. import urls
from ..files.record import Record
from ..models import Client, Metadata, Model, SecretStr
from ..redact import Secret
from .account import Account
from .options import LoginOptions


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
