"""What a check saw. It says nothing of why the check ran, which is its `Mode`."""

from typing import NamedTuple

from ..codes import Trait
from ..errors import McpOAuthError
from ..home.sign_in import Key, Nothing, SignIn
from ..mcp.outcome import Dialect, Probe
from ..models import Tokens, digest
from ..store.account import Account
from ..store.copies import Copies
from ..store.journal import Journal, Trial
from ..store.login import Login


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
    """A field is None where the check did not get that far, or had no need to."""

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
        """A copy's is not tried at all."""
        return bool(self.renewal and self.renewal.error and not self.disk.copies.holder)

    @property
    def is_unproven(self) -> bool:
        is_open = self.anonymous is not None and self.anonymous.accepted
        return is_open or (self.trial is not None and self.trial.was_accepted)

    @property
    def trial(self) -> Trial | None:
        """This check's, or else the one that was made for this credential earlier."""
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
