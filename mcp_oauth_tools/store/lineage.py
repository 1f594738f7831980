"""Recognises a grant again, in another folder or after its refresh token has rotated."""

from ..models import Model
from .home_dir import HomeDir
from .login import Login

_RECENT_TOKENS = 3
_HOMES = 4


class Lineage(Model):
    """It travels with a copy of the home, and holds no secrets."""

    login: str = ""  # Changes with a new login, and then the tokens no longer count.
    tokens: tuple[str, ...] = ()  # Digests of the first token that we saw, and of the latest few.
    homes: tuple[str, ...] = ()  # The paths at which it has held a login of this name, in order.
    inode: int | None = None  # Of its token folder there. A move keeps it, and a copy does not.

    def seeing(self, login: Login) -> "Lineage":
        token, identity = login.grant_digest, login.identity
        earlier = self.tokens if self.login == identity else ()
        if token is None or token in earlier:
            return self
        first, *rest = (*earlier, token)
        return self.but(login=identity, tokens=(first, *rest[-_RECENT_TOKENS:]))

    def held_in(self, home: HomeDir) -> "Lineage":
        earlier = (each for each in self.homes if each != home.real_path)
        return self.but(homes=(*earlier, home.real_path)[-_HOMES:], inode=home.token_inode)

    def has_moved(self, origin: str, destination: str) -> bool:
        """Whether the home was at both paths, in this order."""
        return origin in self.homes and destination in self.homes[self.homes.index(origin) :]

    def marks(self, login: Login) -> frozenset[str]:
        """Two logins that share any of these are one grant."""
        if login.grant_digest is None:
            return frozenset()
        spare, client = login.spare, login.client
        is_its_spare = spare and client and spare.client_id == client.client_id
        more = (login.consent, spare.digest if spare and is_its_spare else None)
        return frozenset(filter(None, (*self.seeing(login).tokens, *more)))
