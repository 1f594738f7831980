"""Makes a client's connections, each to an address that the guard has passed."""

from collections.abc import Callable
from typing import Any

import httpcore
import httpx

from .proxies import Proxy
from .settings import Settings
from .watchdog import Watchdog

# Shorter than servers keep an idle connection, so that no request goes down a closing one.
_IDLE_LIFE = 2

Addresses = Callable[[], list[str]]


class Transport(httpx.HTTPTransport):
    """A transport to one origin. httpx's would look the name up again, maybe to another address."""

    def __init__(
        self,
        settings: Settings,
        scheme: str,
        proxy: Proxy | None,
        addresses: Addresses,
        watchdog: Watchdog,
    ) -> None:
        trust = settings.proxy_context() if proxy and proxy.url.startswith("https:") else None
        self._pool = httpcore.ConnectionPool(
            ssl_context=settings.ssl_context(scheme),
            proxy=httpcore.Proxy(proxy.url, proxy.credentials, None, trust) if proxy else None,
            keepalive_expiry=_IDLE_LIFE,
            network_backend=_Dialer(addresses, watchdog, is_proxied=proxy is not None),
        )
        self._socks_errors: tuple[type[Exception], ...] = ()
        if proxy and proxy.url.startswith("socks"):
            from socksio import SOCKSError

            self._socks_errors = (SOCKSError,)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return super().handle_request(request)
        except self._socks_errors as error:  # httpcore lets these through.
            raise httpx.ProxyError("it does not speak SOCKS 5") from error

    def close_idle(self) -> None:
        for connection in self._pool.connections:
            if connection.is_idle():
                connection.close()


class _Dialer(httpcore.SyncBackend):
    def __init__(self, addresses: Addresses, watchdog: Watchdog, is_proxied: bool) -> None:
        self._addresses = addresses
        self._watchdog = watchdog
        self._is_proxied = is_proxied

    def connect_tcp(
        self, host: str, port: int, *more: Any, **options: Any
    ) -> httpcore.NetworkStream:
        checked = self._addresses()
        left = [host] if self._is_proxied else checked
        while True:
            try:
                stream = super().connect_tcp(left.pop(0), port, *more, **options)
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                if not left:
                    raise
            else:
                self._watchdog.watch(stream.get_extra_info("socket"))
                return stream
