"""The token endpoint: one request serves every grant."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from .. import clock
from ..errors import McpOAuthError
from ..models import Habits, Tokens, claims_of, parse_json
from .client_auth import Caller, Form, ProviderAnswer
from .refusal import Refusal

# Giving up on a request that spends something loses what it bought, so --timeout has no say.
SPENDING_TIMEOUT = 60
_SHORTEST_TRY = 1

_ISSUED_FIELDS = ("access_token", "token_type", "expires_in", "refresh_token", "scope")


class Issued(NamedTuple):
    tokens: Tokens
    habits: Habits
    id_claims: dict[str, Any]  # Of any ID token, which is not kept.


def request(
    caller: Caller, grant: Callable[[], Form], amend: Callable[[Refusal], bool] = lambda _: False
) -> Issued:
    """Ask for tokens, and give whatever was issued, however odd the rest of the reply.

    `grant` is called for each try, since an assertion may be good only once. `amend` may change it
    after a refusal. The error is `unanswered` if any try may have spent the grant.
    """
    deadline, was_lost = time.monotonic() + SPENDING_TIMEOUT, False
    timeout: float = SPENDING_TIMEOUT
    while True:
        form, refusal = grant(), None
        try:
            asked_at = clock.now()
            answer = caller.post(caller.metadata.token_endpoint, form, timeout)
            refusal = answer.refusal
            return _issued(answer, asked_at)
        except McpOAuthError as error:
            if refusal and amend(refusal):
                continue
            # The next run would send the same token, and a provider's grace for it lasts seconds.
            timeout = deadline - time.monotonic()
            if was_lost or not error.unanswered or timeout < _SHORTEST_TRY:
                raise replace(error, unanswered=was_lost or error.unanswered) from None
            was_lost = True


def _issued(answer: ProviderAnswer, asked_at: float) -> Issued:
    fields = _user_fields(answer) or answer.fields
    tokens = Tokens.model_validate({name: fields.get(name) for name in _ISSUED_FIELDS})
    id_token = str(fields.get("id_token") or "")
    answer.reply.redactor.add(*tokens.secrets(), id_token)
    if not answer.reply.ok or not (tokens.access_token or tokens.refresh_token):
        raise answer.failure("tokens")
    # Some providers say 0 for a token that does not expire.
    life = tokens.expires_in or None
    if life is None and (expiry := tokens.claimed_expiry):  # As at Salesforce.
        life = max(int(expiry - (answer.reply.date or asked_at)), 0) or None
    tokens = tokens.but(expires_in=life, expires_at=life and asked_at + life)
    return Issued(tokens, _habits(answer), claims_of(id_token))


def _user_fields(answer: ProviderAnswer) -> dict[str, Any] | None:
    """Give the person's token that Slack nests. Its MCP server refuses the bot's, beside it."""
    nested = answer.fields.get("authed_user")
    return nested if isinstance(nested, dict) and nested.get("access_token") else None


def _habits(answer: ProviderAnswer) -> Habits:
    fields, reply = answer.fields, answer.reply
    return Habits(
        status=reply.status,
        is_not_json=parse_json(reply.body) is None,
        lists_scope=isinstance(fields.get("scope"), list),
        has_odd_token_type=str(fields.get("token_type", "bearer")).lower() != "bearer",
        nests_token=_user_fields(answer) is not None,
    )
