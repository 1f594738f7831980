"""A stored login as a whole: Hermes' three files, our records, and how they fit together."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from .. import scopes, urls
from ..files.folder import File, Owner
from ..models import Client, Metadata, Tokens, digest, parse_json
from .records import Account, Binding, LoginOptions, Plan, Spare

_NO_OPTIONS = LoginOptions.model_construct()  # Unvalidated, which spares building its schema.

Part = Literal["tokens", "client", "metadata"]


class Flaw(NamedTuple):
    """Something wrong with one of a login's files."""

    kind: Literal["corrupt", "foreign_owner", "loose", "agent_rejects"]
    path: Path
    part: Part | None = None  # None for the folder and for files that only we read.
    detail: str = ""


class Login(NamedTuple):
    """What is stored for one server: Hermes' three files, and our binding and spare."""

    tokens: Tokens | None = None
    client: Client | None = None
    metadata: Metadata | None = None
    binding: Binding | None = None
    spare: Spare | None = None
    flaws: Sequence[Flaw] = ()

    @property
    def plan(self) -> Plan | None:
        """How we made this login. None if Hermes or a person has made another since."""
        if self.binding is None:
            return None
        plan = self.binding.plan
        same_client = self.client is None or self.client.client_id == plan.client.client_id
        same_issuer = self.metadata is None or urls.same_issuer(
            self.metadata.issuer, plan.metadata.issuer
        )
        spare = self._matching_spare
        ours = (plan.client.client_id, plan.metadata.issuer)
        still_ours = spare is not None and (spare.client_id, spare.issuer) == ours
        return plan if (same_client and same_issuer) or still_ours else None

    @property
    def resource(self) -> str | None:
        """What the token was asked for, if the files say."""
        return self.plan.resource if self.plan else self.tokens.resource if self.tokens else None

    @property
    def url(self) -> str | None:
        """Where the token was meant to be used, if the files say."""
        url = self.plan.url if self.plan else self.resource
        return url if url and urls.is_web_url(url) else None

    @property
    def options(self) -> LoginOptions:
        return self.plan.options if self.plan else _NO_OPTIONS

    @property
    def own_client(self) -> Client | None:
        """The client that it was made with, whatever the client file holds now."""
        return self.plan.client if self.plan else self.client

    @property
    def provider(self) -> Metadata | None:
        return self.plan.metadata if self.plan else self.metadata

    @property
    def named_issuer(self) -> str | None:
        """The issuer that later versions of Hermes note in the token and client files."""
        in_tokens = self.tokens.hermes_issuer if self.tokens else None
        return in_tokens or (self.client.issuer if self.client else None)

    @property
    def dpop_key(self) -> str | None:
        return self.plan.dpop_key if self.plan else None

    @property
    def corrupt_token_file(self) -> Path | None:
        corrupt = (flaw for flaw in self.flaws if (flaw.kind, flaw.part) == ("corrupt", "tokens"))
        return next((flaw.path for flaw in corrupt), None)

    @property
    def client_is_foreign(self) -> bool:
        """Whether Hermes has registered a new client over a refused one, leaving the tokens."""
        spare = self._matching_spare
        return bool(spare and self.client and spare.client_id != self.client.client_id)

    @property
    def metadata_is_stale(self) -> bool:
        """Whether the metadata file differs from ours, as a running Hermes writes its own back."""
        if self.plan is None or self.metadata is None:
            return False
        return differs(self.plan.metadata, self.metadata)

    @property
    def issuer_has_changed(self) -> bool:
        tokens, provider = self.tokens, self.provider
        named = tokens and tokens.hermes_issuer
        return bool(named and provider and not urls.same_issuer(named, provider.issuer))

    @property
    def has_raw_issuer(self) -> bool:
        named = self.tokens and self.tokens.hermes_issuer
        return bool(named and named != urls.stored_issuer(named))

    @property
    def erased_refresh_token(self) -> str | None:
        """The refresh token that Hermes 0.19.0 dropped because a reply did not repeat it."""
        spare, client, provider = self.spare, self.client, self.metadata
        if not (self.tokens and spare and client and provider) or self.tokens.refresh_token:
            return None
        same_issuer = (
            urls.same_issuer(spare.issuer, provider.issuer) and not self.issuer_has_changed
        )
        is_its_own = same_issuer and spare.client_id == client.client_id
        return spare.refresh_token if is_its_own and not spare.rotates else None

    @property
    def refresh_token(self) -> str | None:
        return (self.tokens and self.tokens.refresh_token) or self.erased_refresh_token

    @property
    def consent(self) -> str | None:
        """A digest that stands for the person's approval, where we made the login."""
        return self.binding.state_digest if self.binding and self.plan else None

    @property
    def account(self) -> Account | None:
        """The account as read at the login, unless the token itself now names another."""
        noted = self.binding.account if self.binding and self.plan and self.tokens else None
        claimed = Account.of(self.tokens) if self.tokens else None
        return noted if noted and (claimed is None or claimed.fits(noted)) else claimed

    @property
    def identity(self) -> str:
        """A digest that outlasts refreshes, and changes with a new login if the files show one."""
        return digest(self.client.client_id if self.client else None, self.consent)

    @property
    def grant_digest(self) -> str | None:
        """The digest of the grant's token. None if unattended, which gets a new one at will."""
        if self.tokens is None or self.options.is_unattended:
            return None
        return digest(self.refresh_token or self.tokens.access_token)

    @property
    def fingerprint(self) -> str:
        tokens, client = self.tokens or Tokens(), self.client or Client()
        return digest(
            tokens.access_token, tokens.refresh_token, client.client_id, client.client_secret
        )

    def has_asked_for(self, scope: str) -> bool:
        return self.plan is not None and scopes.includes(self.plan.scope, scope)

    def is_within(self, scope: str) -> bool:
        """Say whether it was asked for, or was granted, no more than this scope."""
        known = [each.scope for each in (self.plan, self.tokens) if each and each.scope]
        return any(scopes.includes(scope, scopes.without_offline(each)) for each in known)

    def next_spare(self) -> Spare | None:
        """Give the spare that fits the files as they are now."""
        if self.tokens is None:
            return self.spare if self.corrupt_token_file else None
        token, client, provider = self.tokens.refresh_token, self.client, self.provider
        if not (token and client and provider) or self.client_is_foreign:
            return self.spare
        earlier, rotates = self.spare, False
        if earlier and urls.same_issuer(earlier.issuer, provider.issuer):
            has_rotated = earlier.client_id == client.client_id and not self._matching_spare
            rotates = earlier.rotates or has_rotated
        elif self._matching_spare:  # Only the metadata file has changed.
            return self.spare
        return Spare(
            client_id=client.client_id,
            issuer=provider.issuer,
            digest=digest(token),
            rotates=rotates,
            refresh_token=token,
            expires_at=self.tokens.expires_at,
            # For a login of ours, the binding has these.
            client=None if self.plan else client,
            metadata=None if self.plan else provider,
        )

    @property
    def _matching_spare(self) -> Spare | None:
        token = self.tokens and self.tokens.refresh_token
        return self.spare if token and self.spare and self.spare.digest == digest(token) else None


def differs(one: Metadata, other: Metadata) -> bool:
    """Say whether Hermes would refresh somewhere else."""
    same_endpoint = urls.same_server(one.token_endpoint, other.token_endpoint)
    return not (same_endpoint and urls.same_issuer(one.issuer, other.issuer))


def read_tokens(file: File) -> Tokens | None:
    tokens = Tokens.parse(parse_json(file.data))
    if tokens is None or not (tokens.access_token or tokens.refresh_token):
        return None
    if tokens.expires_at is None and tokens.expires_in is not None:
        # Hermes counts from the file's mtime, which a rewrite would move. So pin it.
        return tokens.but(expires_at=file.status.st_mtime + tokens.expires_in)
    if tokens.expires_at is None and (expiry := tokens.claimed_expiry):
        life = expiry - file.status.st_mtime
        return tokens.but(expires_at=expiry, expires_in=int(life) if life >= 1 else None)
    return tokens


def access_flaws(path: Path, part: Part | None, status: os.stat_result, owner: Owner) -> list[Flaw]:
    needed = os.R_OK if path.suffix == ".json" else os.R_OK | os.W_OK
    flaws = []
    if not owner.may(status, needed) and (status.st_uid != owner.uid or part):
        flaws.append(Flaw("foreign_owner", path, part))
    if status.st_mode & 0o077:
        flaws.append(Flaw("loose", path, part, f"{status.st_mode & 0o777:04o}"))
    return flaws
