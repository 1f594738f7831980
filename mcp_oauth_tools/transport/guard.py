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
        return []  # A proxy may still know the name. Without one, connecting reports the failure.


class Guard:
    """A public server may not point us at a private address, and none at a link-local one."""

    def __init__(
        self, server_url: str, resolver: Resolver = resolve, redactor: Redactor | None = None
    ) -> None:
        self._redactor = redactor or Redactor()
        self._server = urls.origin(server_url)
        self._resolve = resolver
        self._trusted = {self._server}
        self._server_seen_in_public = False
        self.allow_private = False

    def trust(self, url: str) -> None:
        """For an endpoint that the user named, or that a stored login was made with."""
        self._trusted.add(urls.origin(urls.require_secure(url, "address", self._redactor)))

    def check_url(self, url: str) -> None:
        urls.require_secure(url, "address", self._redactor)
        for address in self._resolve(urls.origin(url)[1]):
            self.check_address(url, address)

    def check_address(self, url: str, address: str) -> None:
        """Also called with the connected peer, since DNS may answer differently a second time."""
        ip = _parse(address)
        if ip.is_link_local:
            raise McpOAuthError(
                Reason.ADDRESS_REFUSED,
                f"{self._redactor.url(url)} is at a link-local address, where cloud "
                "credentials live.",
                "No option allows this. Tell the server's operator.",
            )
        if ip.is_global:
            self._server_seen_in_public |= urls.origin(url) == self._server
        elif not (self.allow_private or urls.origin(url) in self._trusted or self._is_inside()):
            raise McpOAuthError(
                Reason.ADDRESS_REFUSED,
                f"A public server points at {self._redactor.url(url)}, which is on a private "
                "network.",
                "If that is your own authorization server, name it with --issuer URL. That lets "
                "this server direct requests into your network, so ask the person first.",
                needs_person=True,
            )

    def _is_inside(self) -> bool:
        addresses = [_parse(address) for address in self._resolve(self._server[1])]
        public = self._server_seen_in_public or any(ip.is_global for ip in addresses)
        return bool(addresses) and not public


def _parse(address: str) -> _Address:
    ip = ipaddress.ip_address(address)
    if ip in _NAT64:
        return ipaddress.IPv4Address(ip.packed[-4:])
    return getattr(ip, "ipv4_mapped", None) or ip
