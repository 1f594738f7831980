"""Grants that this home no longer uses, kept so that `logout` can revoke them.

A new login revokes nothing, since some providers would end the new grant with the old one.
"""

from collections.abc import Set

from .. import clock
from ..files.record import Record
from ..models import Client, Metadata, Model, Tokens, digest
from ..redact import Redactor
from .home_dir import HomeDir
from .journal import Journal
from .login import Login
from .records import Binding
from .secret_file import SecretFile

_MOST = 200
_MOST_REFUSED = 5


class Replaced(Model):
    """A grant that is no longer used, with what it takes to revoke it."""

    at: float
    url: str | None = None
    tokens: Tokens
    client: Client | None = None
    metadata: Metadata | None = None
    binding: Binding | None = None
    marks: tuple[str, ...] = ()  # To tell whether another home is using the grant.
    was_refused: bool = False  # It is almost certainly dead, so its revocation may fail.
    may_be_outdated: bool = False  # Hermes may have rotated the token since we saw it.

    @classmethod
    def of(cls, login: Login, journal: Journal, url: str | None) -> "Replaced | None":
        """Gather what it takes to revoke the grant that these files hold, or last held."""
        tokens, dead = login.tokens, journal.death_of(login)
        if tokens is None:
            return cls.of_spare(login, journal)
        grant = cls(
            at=clock.now(),
            url=login.url or url,
            tokens=tokens.but(refresh_token=login.refresh_token),
            client=login.own_client,
            metadata=login.provider,
            binding=login.binding if login.plan else None,
            marks=tuple(sorted(journal.lineage.marks(login))),
            was_refused=bool(dead and dead.is_spent),
        )
        return grant if grant.can_be_alive else None

    @classmethod
    def of_spare(cls, login: Login, journal: Journal) -> "Replaced | None":
        spare, binding = login.spare, login.binding
        if spare is None or spare.refresh_token is None:
            return None
        if binding and binding.plan.client.client_id != spare.client_id:
            binding = None
        may_rotate = spare.rotates or not journal.has_refreshed
        plan, lineage = binding and binding.plan, journal.lineage.tokens
        return cls(
            at=clock.now(),
            url=plan.url if plan else None,
            tokens=Tokens(
                refresh_token=spare.refresh_token,
                expires_at=spare.expires_at,
                hermes_issuer=spare.issuer,
            ),
            client=spare.client or (plan.client if plan else Client(client_id=spare.client_id)),
            metadata=plan.metadata if plan else spare.metadata,
            binding=binding,
            marks=(spare.digest, *(lineage if spare.digest in lineage else ())),
            may_be_outdated=may_rotate and clock.now() >= (spare.expires_at or 0),
        )

    @property
    def can_be_alive(self) -> bool:
        return bool(self.tokens.refresh_token) or not self.tokens.is_due(clock.now())

    def has_superseded(self, tokens: Tokens | None, marks: Set[str]) -> bool:
        """Say whether these tokens, with these marks, are of this grant and certainly older."""
        if tokens is None or marks.isdisjoint(self.marks):
            return False
        last, theirs = self.tokens.refresh_token, tokens.refresh_token
        if last is None or theirs in (None, last):
            return False
        if self.tokens.expires_at and tokens.expires_at not in (None, self.tokens.expires_at):
            return (tokens.expires_at or 0) < self.tokens.expires_at
        return digest(theirs) in self.marks and digest(last) not in marks

    def login_beside(self, current: Login) -> Login:
        grant = self.with_secret_of(current.client, current.provider)
        return Login(grant.tokens, grant.client, grant.metadata, grant.binding)

    def with_secret_of(self, client: Client | None, provider: Metadata | None) -> "Replaced":
        """Give it with that client's present secret, if it is the same client."""
        is_same = client and self.client and client.client_id == self.client.client_id
        if not (is_same and self.metadata and provider and self.metadata.issuer == provider.issuer):
            return self
        binding = self.binding and self.binding.but(plan=self.binding.plan.but(client=client))
        return self.but(client=client, binding=binding)


class _Grants(Record):
    grants: tuple[Replaced, ...] = ()


class ReplacedFile:
    """The file of the replaced grants. Its writers hold the login's lock."""

    def __init__(self, home: HomeDir, name: str, redactor: Redactor) -> None:
        self._redactor = redactor
        self.file = SecretFile(home, name, _Grants, _merged)

    def load(self) -> list[Replaced]:
        record = self.file.load() or _Grants()
        self._redactor.add(*record.secrets())
        return [grant for grant in record.grants if grant.can_be_alive]

    def content_with(
        self, more: Replaced | None, client: Client, provider: Metadata
    ) -> bytes | None:
        """Encode it with one more. `client` is about to be stored, and its old secrets go."""
        grants = [each.with_secret_of(client, provider) for each in self._with(more)]
        return _Grants(grants=tuple(grants)).encode() if grants else None

    def add(self, *more: Replaced | None) -> None:
        self.keep_only(self._with(*more))

    def add_spare(self, login: Login, journal: Journal) -> None:
        self.add(Replaced.of_spare(login, journal))

    def keep_only(self, grants: list[Replaced]) -> None:
        if grants:
            self.file.write(_Grants(grants=tuple(grants)))
        else:
            self.file.remove()

    def _with(self, *more: Replaced | None) -> list[Replaced]:
        grants = _each_once(*self.load(), *filter(None, more))
        forgotten = [grant for grant in grants if grant.was_refused][:-_MOST_REFUSED]
        return [grant for grant in grants if grant not in forgotten][-_MOST:]


def _merged(moved: _Grants, unmoved: _Grants) -> _Grants:
    return _Grants(grants=_each_once(*moved.grants, *unmoved.grants))


def _each_once(*grants: Replaced) -> tuple[Replaced, ...]:
    by_token = {each.tokens.refresh_token or each.tokens.access_token: each for each in grants}
    return tuple(by_token.values())
