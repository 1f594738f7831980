"""The HTTP client. One `Http` serves one server, on one thread at a time."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self
from urllib.parse import urljoin

import httpx

from .. import threads, urls
from ..codes import Reason
from ..errors import McpOAuthError
from ..redact import Secret
from ..version import VERSION
from . import failures, proxies
from .dialer import Transport
from .guard import Guard
from .pace import Pace
from .proxies import Proxy
from .reply import DOCUMENT_LIMIT, Reply
from .settings import Resend, Settings
from .trace import details, secrets_of
from .watchdog import Watchdog

_MAX_REDIRECTS = 5
_MOST_RESENDS = 6
_FIRST_OWN_PAUSE = 0.05
# Where only the proxy can look names up, our own lookup may hang rather than fail.
_LOOKUP_SHARE_BEHIND_A_PROXY = 0.1

# Cloudflare and CloudFront block a request that has no User-Agent.
_BASE_HEADERS = {
    "User-Agent": f"mcp-oauth/{VERSION}",
    "Accept": "application/json",
    # Some gateways compress a reply and keep its Content-Length, which cuts a short one off.
    "Accept-Encoding": "identity",
}
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.LocalProtocolError)


class Signer(Protocol):
    """Supplies the credential of a request."""

    @property
    def secrets(self) -> Iterable[str]: ...

    def headers(self, method: str, url: str) -> Mapping[str, str]: ...

    def wants_retry(self, status: int, headers: Mapping[str, str]) -> bool: ...


class _Outgoing(NamedTuple):
    """What a request sends, wherever it is redirected to."""

    method: str
    headers: Mapping[str, str]
    form: Mapping[str, str] | None
    content: bytes | None
    signer: Signer | None


class Http:
    def __init__(self, settings: Settings, guard: Guard | None = None) -> None:
        self.settings = settings
        self.redactor = settings.redactor
        self.redactor.add(*urls.keys_in(settings.server_url))
        self.guard = guard or Guard(settings.server_url, redactor=self.redactor)
        self.watchdog = Watchdog()
        self._cookies = httpx.Cookies()  # Load balancers pin an MCP session with one.
        self._transports: dict[urls.Origin, tuple[Transport, Proxy | None]] = {}
        self._awaited_proxy: Proxy | None = None  # One that has yet to connect us.
        self._has_dialed = False  # For the present request.
        self._paces: set[Pace] = set()
        self._resends = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for transport, _ in self._transports.values():
            transport.close()

    def sibling(self) -> "Http":
        """Make a client for a second exchange with the same server at the same time."""
        other = Http(self.settings, self.guard)
        other._cookies = self._cookies
        return other

    def require_secure(self, url: str, role: str) -> str:
        return urls.require_secure(url, role, self.redactor, self.settings.allows_http)

    def check_link(self, url: str, role: str) -> str:
        """Check an address that only a browser goes to, and which we therefore cannot guard."""
        if not urls.is_secure(url):
            self._look_up(self.require_secure(url, role), None)
        return url

    def check(self, url: str, role: str) -> None:
        """Raise now what a request to this URL would be refused for."""
        self._addresses(url, proxies.for_url(self.require_secure(url, role), self.settings.environ))

    def fetch(self, method: str, url: str, **request: Any) -> Reply:
        """Make one exchange whose reply is a small document. It takes the arguments of `open`."""
        reply = None
        try:
            with self.open(method, url, **request) as reply:
                reply.read(DOCUMENT_LIMIT)
            return reply
        except McpOAuthError as error:
            # The document is whole, and may hold the only copy of a rotated token.
            if (
                reply
                and error.code in (Reason.CONNECTION_LOST, Reason.TIMEOUT)
                and reply.json_object()
            ):
                return reply
            raise

    @contextmanager
    def open(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        form: Mapping[str, str] | None = None,
        content: bytes | None = None,
        signer: Signer | None = None,
        timeout: float | None = None,
        resend: bool = True,
    ) -> Iterator[Reply]:
        """Make one exchange, redirects and body included, under one deadline.

        A request that got a 429 is sent again at the host's pace. Without `resend`, that is left to
        the caller, whose proof or assertion has to be a new one.
        """
        values = (*(form or {}).values(), *(headers or {}).values())
        sent = (value for value in values if isinstance(value, Secret))
        self.redactor.add(*sent, *(signer.secrets if signer else ()))
        outgoing = _Outgoing(method, headers or {}, form, content, signer)
        pace = Pace.of(self.require_secure(url, "address"))
        self._paces.add(pace)
        try:
            while True:
                sent_at = pace.take_turn()
                self.watchdog.arm(timeout or self.settings.timeout)
                response, url = self._follow(url, outgoing)
                reply = Reply(response, url, self.redactor)
                with self._closing(response, reply):
                    reply.is_worth_resending = self._slows_down(pace, reply, sent_at)
                    if not (resend and reply.is_worth_resending):
                        yield reply
                        break
                self.watchdog.reset()
        except httpx.TransportError as error:
            is_unsent = self._awaited_proxy or isinstance(error, _UNSENT)
            raise replace(self._explain(error, url), unanswered=not is_unsent) from None
        else:
            # To a body that ends when its connection closes, our cut looks like the end.
            if self.watchdog.fired:
                raise replace(
                    failures.timed_out(self.redactor.url(url), self.watchdog.seconds),
                    unanswered=True,
                )
        finally:
            self.watchdog.reset()

    @contextmanager
    def _closing(self, response: httpx.Response, reply: Reply | None) -> Iterator[None]:
        try:
            yield
        finally:
            response.close()
            if trace := self.settings.trace:
                for line in details(response, reply.body if reply else b"", self.redactor):
                    trace(line)

    def _slows_down(self, pace: Pace, reply: Reply, sent_at: float) -> bool:
        asked, settings = reply.retry_after, self.settings
        resends, self._resends = self._resends, 0
        if reply.status != 429:
            pace.note_success()
            return False
        is_told = settings.resend_429 is Resend.IF_TOLD and asked is not None
        is_allowed = is_told or settings.resend_429 is Resend.ALWAYS
        is_short = (asked or 0) <= settings.timeout
        if not (is_allowed and is_short and resends < _MOST_RESENDS):
            return False
        pause = _FIRST_OWN_PAUSE * 2**resends if asked is None else asked
        if pace.note_refusal(sent_at, pause, settings.timeout):
            self._resends = resends + 1
        return self._resends > 0

    def _follow(self, url: str, outgoing: _Outgoing) -> tuple[httpx.Response, str]:
        signer, may_retry = outgoing.signer, True
        for _ in range(_MAX_REDIRECTS + 1):
            response = self._send(url, outgoing)
            if signer and signer.wants_retry(response.status_code, response.headers):
                target, may_retry = url if may_retry else None, False
            else:
                target = _redirect_target(url, outgoing, response)
            if target is None:
                return response, url
            with self._closing(response, None):
                url = target
        raise McpOAuthError(
            Reason.REDIRECTED,
            f"{self.redactor.url(url)} redirects more than the limit of {_MAX_REDIRECTS} times.",
            "Check the URL. If it is right, tell the server's operator.",
        )

    def _send(self, url: str, outgoing: _Outgoing) -> httpx.Response:
        method, headers, form, content, signer = outgoing
        self.require_secure(url, "address")
        try:
            merged = httpx.Headers(_BASE_HEADERS)
            if urls.same_origin(url, self.settings.server_url):
                merged.update(self.settings.headers)
            merged.update(headers)
            merged.update(signer.headers(method, url) if signer else {})
            request = httpx.Request(
                method, url, headers=merged, data=form, content=content, cookies=self._cookies
            )
        except (httpx.InvalidURL, UnicodeError):
            raise failures.unsendable(self.redactor.url(url)) from None
        (transport, proxy), self._awaited_proxy = self._transport(url), None
        request.extensions = {
            "timeout": {"connect": self.settings.timeout},
            "trace": partial(self._observe, proxy),
        }
        started = time.monotonic()
        if trace := self.settings.trace:
            trace(
                f"> {method} {self.redactor.url(url)}" + (f" [{', '.join(form)}]" if form else "")
            )
        self._has_dialed = False
        try:
            response = transport.handle_request(request)
        except httpx.TransportError as error:
            # A server may drop a kept connection unannounced, and a GET is safe (RFC 9110 §9.2.2).
            was_stale = failures.is_hang_up(error) and not (self._has_dialed or self.watchdog.fired)
            if not (was_stale and method == "GET"):
                raise
            transport.close_idle()  # So the next try dials, and is the last.
            return self._send(url, outgoing)
        response.request = request
        if "set-cookie" in response.headers:
            self._cookies.extract_cookies(response)
        if trace:
            self.redactor.add(*secrets_of(response))
            trace(f"< {response.status_code} in {(time.monotonic() - started) * 1000:.0f} ms")
        return response

    def _addresses(self, url: str, proxy: Proxy | None) -> list[str]:
        if not ((found := self._look_up(url, proxy)) or proxy):
            raise failures.unresolved(self.redactor.url(url))
        return found

    def _look_up(self, url: str, proxy: Proxy | None) -> list[str]:
        """Resolve the host on a thread that can be left behind: a lookup has no socket to cut."""
        lookup = threads.in_background(partial(self.guard.addresses_of, url, proxy is not None))
        share = _LOOKUP_SHARE_BEHIND_A_PROXY if proxy else 1
        try:
            return lookup.result(self.settings.timeout * share)
        except TimeoutError:
            return []

    def _transport(self, url: str) -> tuple[Transport, Proxy | None]:
        if (origin := urls.origin(url)) not in self._transports:
            proxy = proxies.for_url(url, self.settings.environ)
            addresses = partial(self._addresses, url, proxy)
            made = Transport(self.settings, origin[0], proxy, addresses, self.watchdog)
            self._transports[origin] = made, proxy
        return self._transports[origin]

    def _observe(self, proxy: Proxy | None, event: str, info: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.started"):
            self._awaited_proxy, self._has_dialed = proxy, True
        elif event in ("proxy.start_tls.started", "socks.start_tls.started"):
            self._awaited_proxy = None
        elif event.endswith("start_tls.complete"):
            # That has put a new socket in the old one's place.
            self.watchdog.watch(info["return_value"].get_extra_info("socket"))

    def _explain(self, error: httpx.TransportError, url: str) -> McpOAuthError:
        if proxy := self._awaited_proxy:
            is_silent = self.watchdog.fired or isinstance(error, httpx.TimeoutException)
            return failures.of_proxy(None if is_silent else error, proxy.url, url, self.redactor)
        if isinstance(error, httpx.ConnectTimeout):
            return failures.timed_out(self.redactor.url(url), self.settings.timeout)
        if self.watchdog.fired:
            return failures.timed_out(self.redactor.url(url), self.watchdog.seconds)
        return failures.explain(error, url, self.redactor)


def _redirect_target(url: str, outgoing: _Outgoing, response: httpx.Response) -> str | None:
    """Say where to go next. Only a plain GET, which carries no credential, may change origin."""
    is_get = outgoing.method == "GET"
    followed = (301, 302, 303, 307, 308) if is_get else (301, 307, 308)
    if response.status_code not in followed or "location" not in response.headers:
        return None
    try:
        target: str = urljoin(url, response.headers["location"])
    except ValueError:
        return None
    if not urls.is_web_url(target):
        return None
    target = urls.over_tls(target, url)  # LiteLLM needs that.
    may_leave = is_get and not (outgoing.signer or outgoing.headers)
    return target if may_leave or urls.same_origin(url, target) else None
