"""How to reach one MCP server and its provider: headers, TLS, proxies and patience."""

import functools
import os
import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from .. import urls
from ..codes import Reason
from ..environment import CA_VARIABLES
from ..errors import McpOAuthError
from ..redact import Redactor

_building = threading.Lock()


class Resend(Enum):
    """When a request that got a 429 is sent again."""

    NEVER = auto()
    IF_TOLD = auto()  # By a Retry-After.
    ALWAYS = auto()  # For one of many clients, who are the likely cause.


@dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """The headers go to the origin of `server_url` alone."""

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

    def ssl_context(self, scheme: str) -> ssl.SSLContext:
        verify = self.verify
        if scheme == "http" and verify is True and not self.client_cert:
            return _trusting_none()
        if verify is True:
            verify = next(filter(None, map(self.environ.get, CA_VARIABLES)), True)
        try:
            with _building:  # Loading the CA bundle takes tens of milliseconds: do it once.
                return _ssl_context(verify, self.client_cert)
        except OSError as error:
            raise McpOAuthError(
                Reason.TLS_CONFIG,
                "A CA bundle or client certificate cannot be loaded: "
                f"{self.redactor.quote(error)}.",
                "Check the entry's ssl_verify, client_cert and client_key, and SSL_CERT_FILE.",
            ) from None

    def proxy_for(self, url: str) -> str | None:
        # Loopback is the one place for plain HTTP, which a proxy could read.
        if urls.is_loopback(url):
            return None
        proxy = self._variable("https_proxy") or self._variable("all_proxy")
        _, host, port = urls.origin(url)
        exempt = {"no": self._variable("no_proxy")}
        if not proxy or proxy_bypass_environment(f"{host}:{port}", exempt):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _variable(self, name: str) -> str:
        return self.environ.get(name) or self.environ.get(name.upper(), "")


@functools.cache
def _trusting_none() -> ssl.SSLContext:
    """httpx wants a context even for plain HTTP, where no CA needs loading."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@functools.cache
def _ssl_context(verify: bool | str, client_cert: tuple[str, ...]) -> ssl.SSLContext:
    if isinstance(verify, bool):
        context = httpx.create_ssl_context(verify=verify, trust_env=False)
    elif os.path.isdir(verify):
        context = ssl.create_default_context(capath=verify)
    else:
        context = ssl.create_default_context(cafile=verify)
    if client_cert:
        certificate, key, passphrase = (*client_cert, "", "")[:3]
        # Given no passphrase at all, OpenSSL would prompt for one.
        context.load_cert_chain(certificate, key or None, passphrase)
    return context
