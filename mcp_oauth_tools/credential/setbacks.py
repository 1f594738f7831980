"""Remembers the failures of a refresh token, so that a later refusal gets its true cause."""

from dataclasses import replace

from ..codes import Reason
from ..errors import McpOAuthError
from ..store.journal import Journal
from ..store.login import Login
from ..store.store import Store

_REFUSALS_THAT_MEAN_IT = 3
_LOSSES = {
    Reason.REFRESH_CUT_SHORT: "Our refresh was cut short before its result was saved",
    Reason.REPLY_LOST: "The reply to our refresh was lost on its way",
}


def note(store: Store, sent: Login, error: McpOAuthError) -> None:
    def change(journal: Journal) -> Journal:
        setback = journal.setback_of(sent.refresh_token)
        if error.unanswered:
            setback = setback.but(loss=setback.loss or Reason.REPLY_LOST)
        return journal.but(setback=setback.but(refusals=setback.refusals + _is_vague(error)))

    if error.unanswered or _is_vague(error):
        store.journal.note(change)


def explain(store: Store, sent: Login, error: McpOAuthError) -> McpOAuthError:
    setback = store.journal.load().setback_of(sent.refresh_token)
    keeps_repeating = _is_vague(error) and setback.refusals >= _REFUSALS_THAT_MEAN_IT
    if setback.loss and (keeps_repeating or error.code is Reason.GRANT_REFUSED):
        message = f"{_LOSSES[setback.loss]}, so we still have the old token. {error.message}"
        return replace(error, code=setback.loss, message=message)
    if keeps_repeating:
        message = f"{error.message} It has refused this refresh token {setback.refusals} times."
        return replace(error, code=Reason.REFUSAL_REPEATS, message=message)
    return error


def _is_vague(error: McpOAuthError) -> bool:
    """A refusal that names no cause, which is all that Metabase says of a dead grant."""
    if error.code is Reason.PROVIDER_REFUSED and error.status == 200:
        return True
    return error.code in (Reason.PROVIDER_REFUSED, Reason.UNEXPECTED_REPLY) and error.status in (
        400,
        401,
    )
