"""The mode of a check: why it runs, what it may do, and when it finds a token due."""

import math
from enum import Enum, auto
from typing import NamedTuple

from .. import clock
from ..models import Tokens

_TOLERATED_DRIFT = 5 * clock.MINUTE


class Purpose(Enum):
    ASKED = auto()  # Someone wants to know.
    NEW_LOGIN = auto()  # To prove a login that was just stored.
    NEW_KEY = auto()
    KEEPALIVE = auto()
    CLIENT = auto()  # The proxy, the header hook or the auth object needs a token.


class Mode(NamedTuple):
    purpose: Purpose = Purpose.ASKED
    write: bool = False
    refresh: bool = True
    ahead: float = 0  # Refresh a token that expires within this many seconds, past half its life.
    outlast: float = 0  # And any that would not last this long.
    rejected: str | None = None  # The edition of a token that the caller saw rejected.
    prove: bool = True  # Ask whether the server would answer without the token too.
    pass_interval: float | None = None  # Of keepalive, where that is known.
    is_one_of_many: bool = False
    has_new_entry: bool = False  # This command has added or changed the server's entry.
    ends_a_lapse: bool = False  # It has stored a credential where none worked.
    mcp_url: str | None = None
    token_endpoint: str | None = None

    @property
    def is_new_login(self) -> bool:
        return self.purpose is Purpose.NEW_LOGIN

    @property
    def is_keepalive(self) -> bool:
        return self.purpose is Purpose.KEEPALIVE

    @property
    def is_scheduled(self) -> bool:
        """Whether it runs unasked, and so keeps to the pauses."""
        return self.purpose in (Purpose.KEEPALIVE, Purpose.CLIENT)

    @property
    def has_just_stored(self) -> bool:
        return self.purpose in (Purpose.NEW_LOGIN, Purpose.NEW_KEY)

    def finds_due(self, tokens: Tokens) -> bool:
        now = clock.now()
        # Hermes would never refresh a token whose expiry was worked out under a wrong clock.
        issued_at = (tokens.expires_at or 0) - (tokens.expires_in or math.inf)
        is_misdated = bool(tokens.refresh_token) and issued_at > now + _TOLERATED_DRIFT
        return is_misdated or tokens.is_due(now, self.ahead) or tokens.is_due(now + self.outlast)
