"""The proxy's line to the server: a pool of connections, and the login on every request."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ..codes import Failure, Reason
from ..credential.credential import Headers, Retry, is_unauthorized
from ..errors import TRY_LATER, McpOAuthError
from ..home.server import Server
from ..mcp.call import Call
from ..mcp.line import Exchange, HttpRequest, exchange_on
from ..provider.connection import connect
from ..transport.http import Http
from ..transport.settings import Resend
from .limits import Limits

_IDLE_CONNECTIONS = 8
_THE_SERVERS_OWN = (Reason.RPC_ERROR, Reason.SESSION_LOST, Failure.REJECTED)


class LoginLine:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._credential = limits.credential
        self._first: Http | None = None
        self._made_for: object = None  # Their cookies are one user's, like a session.
        self._idle: list[Http] = []
        self._lock = threading.RLock()

    @property
    def url(self) -> str:
        return self._limits.url

    @property
    def timeout(self) -> float:
        return self._credential.server.timeout

    @property
    def prefers_sse(self) -> bool:
        return self._credential.server.prefers_sse

    def for_one_session(self) -> "_SessionLine":
        return _SessionLine(self)

    def close(self) -> None:
        """Close the connections that are idle. A client that has gone leaves none open."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def open(
        self,
        call: Call,
        request: HttpRequest,
        before_each_try: Callable[[object], None] = lambda _: None,
    ) -> Iterator[Exchange]:
        retry = Retry(self._credential, self._limits.own)
        while True:
            server, signer = self._limits.server(), retry.signer
            headers = server.entry.headers if server.entry else {}
            user = self._credential.user, headers
            before_each_try(user)
            if isinstance(signer, Headers):  # This client's own go over the holder's.
                signer = Headers(headers)
            with (
                self._connection(server, user, call) as http,
                exchange_on(http, signer, call, request) as exchange,
            ):
                if exchange.refusal is None:
                    yield exchange
                    return
            if not retry.is_due(exchange.refusal):
                break
        if is_unauthorized(exchange.refusal):
            raise self._credential.as_verdict(exchange.refusal)
        if not (exchange.error_answer and exchange.refusal.code in _THE_SERVERS_OWN):
            raise exchange.refusal
        yield exchange

    @contextmanager
    def _connection(self, server: Server, user: object, call: Call) -> Iterator[Http]:
        url = self.url
        with self._lock:
            if self._first is None or (server.entry, user) != self._made_for:
                self._first = connect(server, url, resend_429=Resend.NEVER)
                self._made_for = server.entry, user
                self.close()
            http = self._idle.pop() if self._idle else self._first.sibling()
        is_fit = True
        try:
            yield http
        except McpOAuthError as error:
            is_fit = error.code is not Reason.TLS  # The next one reads the certificates again.
            raise
        finally:
            with self._lock:
                is_fit &= http.settings is self._first.settings
                if is_fit and not call.is_cancelled and len(self._idle) < _IDLE_CONNECTIONS:
                    self._idle.append(http)
                else:
                    http.close()


class _SessionLine:
    """The line of one session, which a server may tie to whoever opened it."""

    def __init__(self, line: LoginLine) -> None:
        self._line = line
        self._opened_by: object = None
        self.url = line.url
        self.timeout = line.timeout

    def open(self, call: Call, request: HttpRequest) -> AbstractContextManager[Exchange]:
        is_opening = self._opened_by is None

        def require_same_user(user: object) -> None:
            if is_opening:
                self._opened_by = user
            elif self._opened_by != user:
                message = "The session was that of an earlier login."
                raise McpOAuthError(Reason.SESSION_LOST, message, TRY_LATER)

        return self._line.open(call, request, require_same_user)
