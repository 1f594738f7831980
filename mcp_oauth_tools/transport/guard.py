"""Decides which addresses a server may send us to."""

import ipaddress
import socket
from collections.abc import Callable

from .. import urls
from ..codes import Reason
from ..errors import McpOAuthError
from ..redact import Redactor

Resolver = Callable[[str], list[str]]
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_NAT64 = ipaddress.ip_network("64:ff9b::/96")  # RFC 6052: an IPv4 address within an IPv6 one.


def resolve(host: str) -> list[str]:
    try:
        return [str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []


class Guard:
    """Lets no public server point us at a private address, and no server at a link-local one."""

    def __init__(
        self, server_url: str, resolver: Resolver = resolve, redactor: Redactor | None = None
    ) -> None:
        self._redactor = redactor or Redactor()
        self._server = urls.origin(server_url)
        self._resolve = resolver
        self._trusted = {self._server}
        self.has_seen_server_in_public = False
        self.allow_private = False

    def trust(self, url: str) -> None:
        """Let an endpoint be private: the user named it, or a stored login was made with it."""
        self._trusted.add(urls.origin(urls.require_web_url(url, "address")))

    def addresses_of(self, url: str, is_proxied: bool = False) -> list[str]:
        """List those that we may connect to. There are none where the name does not resolve."""
        scheme, host, _ = urls.origin(url)
        found = {address: _parse(address) for address in self._resolve(host)}
        # A host on a LAN often has a link-local address too. A proxy might choose that one.
        usable = {address: ip for address, ip in found.items() if not ip.is_link_local}
        if usable != found and (is_proxied or not usable):
            raise McpOAuthError(
                Reason.ADDRESS_REFUSED,
                f"{self._redactor.url(url)} is at a link-local address, where cloud "
                "credentials live.",
                "No option allows this. Tell the server's operator.",
            )
        private = [address for address, ip in usable.items() if not ip.is_global]
        if scheme == "http" and usable and not private:
            raise McpOAuthError(
                Reason.INSECURE_URL,
                f"{self._redactor.url(url)} is plain HTTP to a public address.",
                "Use its https:// address. No option allows plain HTTP outside a private network.",
            )
        permitted = private if scheme == "http" else list(usable)
        self.has_seen_server_in_public |= permitted != private and urls.origin(url) == self._server
        if private and not (
            self.allow_private or urls.origin(url) in self._trusted or self._is_inside()
        ):
            raise McpOAuthError(
                Reason.ADDRESS_REFUSED,
                f"A public server points at {self._redactor.url(url)}, which is on a private "
                "network.",
                "If that is your own authorization server, repeat the login with --issuer ISSUER "
                "added. That lets this server direct requests into your network, so ask the person "
                "first.",
                needs_person=True,
            )
        return permitted

    def _is_inside(self) -> bool:
        scheme, host, _ = self._server
        are_private = [not _parse(address).is_global for address in self._resolve(host)]
        if scheme == "http":  # Its public addresses are never used.
            return any(are_private)
        return bool(are_private) and all(are_private) and not self.has_seen_server_in_public


def _parse(address: str) -> _Address:
    ip = ipaddress.ip_address(address)
    if ip in _NAT64:
        return ipaddress.IPv4Address(ip.packed[-4:])
    return getattr(ip, "ipv4_mapped", None) or ip
