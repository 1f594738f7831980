"""Reads what earlier versions wrote into the fields that hold it now."""

import re
from collections.abc import Iterable
from typing import Any

from ..codes import Verdict

_HABIT_OF_PHRASE = {
    "a form or broken JSON": "is_not_json",
    "a scope that is a list": "lists_scope",
    "a token type other than Bearer": "has_odd_token_type",
    "no refresh token": "omits_refresh_token",
    "scope needed on refresh": "needs_scope",
    "resource refused on refresh": "refuses_resource",
}


def of_pending(document: Any) -> Any:
    """Format 1 does not say which links were offered unasked, so none may replace what works."""
    links = document.get("links") if isinstance(document, dict) else None
    if not (isinstance(links, list) and document.get("format") == 1):
        return document
    cause = {"cause": {"shows_in_a_check": True}}
    return {**document, "links": [{**cause, **e} for e in links if isinstance(e, dict)]}


def of_journal(document: Any) -> Any:
    """Version 0.1.0 kept some things as phrases."""
    if not isinstance(document, dict):
        return document
    migrated = dict(document)
    if isinstance(phrases := document.get("reply_oddities"), list):
        migrated["habits"] = _habits(map(str, phrases))
    if isinstance(announced := document.get("announced"), dict):
        migrated["told"] = {audience: _news(str(text)) for audience, text in announced.items()}
    return migrated


def _habits(phrases: Iterable[str]) -> dict[str, object]:
    habits: dict[str, object] = {}
    for phrase in phrases:
        if phrase in _HABIT_OF_PHRASE:
            habits[_HABIT_OF_PHRASE[phrase]] = True
        elif status := re.fullmatch(r"status (\d+)", phrase):
            habits["status"] = status[1]
    return habits


def _news(text: str) -> dict[str, object]:
    """A verdict, and then the code of a finding or the time of the login."""
    news = text.removesuffix(" without a link")
    verdict, _, detail = news.partition(" ")
    subject = "finding" if verdict == Verdict.TOKEN_OK else "logged_in_at"
    more = {} if detail in ("", "None") else {subject: detail}
    return {"verdict": verdict, "lacks_link": news != text, **more}
