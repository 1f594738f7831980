"""The proxy's line to the server: a pool of connections, and the login on every request."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ..codes import Failure, Reason
from ..credential.credential import Credential, Retry, is_unauthorized
from ..errors import TRY_LATER, McpOAuthError
from ..home.server import Server
from ..mcp.call import Call
from ..mcp.line import Exchange, HttpRequest, exchange_on
from ..provider.connection import connect
from ..transport.http import Http
from ..transport.settings import Resend
from .limits import require_known

_IDLE_CONNECTIONS = 8
_THE_SERVERS_OWN = (Reason.RPC_ERROR, Reason.SESSION_LOST, Failure.REJECTED)


class LoginLine:
    def __init__(self, credential: Credential) -> None:
        self._credential = credential
        self._first: Http | None = None
        self._made_for: object = None  # Their cookies are one user's, like a session.
        self._checked: Server | None = None
        self._idle: list[Http] = []
        self._lock = threading.Lock()

    @property
    def url(self) -> str:
        return self._credential.url

    @property
    def timeout(self) -> float:
        return self._credential.server.timeout

    @property
    def prefers_sse(self) -> bool:
        return self._credential.server.prefers_sse

    def for_one_session(self) -> "_SessionLine":
        return _SessionLine(self, self._credential)

    @contextmanager
    def open(
        self, call: Call, request: HttpRequest, before_each_try: Callable[[], None] = lambda: None
    ) -> Iterator[Exchange]:
        retry = Retry(self._credential)
        while True:
            before_each_try()
            with (
                self._connection(call) as http,
                exchange_on(http, retry.signer, call, request) as exchange,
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
    def _connection(self, call: Call) -> Iterator[Http]:
        url, server = self.url, self._credential.server
        if server is not self._checked:
            require_known(server)
            self._checked = server
        with self._lock:
            if self._first is None or (server.entry, self._credential.user) != self._made_for:
                self._first = connect(server, url, resend_429=Resend.NEVER)
                self._made_for = server.entry, self._credential.user
                while self._idle:
                    self._idle.pop().close()
            http = self._idle.pop() if self._idle else self._first.sibling()
        try:
            yield http
        finally:
            with self._lock:
                is_current = http.settings is self._first.settings
                if is_current and not call.is_cancelled and len(self._idle) < _IDLE_CONNECTIONS:
                    self._idle.append(http)
                else:
                    http.close()


class _SessionLine:
    """The line of one session, which a server may tie to whoever opened it."""

    def __init__(self, line: LoginLine, credential: Credential) -> None:
        self._line = line
        self._credential = credential
        self._opened_by: object = None
        self.url = line.url
        self.timeout = line.timeout

    def open(self, call: Call, request: HttpRequest) -> AbstractContextManager[Exchange]:
        is_opening = self._opened_by is None

        def require_same_user() -> None:
            if is_opening:
                self._opened_by = self._credential.user
            elif self._opened_by != self._credential.user:
                message = "The session was that of an earlier login."
                raise McpOAuthError(Reason.SESSION_LOST, message, TRY_LATER)

        return self._line.open(call, request, require_same_user)
