"""Checking and comparing URLs. They stay strings: issuers and resources are sent as published."""

import base64
import ipaddress
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote_plus, unquote_to_bytes, urlsplit, urlunsplit

from pydantic_core import Url

from . import redact
from .codes import Reason
from .errors import McpOAuthError
from .redact import Redactor

_DEFAULT_PORTS = {"http": 80, "https": 443}
_UNSAFE = re.compile(r"[\s\\\"<>`]")
_REFERENCE = re.compile(r"\$\{|\{(?:env|file):")  # The second kind is OpenCode's.
_LONG_WORD = re.compile(r"[\w.~%=+-]{20,}")
_LONGEST = 8192

Origin = tuple[str, str, int]


class Param(NamedTuple):
    """One parameter of a query."""

    name: str
    value: str
    text: str

    @property
    def may_be_secret(self) -> bool:
        return redact.may_be_secret(self.name, self.value)


def is_web_url(url: str) -> bool:
    if len(url) > _LONGEST or _UNSAFE.search(url) or not url.isprintable():
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in _DEFAULT_PORTS and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_address(word: str) -> bool:
    """Say whether a word that may be a server's name is meant as its URL."""
    return "://" in word or re.match(r"\W?[\w-]+(?:[.:][\w-]+)+/", word) is not None


def origin(url: str) -> Origin:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or _DEFAULT_PORTS[parts.scheme]


def same_origin(one: str, other: str) -> bool:
    return is_web_url(one) and is_web_url(other) and origin(one) == origin(other)


def root(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def bare(url: str) -> str:
    """Give the URL without userinfo, query and fragment, which may hold a key."""
    return root(url) + urlsplit(url).path


def keys_in(url: str) -> list[redact.Secret]:
    """List the credentials in a URL's userinfo and query."""
    parts = urlsplit(url if is_web_url(url) else "")
    named = (value for name, value in parse_qsl(parts.query) if redact.is_secret_name(name))
    return [redact.Secret(key) for key in (parts.password or parts.username, *named) if key]


def random_words(text: str) -> list[str]:
    """List those of a URL's path. Without OAuth, one may be what admits a caller (Zapier)."""
    return [word for word in _LONG_WORD.findall(text) if re.search(r"[A-Z\d]", word)]


def params(url: str | None) -> list[Param]:
    """List the parameters of a URL's query, each with the text that it is written as."""
    pieces = filter(None, (url or "").partition("#")[0].partition("?")[2].split("&"))
    parts = (piece.partition("=") for piece in pieces)
    return [
        Param(unquote_plus(name), unquote_plus(value), name + sign + value)
        for name, sign, value in parts
    ]


def with_params(url: str, more: Iterable[Param]) -> str:
    """Add to a URL's query those parameters whose names it lacks."""
    own = params(url)
    added = [each for each in dict.fromkeys(more) if all(each.name != p.name for p in own)]
    if not added:
        return url
    return f"{re.split('[?#]', url)[0]}?{'&'.join(each.text for each in (*own, *added))}"


def contested(one: Sequence[Param], other: Sequence[Param]) -> str | None:
    """Name a parameter to which the two give different values."""

    def values(name: str, among: Sequence[Param]) -> set[str]:
        return {each.value for each in among if each.name == name}

    shared = (each.name for each in one if values(each.name, other))
    return next((name for name in shared if values(name, one) != values(name, other)), None)


def extends(url: str, base: str) -> bool:
    """Say whether `url` is `base`, with at most some more parameters."""
    own, needed = params(url), params(base)
    has_all = {each.name for each in needed} <= {each.name for each in own}
    return same_server(url, base) and has_all and not contested(own, needed)


def basic_authorization(url: str) -> str | None:
    """Give a URL's user and password as an Authorization header (RFC 7617)."""
    parts = urlsplit(url if is_web_url(url) else "")
    if not (parts.username or parts.password):
        return None
    pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return f"Basic {base64.b64encode(pair).decode()}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_secure(url: str) -> bool:
    return is_web_url(url) and (urlsplit(url).scheme == "https" or is_loopback(url))


def covers(resource: str, url: str) -> bool:
    """Say whether `resource` is `url` or a parent of it on the same origin."""
    if not same_origin(resource, url):
        return False
    parent, path = (urlsplit(each).path.rstrip("/") + "/" for each in (resource, url))
    return path.startswith(parent)


def same_server(one: str, other: str) -> bool:
    return covers(one, other) and covers(other, one)


def same_endpoint(one: str, other: str) -> bool:
    """Say whether both are one server, with one query."""
    # The query counts too: Supabase picks the project by it, and whether it may be written to.
    queries = (sorted(parse_qsl(urlsplit(url).query, True)) for url in (one, other))
    return same_server(one, other) and next(queries) == next(queries)


def stored_issuer(issuer: str) -> str:
    """Spell an issuer as pydantic, and so Hermes, does: a lower-case host and no default port."""

    with suppress(ValueError):
        return str(Url(issuer)).rstrip("/") + ("/" if issuer.endswith("/") else "")
    return issuer


def same_issuer(one: str, other: str) -> bool:
    """Compare stored issuers only. Hermes respells one, and adds a slash to a bare origin."""
    return one == other or stored_issuer(one).rstrip("/") == stored_issuer(other).rstrip("/")


def require_web_url(url: str, role: str) -> str:
    if not is_web_url(url):
        raise McpOAuthError(
            Reason.INVALID_URL,
            f"The {role} is not an http(s) URL.",
            "Correct it. A server's URL looks like https://mcp.example.com/mcp.",
        )
    return url


def require_plain(url: str) -> str:
    """Raise if a URL for a config has a reference, which an agent would fill with its secrets."""
    if _REFERENCE.search(url):
        raise McpOAuthError(
            Reason.INVALID_URL,
            "The server URL refers to a variable or a file, which would send a secret there.",
            "Give the URL itself. If it does need a secret, the operator writes its entry by "
            "hand, and logs in by the name alone.",
        )
    return url


def require_secure(url: str, role: str, redactor: Redactor, allows_http: Callable[[], bool]) -> str:
    if not (is_secure(require_web_url(url, role)) or allows_http()):
        raise McpOAuthError(
            Reason.INSECURE_URL,
            f"The {role} {redactor.url(url)} is plain HTTP, where credentials travel in the clear.",
            "Use its https:// address. Or, on a private network such as Docker's or a tailnet, "
            "repeat the login with --allow-http added. For a login that is already stored, run "
            "diagnose with --write --allow-http. Whoever can listen on that network can then take "
            "the login: ask the person first.",
            needs_person=True,
        )
    return url


def over_tls(url: str, known: str) -> str:
    """Give `url` at the HTTPS origin of `known`, if it names that place as http://."""
    # Behind a TLS terminator a server often names its own address as http://. Stay on ours.
    if not (is_web_url(url) and is_web_url(known)):
        return url
    (scheme, host, port), named = origin(known), urlsplit(url)
    is_same_place = named.hostname == host and named.port in (None, port)
    if not (is_same_place and (scheme, named.scheme) == ("https", "http")):
        return url
    return root(known) + url[len("http://") + len(named.netloc) :]


def as_typed(text: str) -> str:
    """Read a server's URL as people type or paste it: padded, quoted, capitalised or schemeless."""
    url = text.strip().strip("<>\"'`\u201c\u201d\u2018\u2019\u200b\ufeff").strip()
    # Without a dot or a port this is no host, and may be a key typed in the wrong place.
    if "://" not in url and re.match(r"(?i)localhost\b|[^/]*[.:]", url):
        local = is_web_url(f"http://{url}") and is_loopback(f"http://{url}")
        url = f"{'http' if local else 'https'}://{url}"
    parts = urlsplit(require_plain(require_web_url(url, "server URL")))
    userinfo, at, host = parts.netloc.rpartition("@")
    return urlunsplit(parts._replace(netloc=userinfo + at + host.lower(), fragment=""))
