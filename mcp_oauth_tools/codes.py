"""The verdicts, the reasons behind each, and their exit codes."""

from collections.abc import Iterable
from enum import StrEnum


class Verdict(StrEnum):
    TOKEN_OK = "TOKEN_OK"
    REFRESH_FIXED = "REFRESH_FIXED"
    SESSION_REVOKED = "SESSION_REVOKED"
    REFRESH_DEAD = "REFRESH_DEAD"
    SCOPE_MISSING = "SCOPE_MISSING"
    NOT_LOGGED_IN = "NOT_LOGGED_IN"
    SETUP_BROKEN = "SETUP_BROKEN"
    INCONCLUSIVE = "INCONCLUSIVE"


GOOD = (Verdict.TOKEN_OK, Verdict.REFRESH_FIXED)
DEAD = (Verdict.SESSION_REVOKED, Verdict.REFRESH_DEAD)
NEEDS_LOGIN = (*DEAD, Verdict.SCOPE_MISSING, Verdict.NOT_LOGGED_IN)

_REASONS = {
    Verdict.TOKEN_OK: "accepted unproven refreshed_elsewhere key_accepted no_login_needed",
    Verdict.REFRESH_FIXED: "token_rejected token_expired token_expiring",
    Verdict.SESSION_REVOKED: "new_token_rejected",
    Verdict.REFRESH_DEAD: """
        grant_refused client_refused no_refresh_token issuer_changed key_rejected
        refresh_cut_short reply_lost refusal_repeats
    """,
    Verdict.SCOPE_MISSING: "insufficient_scope",
    Verdict.NOT_LOGGED_IN: "no_token",
    Verdict.SETUP_BROKEN: """
        file_corrupt file_too_large file_unreadable unreadable_by_gateway store_unwritable
        link_refused format_too_new client_missing client_mismatch credential_file
        config_invalid variable_unset name_collision tls_config proxy_config bad_header
        wrong_url url_unknown url_changed invalid_url insecure_url address_refused
        token_endpoint_unknown endpoint_moved invalid_target invalid_scope rejected_after_login
        foreign_audience login_copied
    """,
    Verdict.INCONCLUSIVE: """
        dns tls timeout unreachable connection_lost server_error rate_limited firewall forbidden
        redirected too_large unexpected_reply rpc_error session_lost provider_refused
        lock_timeout too_many_tasks worker_failed interrupted refresh_skipped internal_error
    """,
}
VERDICT_OF = {reason: verdict for verdict, words in _REASONS.items() for reason in words.split()}

# An access token outlives these for a while, so only a refresh can show that they are over.
REFUSALS = ("grant_refused", "client_refused", "refresh_cut_short", "reply_lost", "refusal_repeats")

_EXIT_PRIORITY = (4, 5, 3, 6)


def exit_code(verdict: str | None, written: bool = True) -> int:
    if verdict in NEEDS_LOGIN:
        return 4
    if verdict == Verdict.REFRESH_FIXED:
        return 0 if written else 3
    return 5 if verdict == Verdict.SETUP_BROKEN else 6 if verdict == Verdict.INCONCLUSIVE else 0


def worst(exit_codes: Iterable[int]) -> int:
    present = set(exit_codes)
    return next((code for code in _EXIT_PRIORITY if code in present), 0)
