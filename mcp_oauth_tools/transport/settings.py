"""How to reach one MCP server and its provider: headers, TLS, proxies and patience."""

import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from ..codes import Reason
from ..environment import CA_VARIABLES
from ..errors import McpOAuthError
from ..redact import Redactor
from . import trust

_building = threading.Lock()


class Resend(StrEnum):
    """When a request that got a 429 is sent again."""

    NEVER = auto()
    IF_TOLD = auto()  # By a Retry-After.
    ALWAYS = auto()  # For one of many clients, who are the likely cause.


@dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """How to reach a server. The headers go to the origin of `server_url` alone."""

    server_url: str
    timeout: float
    headers: Mapping[str, str] = field(default_factory=dict)
    verify: bool | str = True
    client_cert: tuple[str, ...] = ()  # The certificate, then its key and the key's passphrase.
    environ: Mapping[str, str] = field(default_factory=dict)
    trace: Callable[[str], None] | None = None
    resend_429: Resend = Resend.IF_TOLD
    redactor: Redactor = field(default_factory=Redactor)
    token_user_agent: str | None = None
    allows_http: Callable[[], bool] = lambda: False  # Asked only once plain HTTP is met.

    def ssl_context(self, scheme: str) -> ssl.SSLContext:
        if scheme == "http" and self.verify is True and not self.client_cert:
            return trust.in_none()
        return self._context(self.verify, self.client_cert)

    def proxy_context(self) -> ssl.SSLContext:
        """Give a proxy's context. `verify` and the client's certificate are for the server only."""
        return self._context(True, ())

    def _context(self, verify: bool | str, client_cert: tuple[str, ...]) -> ssl.SSLContext:
        if verify is True:
            verify = next(filter(None, map(self.environ.get, CA_VARIABLES)), True)
        try:
            with _building:  # Loading the CAs takes tens of milliseconds: do it once.
                return trust.context(verify, client_cert)
        except OSError as error:
            raise McpOAuthError(
                Reason.TLS_CONFIG,
                "A CA bundle or client certificate cannot be loaded: "
                f"{self.redactor.quote(error)}.",
                "Check the entry's ssl_verify, client_cert and client_key, and SSL_CERT_FILE.",
            ) from None
