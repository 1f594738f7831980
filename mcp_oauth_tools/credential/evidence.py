"""What a check saw, from the files on, and the mode in which it looked. It needs no network."""

import math
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from .. import clock, redact
from ..codes import Reason, Trait
from ..errors import McpOAuthError
from ..home.server import Borrowed, Key, Nothing, Server, SignIn
from ..mcp.outcome import Dialect, Probe
from ..models import Tokens, digest
from ..store.copies import Copies, Holding
from ..store.home_dir import HomeDir
from ..store.journal import Journal, Trial
from ..store.login import Login
from ..store.records import Account

EXPIRY_MARGIN = 30  # A client renews a token that has fewer seconds left.
_TOLERATED_DRIFT = 5 * clock.MINUTE


class Purpose(Enum):
    ASKED = auto()  # Someone wants to know.
    NEW_LOGIN = auto()  # To prove a login that was just stored.
    KEEPALIVE = auto()
    CLIENT = auto()  # The proxy, the header hook or the auth object needs a token.


class Mode(NamedTuple):
    """Why a check is made, and what it may do."""

    purpose: Purpose = Purpose.ASKED
    write: bool = False
    refresh: bool = True
    ahead: float = 0  # Refresh a token that expires within this many seconds, past half its life.
    outlast: float = 0  # And any that would not last this long.
    rejected: str | None = None  # The edition of a token that the caller saw rejected.
    prove: bool = True  # Ask whether the server would answer without the token too.
    is_one_of_many: bool = False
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

    def finds_due(self, tokens: Tokens) -> bool:
        now = clock.now()
        # Hermes would never refresh a token whose expiry was worked out under a wrong clock.
        issued_at = (tokens.expires_at or 0) - (tokens.expires_in or math.inf)
        is_misdated = bool(tokens.refresh_token) and issued_at > now + _TOLERATED_DRIFT
        return is_misdated or tokens.is_due(now, self.ahead) or tokens.is_due(now + self.outlast)


class OnDisk(NamedTuple):
    """What the files said when the check began, or once it had repaired them."""

    now: float
    sign_in: SignIn
    login: Login
    journal: Journal
    copies: Copies = Copies()
    is_mid_write: bool = False
    is_leftover: bool = False
    error: McpOAuthError | None = None  # Why the rest could not be read.

    @property
    def uses_key(self) -> bool:
        return isinstance(self.sign_in, Key)

    @property
    def lacks_login(self) -> bool:
        """Whether there is no token, and no other way to sign in."""
        if self.login.tokens or isinstance(self.sign_in, Nothing):
            return False
        if isinstance(self.sign_in, Key):  # `logout` may have taken the key away.
            return bool(self.sign_in.entry.unset) and self.journal.is_logged_out
        return True

    @property
    def is_expired(self) -> bool:
        tokens = self.login.tokens
        return tokens is not None and not self.uses_key and tokens.is_due(self.now)

    @property
    def was_refused(self) -> bool:
        """Whether the provider would not refresh this very login, when it was last asked."""
        dead = self.journal.death_of(self.login)
        return bool(dead and dead.reason.has(Trait.REFUSED_REFRESH))

    @property
    def has_worked(self) -> bool:
        """Whether the server was ever seen to accept this login."""
        success = self.journal.last_success_at
        return success is not None and success >= (self.journal.logged_in_at or 0)


class Renewal(NamedTuple):
    """The outcome of the refresh path: tokens, or an error."""

    tokens: Tokens | None = None
    error: McpOAuthError | None = None
    adopted: bool = False  # Another process had just refreshed, so we did not.
    installed: bool = False
    rotated: bool = False
    resource: str | None = None


class Repair(NamedTuple):
    description: str
    restores_refresh_token: bool = False
    makes_usable: bool = False  # The agent could not read the login before.


class Evidence(NamedTuple):
    """All that a check saw. A field is None where it did not get that far, or had no need to."""

    disk: OnDisk
    after: Login  # The files as the check left them.
    url: str | None = None
    repairs: tuple[Repair, ...] = ()
    repair_error: McpOAuthError | None = None
    obstacle: McpOAuthError | None = None  # What ended the check early.
    stored: Probe | None = None  # The server's answer to the stored credential,
    renewal: Renewal | None = None
    renewed: Probe | None = None  # to a refreshed token,
    anonymous: Probe | None = None  # to none,
    made_up: Probe | None = None  # and to a made-up one.
    published_issuer: str | None = None  # Fit to print. Set only if it is not the stored one.
    foreign_audience: str | None = None

    @property
    def before(self) -> Login:
        return self.disk.login

    @property
    def account(self) -> Account | None:
        if self.disk.uses_key or self.after.tokens is None:
            return None
        is_others = self.disk.journal.has_outlived(self.before)
        return Account.of(self.after.tokens) if is_others else self.after.account

    @property
    def latest(self) -> Probe | None:
        return self.renewed or self.stored

    @property
    def dialect(self) -> Dialect | None:
        return self.latest.dialect if self.latest else None

    @property
    def missing_scope(self) -> str | None:
        return self.latest.error.missing_scope if self.latest and self.latest.error else None

    @property
    def has_written(self) -> bool:
        return bool(self.repairs or (self.renewal and self.renewal.installed))

    @property
    def refresh_failed(self) -> bool:
        """Whether a refresh was tried, and failed. A copy's is not tried at all."""
        return bool(self.renewal and self.renewal.error and not self.disk.copies.holder)

    @property
    def is_unproven(self) -> bool:
        is_open = self.anonymous is not None and self.anonymous.accepted
        return is_open or (self.trial is not None and self.trial.was_accepted)

    @property
    def trial(self) -> Trial | None:
        """The trial of a made-up token: this check's, or else this credential's earlier one."""
        way, probe = self.disk.sign_in, self.made_up
        key = way.entry.headers.values() if isinstance(way, Key) else None
        credential = digest(*key) if key else self.before.identity
        # Some verifiers throw at a token that they cannot parse, so a 500 is an answer too.
        if probe and probe.status not in (None, 429, 502, 503, 504):
            return Trial(
                credential=credential, was_accepted=probe.accepted, drew_500=probe.status == 500
            )
        earlier = self.disk.journal.trial
        return earlier if earlier and earlier.credential == credential else None


def read_disk(server: Server) -> OnDisk:
    """Read what the files say about a login. It makes no request and writes nothing."""
    store, now, journal, login = server.store, clock.now(), Journal(), Login()
    try:
        journal = store.journal.load()
        login = store.load()
        found = server.home.neighbours.find_briefly(Holding(store, login, journal.lineage))
        way = server.sign_in(login)
        if isinstance(way, Borrowed):
            raise login_gone(server, server.words.name, way.name, way.holder.path)
        return OnDisk(now, way, login, journal, found, store.is_mid_write, server.is_leftover)
    except McpOAuthError as error:
        return OnDisk(now, server.sign_in(login), login, journal, error=error)


def read_settled(server: Server) -> OnDisk:
    """Read the files once a live write has ended or a killed one is finished."""
    disk = read_disk(server)
    try:
        if disk.is_mid_write:
            with server.store.locked():
                return read_disk(server)
    except McpOAuthError as error:
        return disk._replace(error=error)
    return disk


def not_refreshed(holder: HomeDir) -> McpOAuthError:
    place = redact.printable(str(holder.path))
    message = f"This is a copy of the login in {place}, so it was not refreshed."
    remedy = "Share that login, or take it over, which removes the original. Ask the person which."
    return McpOAuthError(Reason.LOGIN_COPIED, message, remedy)


def login_gone(server: Server, who: str, name: str, place: Path) -> McpOAuthError:
    """Give the error for a name that is nothing but an entry of our proxy."""
    return McpOAuthError(
        Reason.LOGIN_GONE,
        redact.printable(f"The entry of {who} is for the login {name} in {place}, which is gone."),
        "Log in with the server's URL, and connect again. Or take the entry out, with "
        f"`{server.command('disconnect')}`.",
    )
