"""Reads WWW-Authenticate (RFC 9110 §11.6.1), sloppy quoting and several challenges included."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_PART = re.compile(
    r"""(?P<name>[^\s,;="']+)
        (?:\s*=\s*(?:"(?P<quoted>(?:[^"\\]|\\.)*)"?|'(?P<single>[^']*)'|(?P<bare>[^\s,;]*)))?""",
    re.VERBOSE,
)
ONLY_DPOP = "only DPoP"  # Among the parameters, where no bearer token is asked for.
_SCHEMES = ("bearer", "dpop", "basic", "digest", "negotiate", "ntlm")


class Challenge(NamedTuple):
    scheme: str
    params: dict[str, str]


def parse(header: str) -> list[Challenge]:
    challenges: list[Challenge] = []
    in_bare_scope = False
    end = 0
    for part in _PART.finditer(header):
        name, after_comma, end = part["name"], "," in header[end : part.start()], part.end()
        if part.lastgroup != "name":
            if not challenges:
                challenges.append(Challenge("bearer", {}))
            value = re.sub(r"\\(.)", r"\1", part["quoted"] or "") or part["single"] or part["bare"]
            _add(challenges[-1].params, name.lower(), value or "")
            in_bare_scope = name.lower() == "scope" and part.lastgroup == "bare"
        elif not challenges or after_comma or name.lower() in _SCHEMES:
            challenges.append(Challenge(name.lower().rstrip(":"), {}))
            in_bare_scope = False
        elif in_bare_scope:
            challenges[-1].params["scope"] += f" {name}"
    return challenges


def header_in(headers: Mapping[str, str]) -> str:
    """Give WWW-Authenticate, also as AWS API Gateway renames the one that a Lambda sets."""
    names = ("www-authenticate", "x-amzn-remapped-www-authenticate")
    return ", ".join(filter(None, map(headers.get, names)))


def for_oauth(header: str) -> dict[str, str] | None:
    """Give the parameters of the Bearer and DPoP challenges together, or None with neither."""
    found = [each for each in parse(header) if each.scheme in ("bearer", "dpop")]
    if not found:
        return None
    params = {ONLY_DPOP: ""} if all(each.scheme == "dpop" for each in found) else {}
    for each in found:
        for name, value in each.params.items():
            _add(params, name, value)
    return params


def _add(params: dict[str, str], name: str, value: str) -> None:
    """Keep the first value. But Sentry names its metadata twice, so keep all of those, as words."""
    if name == "resource_metadata" and name in params:
        params[name] += f" {value}"
    params.setdefault(name, value)
