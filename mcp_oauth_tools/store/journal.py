"""The record of what we have learnt about a login. It holds no secrets."""

import re
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .. import clock, urls
from ..codes import Verdict
from ..models import Habits, Model
from .health import EventKind, Health
from .home_dir import HomeDir
from .login import Login
from .records import Account

_RECENT_TOKENS = 3
_HOMES = 4
_GAPS_KEPT = 5

Audience = Literal["hook", "output"]
_HABIT_OF_PHRASE = {
    "a form or broken JSON": "is_not_json",
    "a scope that is a list": "lists_scope",
    "a token type other than Bearer": "has_odd_token_type",
    "no refresh token": "omits_refresh_token",
    "scope needed on refresh": "needs_scope",
    "resource refused on refresh": "refuses_resource",
}


class Lineage(Model):
    """Recognises a grant again, in a copy of the home or after its refresh token has rotated."""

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
        """Say whether the home was at both paths, in this order."""
        return origin in self.homes and destination in self.homes[self.homes.index(origin) :]

    def marks(self, login: Login) -> frozenset[str]:
        """Give the digests of its grant. Two logins that share any of them are one grant."""
        if login.grant_digest is None:
            return frozenset()
        spare, client = login.spare, login.client
        is_its_spare = spare and client and spare.client_id == client.client_id
        more = (login.consent, spare.digest if spare and is_its_spare else None)
        return frozenset(filter(None, (*self.seeing(login).tokens, *more)))


class Trial(Model):
    """The server's answer to a made-up bearer token."""

    credential: str  # The digest of the login or key that it was tried for.
    was_accepted: bool
    drew_500: bool = False


class Ownership(Model):
    """The last account that a provider revealed. It outlives a logout."""

    server: str  # Its origin, since the name may later go to another server.
    account: Account
    taken_from: Account | None = None
    since: float


class News(Model):
    """A verdict that keepalive announces, with whatever makes the same verdict news again."""

    verdict: Verdict = Verdict.TOKEN_OK
    finding: str | None = None
    logged_in_at: float | None = None  # A new login may have died between two passes.
    lacks_link: bool = False  # An outage prevented one, so it is still owed.
    taken_over_at: float | None = None  # When another account's login took the last one's place.


class Journal(Health):
    """A login's health, and all else that we have learnt about it that is no secret."""

    habits: Habits = Habits.model_construct()
    key_variable: str | None = None
    trial: Trial | None = None
    ownership: Ownership | None = None
    outlived: str | None = None  # The identity of a login of ours whose files now hold another.
    refused_client: str | None = None  # The digest of one that a login was refused for.
    # The server's origin, where --allow-http was given for a key or a login that is not ours.
    plain_http_at: str | None = None
    lineage: Lineage = Lineage.model_construct()
    # What keepalive remembers between passes.
    kept_alive_at: float | None = None
    pass_gaps: tuple[float, ...] = ()
    told: dict[Audience, News] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_phrases(cls, document: Any) -> Any:
        """Read what version 0.1.0 kept as phrases into the fields that hold it now."""
        if not isinstance(document, dict):
            return document
        migrated = dict(document)
        if isinstance(phrases := document.get("reply_oddities"), list):
            migrated["habits"] = _habits(map(str, phrases))
        if isinstance(announced := document.get("announced"), dict):
            migrated["told"] = {audience: _news(str(text)) for audience, text in announced.items()}
        return migrated

    def allows_http(self, login: Login, url: str | None) -> bool:
        own = login.url if login.options.allow_http else None
        return any(urls.same_origin(each or "", url or "") for each in (own, self.plain_http_at))

    def noting_pass(self, now: float) -> "Journal":
        previous = self.kept_alive_at
        gaps = [now - previous] if previous and previous < now else []
        return self.but(kept_alive_at=now, pass_gaps=(*self.pass_gaps, *gaps)[-_GAPS_KEPT:])

    def seeing(self, login: Login, held_in: HomeDir | None) -> "Journal":
        """Note the login in its lineage. `held_in` is the home, unless the login is a copy."""
        lineage = self.lineage.seeing(login)
        return self.but(lineage=lineage.held_in(held_in) if held_in and login.tokens else lineage)

    def has_outlived(self, login: Login) -> bool:
        """Say whether new tokens came after its grant ended, as from the agent's own login."""
        is_reborn = self.dead and self.dead.is_spent and not self.death_of(login)
        return bool(is_reborn) or self.outlived == login.identity

    def account_at(self, url: str) -> Account | None:
        known = self.ownership
        return known.account if known and urls.same_origin(known.server, url) else None

    def owned_by(self, account: Account | None, url: str) -> "Journal":
        last = self.account_at(url)
        if account is None:
            return self
        if self.ownership and last and last.is_same(account):
            return self.but(ownership=self.ownership.but(account=account))
        now = clock.now()
        taken = Ownership(server=urls.root(url), account=account, taken_from=last, since=now)
        return self.but(ownership=taken)

    def starting_over(self, kind: EventKind) -> Self:
        return (
            super()
            .starting_over(kind)
            .but(habits=Habits(), refused_client=None, outlived=None, plain_http_at=None)
        )


def _habits(phrases: Iterable[str]) -> dict[str, object]:
    habits: dict[str, object] = {}
    for phrase in phrases:
        if phrase in _HABIT_OF_PHRASE:
            habits[_HABIT_OF_PHRASE[phrase]] = True
        elif status := re.fullmatch(r"status (\d+)", phrase):
            habits["status"] = status[1]
    return habits


def _news(text: str) -> dict[str, object]:
    """Read a verdict, and then the code of a finding or the time of the login."""
    news = text.removesuffix(" without a link")
    verdict, _, detail = news.partition(" ")
    subject = "finding" if verdict == Verdict.TOKEN_OK else "logged_in_at"
    more = {} if detail in ("", "None") else {subject: detail}
    return {"verdict": verdict, "lacks_link": news != text, **more}
