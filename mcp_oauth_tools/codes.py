"""Every verdict, reason, failure and finding, with its exit code and how it behaves.

A code is a string to those who read our output. references/ says what each one means.
"""

from collections.abc import Iterable
from enum import Flag, IntEnum, StrEnum, auto
from typing import Literal, Self

Severity = Literal["error", "warning", "info"]


class Exit(IntEnum):
    """The exit codes of the command."""

    DONE = 0
    FAILED = 1
    USAGE = 2
    FIX_NOT_SAVED = 3
    PERSON_NEEDED = 4
    SETUP_BROKEN = 5
    INCONCLUSIVE = 6

    @classmethod
    def worst(cls, exits: Iterable["Exit"]) -> "Exit":
        """Give the exit of a command that has judged several logins."""
        present = set(exits)
        gravest_first = (cls.PERSON_NEEDED, cls.SETUP_BROKEN, cls.FIX_NOT_SAVED, cls.INCONCLUSIVE)
        return next((each for each in gravest_first if each in present), cls.DONE)


class Verdict(StrEnum):
    """What to do about a login. Its `Reason` says why."""

    TOKEN_OK = "TOKEN_OK"
    """The server accepts the stored credential."""
    REFRESH_FIXED = "REFRESH_FIXED"
    """The stored token was rejected or due, and a refreshed one is accepted."""
    SESSION_REVOKED = "SESSION_REVOKED"
    """The refresh succeeds, and the new token is rejected too."""
    REFRESH_DEAD = "REFRESH_DEAD"
    """A refresh is needed, and cannot be had."""
    SCOPE_MISSING = "SCOPE_MISSING"
    """The token is good, but lacks a scope."""
    NOT_LOGGED_IN = "NOT_LOGGED_IN"
    """No token is stored."""
    SETUP_BROKEN = "SETUP_BROKEN"
    """The fault is on this side."""
    INCONCLUSIVE = "INCONCLUSIVE"
    """Nothing was learned about the login."""

    @property
    def is_good(self) -> bool:
        """Whether the login works."""
        return self in (Verdict.TOKEN_OK, Verdict.REFRESH_FIXED)

    @property
    def is_dead(self) -> bool:
        """Whether there is a login, which its provider has ended."""
        return self in (Verdict.SESSION_REVOKED, Verdict.REFRESH_DEAD)

    @property
    def needs_login(self) -> bool:
        """Whether only a new login helps."""
        return self.is_dead or self in (Verdict.SCOPE_MISSING, Verdict.NOT_LOGGED_IN)

    def exit(self, written: bool = True) -> Exit:
        """Give the command's exit code. `written` is whether a fix was saved."""
        if self.needs_login:
            return Exit.PERSON_NEEDED
        if self.is_good:
            return Exit.DONE if written or self is Verdict.TOKEN_OK else Exit.FIX_NOT_SAVED
        return Exit.SETUP_BROKEN if self is Verdict.SETUP_BROKEN else Exit.INCONCLUSIVE


class Trait(Flag):
    """How a code behaves. Ask `code.has(trait)` in place of keeping a list of codes."""

    NONE = 0
    OUTAGE = auto()  # It says nothing about a login or a provider's setup, only about this moment.
    NEEDS_LOGIN = auto()  # Only a new login helps. A reason has this from its verdict.
    TURNED_AWAY = auto()  # The MCP server has judged the credential, and found it wanting.
    # An access token outlives its grant for a while, so only a refresh can show that this is over.
    REFUSED_REFRESH = auto()
    REVOCATION = auto()  # The provider chose to end the login.
    OAUTH_REFUSAL = auto()  # An OAuth error that is meant for a login, and tells a refresh nothing.
    MENDED_BY_LOGIN = auto()  # A new login replaces every file, and with them this fault.
    NEEDS_JUDGEMENT = auto()  # The person must choose the way on.
    UNRECORDED = auto()  # It is no verdict on this login, so it stays out of the history.
    WRONG_DIALECT = auto()  # The MCP server may only mean "not in this dialect".
    WRONG_ENDPOINT = auto()  # The token endpoint may have moved.
    STILL_WAITING = auto()  # The person has not yet answered a device login.
    PASTE_AGAIN = auto()  # There is still a good link, so the person can paste again.
    AT_EXPIRY = auto()  # A finding that lets the agent connect until the access token expires.
    OF_LIFE_LEFT = auto()  # A finding that says how long a login will last.
    LEADS_ON = auto()  # A finding whose remedy is the next step after a good login.
    MENDED_BY_EDIT = auto()  # A finding that our edit of the agent's config would have ended.


class _Code(StrEnum):
    traits: Trait

    def has(self, trait: Trait) -> bool:
        """Say whether it has this trait, or any of several."""
        return bool(self.traits & trait)


class Reason(_Code):
    """Why a check reached its verdict. Where one stops another command, that exits with 1."""

    verdict: Verdict
    """The verdict that it leads to."""

    def __new__(cls, text: str, verdict: Verdict, traits: Trait = Trait.NONE) -> Self:
        code = str.__new__(cls, text)
        code._value_, code.verdict = text, verdict
        code.traits = traits | Trait.NEEDS_LOGIN if verdict.needs_login else traits
        return code

    ACCEPTED = "accepted", Verdict.TOKEN_OK
    UNPROVEN = "unproven", Verdict.TOKEN_OK
    REFRESHED_ELSEWHERE = "refreshed_elsewhere", Verdict.TOKEN_OK
    KEY_ACCEPTED = "key_accepted", Verdict.TOKEN_OK
    NO_LOGIN_NEEDED = "no_login_needed", Verdict.TOKEN_OK
    TOKEN_REJECTED = "token_rejected", Verdict.REFRESH_FIXED
    TOKEN_EXPIRED = "token_expired", Verdict.REFRESH_FIXED
    TOKEN_EXPIRING = "token_expiring", Verdict.REFRESH_FIXED
    NEW_TOKEN_REJECTED = "new_token_rejected", Verdict.SESSION_REVOKED, Trait.REVOCATION
    GRANT_REFUSED = "grant_refused", Verdict.REFRESH_DEAD, Trait.REFUSED_REFRESH | Trait.REVOCATION
    CLIENT_REFUSED = "client_refused", Verdict.REFRESH_DEAD, Trait.REFUSED_REFRESH
    NO_REFRESH_TOKEN = "no_refresh_token", Verdict.REFRESH_DEAD
    ISSUER_CHANGED = "issuer_changed", Verdict.REFRESH_DEAD
    KEY_REJECTED = "key_rejected", Verdict.REFRESH_DEAD
    REFRESH_CUT_SHORT = "refresh_cut_short", Verdict.REFRESH_DEAD, Trait.REFUSED_REFRESH
    REPLY_LOST = "reply_lost", Verdict.REFRESH_DEAD, Trait.REFUSED_REFRESH
    REFUSAL_REPEATS = "refusal_repeats", Verdict.REFRESH_DEAD, Trait.REFUSED_REFRESH
    INSUFFICIENT_SCOPE = "insufficient_scope", Verdict.SCOPE_MISSING, Trait.TURNED_AWAY
    NO_TOKEN = "no_token", Verdict.NOT_LOGGED_IN
    FILE_CORRUPT = "file_corrupt", Verdict.SETUP_BROKEN, Trait.MENDED_BY_LOGIN
    FILE_TOO_LARGE = "file_too_large", Verdict.SETUP_BROKEN
    FILE_UNREADABLE = "file_unreadable", Verdict.SETUP_BROKEN
    UNREADABLE_BY_GATEWAY = "unreadable_by_gateway", Verdict.SETUP_BROKEN
    STORE_UNWRITABLE = "store_unwritable", Verdict.SETUP_BROKEN
    LINK_REFUSED = "link_refused", Verdict.SETUP_BROKEN
    FORMAT_TOO_NEW = "format_too_new", Verdict.SETUP_BROKEN
    CLIENT_MISSING = "client_missing", Verdict.SETUP_BROKEN, Trait.MENDED_BY_LOGIN
    CLIENT_MISMATCH = "client_mismatch", Verdict.SETUP_BROKEN, Trait.MENDED_BY_LOGIN
    CREDENTIAL_FILE = "credential_file", Verdict.SETUP_BROKEN
    CONFIG_INVALID = "config_invalid", Verdict.SETUP_BROKEN, Trait.UNRECORDED
    VARIABLE_UNSET = "variable_unset", Verdict.SETUP_BROKEN
    NAME_COLLISION = "name_collision", Verdict.SETUP_BROKEN, Trait.UNRECORDED
    TLS_CONFIG = "tls_config", Verdict.SETUP_BROKEN
    PROXY_CONFIG = "proxy_config", Verdict.SETUP_BROKEN
    BAD_HEADER = "bad_header", Verdict.SETUP_BROKEN
    WRONG_URL = "wrong_url", Verdict.SETUP_BROKEN, Trait.WRONG_DIALECT
    URL_UNKNOWN = "url_unknown", Verdict.SETUP_BROKEN
    URL_CHANGED = "url_changed", Verdict.SETUP_BROKEN, Trait.MENDED_BY_LOGIN
    INVALID_URL = "invalid_url", Verdict.SETUP_BROKEN
    INSECURE_URL = "insecure_url", Verdict.SETUP_BROKEN, Trait.NEEDS_JUDGEMENT
    ADDRESS_REFUSED = "address_refused", Verdict.SETUP_BROKEN, Trait.NEEDS_JUDGEMENT
    TOKEN_ENDPOINT_UNKNOWN = "token_endpoint_unknown", Verdict.SETUP_BROKEN
    ENDPOINT_MOVED = "endpoint_moved", Verdict.SETUP_BROKEN, Trait.MENDED_BY_LOGIN
    INVALID_TARGET = "invalid_target", Verdict.SETUP_BROKEN, Trait.NEEDS_JUDGEMENT
    INVALID_SCOPE = "invalid_scope", Verdict.SETUP_BROKEN
    REJECTED_AFTER_LOGIN = "rejected_after_login", Verdict.SETUP_BROKEN, Trait.NEEDS_JUDGEMENT
    FOREIGN_AUDIENCE = "foreign_audience", Verdict.SETUP_BROKEN, Trait.NEEDS_JUDGEMENT
    LOGIN_COPIED = "login_copied", Verdict.SETUP_BROKEN
    LOGIN_GONE = "login_gone", Verdict.SETUP_BROKEN, Trait.UNRECORDED
    DNS = "dns", Verdict.INCONCLUSIVE, Trait.OUTAGE | Trait.WRONG_ENDPOINT
    TLS = "tls", Verdict.INCONCLUSIVE, Trait.OUTAGE
    TIMEOUT = "timeout", Verdict.INCONCLUSIVE, Trait.OUTAGE
    UNREACHABLE = "unreachable", Verdict.INCONCLUSIVE, Trait.OUTAGE
    CONNECTION_LOST = "connection_lost", Verdict.INCONCLUSIVE, Trait.OUTAGE
    SERVER_ERROR = "server_error", Verdict.INCONCLUSIVE, Trait.OUTAGE
    RATE_LIMITED = "rate_limited", Verdict.INCONCLUSIVE, Trait.OUTAGE
    FIREWALL = "firewall", Verdict.INCONCLUSIVE, Trait.OUTAGE
    FORBIDDEN = "forbidden", Verdict.INCONCLUSIVE
    REDIRECTED = "redirected", Verdict.INCONCLUSIVE, Trait.WRONG_ENDPOINT
    TOO_LARGE = "too_large", Verdict.INCONCLUSIVE
    UNEXPECTED_REPLY = (
        "unexpected_reply",
        Verdict.INCONCLUSIVE,
        Trait.WRONG_DIALECT | Trait.WRONG_ENDPOINT,
    )
    RPC_ERROR = "rpc_error", Verdict.INCONCLUSIVE, Trait.WRONG_DIALECT
    SESSION_LOST = "session_lost", Verdict.INCONCLUSIVE
    PROVIDER_REFUSED = "provider_refused", Verdict.INCONCLUSIVE, Trait.WRONG_ENDPOINT
    LOCK_TIMEOUT = "lock_timeout", Verdict.INCONCLUSIVE
    TOO_MANY_TASKS = "too_many_tasks", Verdict.INCONCLUSIVE
    WORKER_FAILED = "worker_failed", Verdict.INCONCLUSIVE
    VARIABLE_HIDDEN = "variable_hidden", Verdict.INCONCLUSIVE, Trait.UNRECORDED
    INTERRUPTED = "interrupted", Verdict.INCONCLUSIVE, Trait.UNRECORDED
    REFRESH_SKIPPED = "refresh_skipped", Verdict.INCONCLUSIVE, Trait.UNRECORDED
    INTERNAL_ERROR = "internal_error", Verdict.INCONCLUSIVE


class Failure(_Code):
    """What stops a command, and is no verdict on a stored login."""

    exit: Exit
    """What the command exits with."""

    def __new__(cls, text: str, exit: Exit, traits: Trait = Trait.NONE) -> Self:
        code = str.__new__(cls, text)
        code._value_, code.exit, code.traits = text, exit, traits
        return code

    USAGE = "usage", Exit.USAGE
    INVALID_NAME = "invalid_name", Exit.USAGE
    UNKNOWN_SERVER = "unknown_server", Exit.FAILED
    UNKNOWN_PROFILE = "unknown_profile", Exit.FAILED
    NO_HOME = "no_home", Exit.FAILED
    LOGIN_ELSEWHERE = "login_elsewhere", Exit.FAILED
    NAME_TAKEN = "name_taken", Exit.FAILED
    NOT_MCP = "not_mcp", Exit.FAILED, Trait.WRONG_DIALECT
    NO_METADATA = "no_metadata", Exit.FAILED
    INVALID_METADATA = "invalid_metadata", Exit.FAILED
    ISSUER_MISMATCH = "issuer_mismatch", Exit.FAILED
    RESOURCE_MISMATCH = "resource_mismatch", Exit.FAILED
    PKCE_UNADVERTISED = "pkce_unadvertised", Exit.FAILED
    ISS_MISSING = "iss_missing", Exit.FAILED
    ISS_MISMATCH = "iss_mismatch", Exit.FAILED
    PKCE_UNSUPPORTED = "pkce_unsupported", Exit.FAILED
    FLOW_UNSUPPORTED = "flow_unsupported", Exit.FAILED
    CLIENT_NEEDED = "client_needed", Exit.FAILED
    REGISTRATION_REFUSED = "registration_refused", Exit.FAILED
    REDIRECT_URI_REFUSED = "redirect_uri_refused", Exit.FAILED
    CLIENT_OF_OTHER_ISSUER = "client_of_other_issuer", Exit.FAILED
    CONFIG_CLIENT_MISMATCH = "config_client_mismatch", Exit.FAILED
    PASTE_INCOMPLETE = "paste_incomplete", Exit.FAILED, Trait.PASTE_AGAIN
    PASTE_AMBIGUOUS = "paste_ambiguous", Exit.FAILED, Trait.PASTE_AGAIN
    PASTE_IS_LINK = "paste_is_link", Exit.FAILED, Trait.PASTE_AGAIN
    PASTE_TOO_LARGE = "paste_too_large", Exit.FAILED, Trait.PASTE_AGAIN
    STATE_UNKNOWN = "state_unknown", Exit.FAILED, Trait.PASTE_AGAIN
    NO_PENDING_LOGIN = "no_pending_login", Exit.FAILED
    ACCESS_DENIED = "access_denied", Exit.FAILED, Trait.PASTE_AGAIN | Trait.OAUTH_REFUSAL
    REQUEST_REFUSED = "request_refused", Exit.FAILED, Trait.PASTE_AGAIN
    CODE_EXPIRED = "code_expired", Exit.FAILED, Trait.PASTE_AGAIN | Trait.OAUTH_REFUSAL
    LINK_EXPIRED = "link_expired", Exit.FAILED, Trait.PASTE_AGAIN
    LINK_WITHDRAWN = "link_withdrawn", Exit.FAILED
    AUTHORIZATION_PENDING = (
        "authorization_pending",
        Exit.PERSON_NEEDED,
        Trait.STILL_WAITING | Trait.OAUTH_REFUSAL,
    )
    ACCOUNT_CHANGED = "account_changed", Exit.FAILED
    NO_CALLBACK = "no_callback", Exit.PERSON_NEEDED
    KEY_MALFORMED = "key_malformed", Exit.FAILED
    REVOCATION_FAILED = "revocation_failed", Exit.FAILED
    HOOK_FAILED = "hook_failed", Exit.FAILED
    REJECTED = "rejected", Exit.PERSON_NEEDED, Trait.TURNED_AWAY | Trait.NEEDS_LOGIN
    REFRESH_FAILED = "refresh_failed", Exit.FAILED
    LIMITS_UNKNOWN = "limits_unknown", Exit.FAILED
    DPOP_LOGIN = "dpop_login", Exit.FAILED
    URL_HAS_SECRET = "url_has_secret", Exit.FAILED
    SKILL_EDITED = "skill_edited", Exit.FAILED
    EXTRA_MISSING = "extra_missing", Exit.FAILED
    DEMO_FAILED = "demo_failed", Exit.FAILED
    SLOW_DOWN = "slow_down", Exit.FAILED, Trait.STILL_WAITING | Trait.OAUTH_REFUSAL
    CANCELLED = "cancelled", Exit.FAILED
    CONFIG_NOT_EDITED = "config_not_edited", Exit.FAILED
    ENTRY_AMBIGUOUS = "entry_ambiguous", Exit.FAILED
    ENTRY_SHADOWED = "entry_shadowed", Exit.FAILED
    LIMIT_NOT_KEPT = "limit_not_kept", Exit.FAILED
    NOT_PORTABLE = "not_portable", Exit.FAILED
    NO_AGENT = "no_agent", Exit.FAILED
    SETUP_FAILED = "setup_failed", Exit.FAILED
    ALERT_FAILED = "alert_failed", Exit.FAILED


class Notice(_Code):
    """The code of a finding, with the severity that it usually has."""

    severity: Severity
    """How grave it is, unless the finding says otherwise."""

    def __new__(cls, text: str, severity: Severity, traits: Trait = Trait.NONE) -> Self:
        code = str.__new__(cls, text)
        code._value_, code.severity, code.traits = text, severity, traits
        return code

    UNREADABLE_BY_GATEWAY = "unreadable_by_gateway", "error"
    LOOSE_MODE = "loose_mode", "warning"
    HERMES_REJECTS_FILE = "hermes_rejects_file", "error"
    CLIENT_MISSING = "client_missing", "error", Trait.AT_EXPIRY
    CLIENT_MISMATCH = "client_mismatch", "error", Trait.AT_EXPIRY
    METADATA_MISSING = "metadata_missing", "warning"
    METADATA_MISMATCH = "metadata_mismatch", "error", Trait.AT_EXPIRY
    REFRESH_TOKEN_ERASED = "refresh_token_erased", "error", Trait.AT_EXPIRY
    ISSUER_SPELLING = "issuer_spelling", "warning"
    NO_REFRESH_TOKEN = "no_refresh_token", "warning", Trait.OF_LIFE_LEFT
    CLIENT_SECRET_EXPIRING = "client_secret_expiring", "warning"
    DPOP_IGNORED = "dpop_ignored", "warning"
    WRITE_UNFINISHED = "write_unfinished", "warning"
    STATE_CORRUPT = "state_corrupt", "warning"
    MEND_FAILED = "mend_failed", "error", Trait.AT_EXPIRY
    CONFIG_INVALID = "config_invalid", "error", Trait.MENDED_BY_EDIT
    CONFIG_NOT_EDITED = "config_not_edited", "error"
    NOT_IN_CONFIG = "not_in_config", "error", Trait.MENDED_BY_EDIT
    AUTH_MISSING = "auth_missing", "error", Trait.MENDED_BY_EDIT
    DISABLED = "disabled", "error"
    VARIABLE_UNSET = "variable_unset", "error"
    TRANSPORT_MISMATCH = "transport_mismatch", "error", Trait.MENDED_BY_EDIT
    CONFIG_CLIENT_MISMATCH = "config_client_mismatch", "error"
    CONFIG_NEEDS_QUOTES = "config_needs_quotes", "error"
    NAME_BUILT_IN = "name_built_in", "warning"
    PROTOCOL_UNSUPPORTED = "protocol_unsupported", "error"
    PROXY_NEEDED = "proxy_needed", "error"
    HERMES_REFRESH_RISK = "hermes_refresh_risk", "warning", Trait.LEADS_ON
    TOKEN_SHORT_LIVED = "token_short_lived", "warning", Trait.OF_LIFE_LEFT
    RESTART_NEEDED = "restart_needed", "warning"
    TLS_UNVERIFIED = "tls_unverified", "warning"
    TOKEN_UNPROVEN = "token_unproven", "info"
    FOREIGN_AUDIENCE = "foreign_audience", "warning"
    PAST_EXPIRY = "past_expiry", "warning"
    REFRESH_FAILED = "refresh_failed", "warning"
    GRANT_DEAD = "grant_dead", "error", Trait.AT_EXPIRY
    LOGIN_COPIED = "login_copied", "error", Trait.AT_EXPIRY
    ACCOUNT_CHANGED = "account_changed", "warning"
    ACCOUNT_UNKNOWN = "account_unknown", "warning"
    COPY_RETIRED = "copy_retired", "warning"
    KEEPS_REVOKING = "keeps_revoking", "warning"
    URL_REDIRECTS = "url_redirects", "warning"
    CLOCK_DRIFT = "clock_drift", "warning"
    ISSUER_SLASH = "issuer_slash", "info"
    LEGACY_DISCOVERY = "legacy_discovery", "warning"
    DPOP_REQUIRED = "dpop_required", "info"
    DEVICE_FLOW_OFFERED = "device_flow_offered", "info"
    ALREADY_FINISHED = "already_finished", "info"
    SECRET_REPLACED = "secret_replaced", "info"
    HOME_CREATED = "home_created", "info"
    HOME_ELSEWHERE = "home_elsewhere", "warning"
    ENTRY_BROKEN = "entry_broken", "warning", Trait.LEADS_ON
    ENTRY_SHADOWED = "entry_shadowed", "warning", Trait.LEADS_ON
    ENTRY_AMBIGUOUS = "entry_ambiguous", "warning", Trait.LEADS_ON
    PASSED_OVER = "passed_over", "info"
    SHARED_WITH_TEAM = "shared_with_team", "warning"
    NOT_ADOPTED = "not_adopted", "info"
    WILL_ACT_AS_ACCOUNT = "will_act_as_account", "info"
    FILTER_NOT_CARRIED = "filter_not_carried", "warning"
    NO_SENDER_CHECK = "no_sender_check", "warning"
    KEY_SET_ASIDE = "key_set_aside", "warning"
    LOGIN_NEEDED = "login_needed", "warning"
    PROGRAM_TEMPORARY = "program_temporary", "warning"
    LEFTOVERS = "leftovers", "warning"
    LEFT_TO_DELETE = "left_to_delete", "warning"
    LOGIN_OVERWRITTEN = "login_overwritten", "warning"
    LOGIN_RENAMED = "login_renamed", "warning"
    NOT_REVOKED = "not_revoked", "warning"
    GRANT_SHARED = "grant_shared", "warning"
    TOKEN_OUTLIVES_LOGOUT = "token_outlives_logout", "warning"
    PLUGIN_OUTDATED = "plugin_outdated", "warning"
    PLUGIN_NOT_LOADED = "plugin_not_loaded", "warning"
    PLUGIN_LIMITED = "plugin_limited", "warning"
    KEEPALIVE_STOPPED = "keepalive_stopped", "warning"
    ORPHANS_NOT_REAPED = "orphans_not_reaped", "warning"
    NOT_SCHEDULED = "not_scheduled", "warning"
    NOT_LINGERING = "not_lingering", "warning"
    NO_ALERTS = "no_alerts", "warning"
    ALERTS_HAVE_LINKS = "alerts_have_links", "warning"
    ALERT_UNDELIVERED = "alert_undelivered", "warning"


Code = Reason | Failure  # Of an error.
