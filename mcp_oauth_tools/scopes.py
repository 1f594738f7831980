"""Scopes: space-separated words (RFC 6749 §3.3), kept in the order they came."""

import re

from .redact import Redactor

OFFLINE = "offline_access"

_WORD = re.compile(r"[!#-\[\]-~]{1,256}")
_MARKUP = re.compile(r"[`<>\[\]]")


def split(scope: str | None) -> list[str]:
    return [word for word in (scope or "").split() if _WORD.fullmatch(word)]


def union(*scopes: str | None) -> str | None:
    return " ".join(dict.fromkeys(word for scope in scopes for word in split(scope))) or None


def includes(scope: str | None, part: str | None) -> bool:
    return set(split(part)) <= set(split(scope))


def without_offline(scope: str | None) -> str | None:
    return " ".join(word for word in split(scope) if word != OFFLINE) or None


def shown(scope: str | None, redactor: Redactor) -> str | None:
    """Give the words of a server's scope that are fit to print or to put in a command."""
    words = [word for word in split(scope)[:200] if not _MARKUP.search(word)]
    return " ".join(word for word in words if redactor.mask(word) == word) or None
