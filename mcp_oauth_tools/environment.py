"""The variables that the proxy remembers, because agents pass few on to it."""

import os
from collections.abc import Iterable, Mapping

# A live variable outranks all the remembered ones of its group, whichever of them is read first.
_PROXY = ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
_EXEMPT = ("no_proxy", "NO_PROXY")
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")


def to_remember(environ: Mapping[str, str], also: Iterable[str]) -> dict[str, str]:
    live = _set(environ)
    values = {name: live[name] for name in (*_PROXY, *_EXEMPT, *also) if name in live}
    return values | {name: os.path.abspath(live[name]) for name in CA_VARIABLES if name in live}


def completed(environ: Mapping[str, str], remembered: Mapping[str, str]) -> dict[str, str]:
    """Give the live variables, and the remembered ones that those do not outrank."""
    live = _set(environ)
    outranked = {
        name
        for group in (_PROXY, _EXEMPT, CA_VARIABLES)
        if environ.keys() & group
        for name in group
    }
    return {name: value for name, value in remembered.items() if name not in outranked} | live


def _set(environ: Mapping[str, str]) -> dict[str, str]:
    """Give those with a value. An agent told to pass on one that it lacks passes the reference."""
    return {name: value for name, value in environ.items() if value not in ("", f"${{{name}}}")}
