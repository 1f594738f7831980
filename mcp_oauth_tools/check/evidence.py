"""Everything that one check saw."""

from dataclasses import dataclass, field

from ..agents.hermes.entry import Entry
from ..agents.hermes.homes import Home
from ..codes import Trait
from ..errors import McpOAuthError
from ..mcp.outcome import Probe
from ..models import Tokens, digest
from ..redact import Redactor
from ..store.copies import Copies
from ..store.journal import Journal, Trial
from ..store.login import Login


@dataclass(frozen=True)
class Renewal:
    """The outcome of the refresh path: tokens, or an error."""

    tokens: Tokens | None = None
    error: McpOAuthError | None = None
    adopted: bool = False  # Another process had just refreshed, so we did not.
    installed: bool = False
    rotated: bool = False
    resource: str | None = None


@dataclass
class Evidence:
    home: Home
    name: str
    redactor: Redactor
    now: float
    entry: Entry | None = None
    config_error: McpOAuthError | None = None
    config_repeats_servers: bool = False
    url: str | None = None
    url_was_named: bool = False
    named_token_endpoint: str | None = None
    before: Login = field(default_factory=Login)
    after: Login = field(default_factory=Login)  # The files as the check left them.
    journal: Journal = field(default_factory=Journal)
    copies: Copies = field(default_factory=Copies)
    is_new_login: bool = False
    is_new_key: bool = False
    is_scheduled: bool = False
    is_keepalive: bool = False
    pass_interval: float | None = None  # Of keepalive, where that is known.
    mid_write: bool = False
    is_leftover: bool = False
    mended: list[str] = field(default_factory=list)
    mend_error: McpOAuthError | None = None
    # Each of these is None where the check did not get that far, or had no need to.
    obstacle: McpOAuthError | None = None
    stored: Probe | None = None
    renewal: Renewal | None = None
    renewed: Probe | None = None
    anonymous: Probe | None = None
    made_up: Probe | None = None
    published_issuer: str | None = None  # Set only if it differs from the stored one.
    foreign_audience: str | None = None

    @property
    def uses_key(self) -> bool:
        has_login = self.before.tokens is not None
        return self.is_new_key or (self.entry is not None and self.entry.uses_key(has_login))

    @property
    def wants_login(self) -> bool:
        """False for an entry that has a key, and for one that may need nothing at all."""
        entry = self.entry
        if self.uses_key and entry and entry.unset and self.journal.is_logged_out:
            return True  # `logout` took the key away.
        return not self.uses_key and (entry is None or not entry.url or entry.uses_oauth)

    @property
    def latest(self) -> Probe | None:
        return self.renewed or self.stored

    @property
    def has_written(self) -> bool:
        is_new = self.is_new_login or self.is_new_key
        return bool(is_new or self.mended or (self.renewal and self.renewal.installed))

    @property
    def is_expired(self) -> bool:
        tokens = self.before.tokens
        return tokens is not None and not self.uses_key and tokens.is_due(self.now)

    @property
    def refresh_failed(self) -> bool:
        """A copy's is not tried at all."""
        return bool(self.renewal and self.renewal.error and not self.copies.holder)

    @property
    def was_refused(self) -> bool:
        """Whether the provider would not refresh this very login, when it was last asked."""
        dead = self.journal.dead
        return bool(
            dead
            and dead.reason.has(Trait.REFUSED_REFRESH)
            and dead.fingerprint == self.before.fingerprint
        )

    @property
    def is_unproven(self) -> bool:
        is_open = self.anonymous is not None and self.anonymous.accepted
        return is_open or (self.trial is not None and self.trial.was_accepted)

    @property
    def trial(self) -> Trial | None:
        """This check's, or else the one that was made for this credential earlier."""
        key = self.entry.headers.values() if self.entry and self.uses_key else None
        credential, probe = digest(*key) if key else self.before.identity, self.made_up
        # Some verifiers throw at a token that they cannot parse, so a 500 is an answer too.
        if probe and probe.status not in (None, 429, 502, 503, 504):
            return Trial(credential=credential, was_accepted=probe.accepted)
        earlier = self.journal.trial
        return earlier if earlier and earlier.credential == credential else None

    @property
    def has_worked(self) -> bool:
        """Whether the server was ever seen to accept this login."""
        success = self.journal.last_success_at
        return success is not None and success >= (self.journal.logged_in_at or 0)
