"""The proxy's line to the server: a pool of connections, and the login on every request."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ...agents.entry import Entry
from ...codes import Failure, Reason
from ...mcp.call import Call
from ...mcp.line import Exchange, HttpRequest, exchange_on
from ...servers.connection import connect
from ...transport.http import Http
from ...transport.settings import Resend
from ..credential import Credential
from ..retry import Retry, is_unauthorized

_IDLE_CONNECTIONS = 8
_THE_SERVERS_OWN = (Reason.RPC_ERROR, Reason.SESSION_LOST, Failure.REJECTED)


class LoginLine:
    def __init__(self, credential: Credential) -> None:
        self._credential = credential
        self._first: Http | None = None
        self._entry: Entry | None = None  # The one that the connections were made for.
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

    @contextmanager
    def open(self, call: Call, request: HttpRequest) -> Iterator[Exchange]:
        retry = Retry(self._credential)
        while True:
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
        with self._lock:
            if self._first is None or server.entry != self._entry:
                self._first = connect(server, url, resend_429=Resend.NEVER)
                self._entry = server.entry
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
