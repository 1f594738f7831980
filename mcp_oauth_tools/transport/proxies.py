"""Which proxy a request goes through, by HTTPS_PROXY, ALL_PROXY and NO_PROXY."""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from .. import urls
from ..codes import Reason
from ..errors import McpOAuthError

# httpcore has a SOCKS proxy look the name up, whichever of these it is called.
_SCHEMES = {"http": "http", "https": "https"} | dict.fromkeys(
    ("socks", "socks5", "socks5h"), "socks5"
)
_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>.+)\]|(?P<host>[^:]+))(?::(?P<port>\d+))?")


class Proxy(NamedTuple):
    url: str  # Without the credentials, and so fit to print.
    credentials: tuple[bytes, bytes] | None

    def __repr__(self) -> str:
        return self.url


def for_url(url: str, environ: Mapping[str, str]) -> Proxy | None:
    scheme, host, port = urls.origin(url)
    # A proxy could read plain HTTP, and has a loopback of its own.
    if scheme == "http" or urls.is_loopback(url):
        return None
    named = _variable(environ, "https_proxy") or _variable(environ, "all_proxy")
    exempt = re.findall(r"[^\s,;]+", _variable(environ, "no_proxy").lower())
    if not named or any(_covers(entry, host.rstrip("."), port) for entry in exempt):
        return None
    return _parse(named)


def _variable(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name) or environ.get(name.upper(), "")).strip()


def _covers(entry: str, host: str, port: int) -> bool:
    """Match an entry of NO_PROXY: `*`, a domain, an address or a range, perhaps with a port."""
    entry = entry.rpartition("://")[2].rstrip("/")
    if parts := _HOST_AND_PORT.fullmatch(entry):
        if parts["port"] not in (None, str(port)):
            return False
        entry = parts["ipv6"] or parts["host"]
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*').strip('.')}")


def _parse(named: str) -> Proxy:
    with suppress(ValueError, KeyError):
        parts = urlsplit(named if "://" in named else f"http://{named}")
        scheme, host = _SCHEMES[parts.scheme], parts.hostname or ""
        address = f"{f'[{host}]' if ':' in host else host}:{parts.port or _PORTS[scheme]}"
        # With a "/" in the password, part of that would pass for the host.
        is_whole = named.count("@") == parts.netloc.count("@")
        user, password = (unquote_to_bytes(each or "") for each in (parts.username, parts.password))
        fits = scheme != "socks5" or max(len(user), len(password)) < 256  # RFC 1929 §2.
        if (
            is_whole
            and fits
            and host.encode("idna").decode() == host
            and urls.is_web_url(f"http://{address}")
        ):
            return Proxy(f"{scheme}://{address}", (user, password) if user or password else None)
    raise McpOAuthError(
        Reason.PROXY_CONFIG,
        "The proxy in HTTPS_PROXY or ALL_PROXY cannot be used.",
        "Give an http://, https:// or socks5:// URL, with any password percent-encoded.",
    )
