"""Says why an exchange failed. `where` is its URL, made fit to print."""

import re
import socket
import ssl

import httpx

from ..codes import Reason
from ..errors import TRY_LATER, McpOAuthError
from ..redact import Redactor

_NAME_THE_CA = "For a private CA, add it to the system's store, or set SSL_CERT_FILE to it."


def explain(error: httpx.TransportError, url: str, redactor: Redactor) -> McpOAuthError:
    where, why = redactor.url(url), redactor.quote(error)
    if isinstance(error, httpx.LocalProtocolError):
        return unsendable(where)
    if _caused_by(error, ssl.SSLError):
        remedy = f"{_NAME_THE_CA} The entry's ssl_verify can name it too, and comes first."
        return McpOAuthError(Reason.TLS, f"TLS with {where} failed: {why}.", remedy)
    if isinstance(error, httpx.ConnectError):
        remedy = "Check the URL and that the server is up, then try again."
        return McpOAuthError(Reason.UNREACHABLE, f"Cannot connect to {where}: {why}.", remedy)
    return McpOAuthError(Reason.CONNECTION_LOST, f"{where} broke off its reply: {why}.", TRY_LATER)


def is_hang_up(error: httpx.TransportError) -> bool:
    """Say whether the server reset or closed the connection, and did not just break HTTP."""
    if isinstance(error, httpx.RemoteProtocolError):
        return "disconnected" in str(error)  # httpcore has no type for it.
    return isinstance(error, httpx.ReadError | httpx.WriteError)


def of_proxy(
    error: httpx.TransportError | None, proxy: str, url: str, redactor: Redactor
) -> McpOAuthError:
    """Explain a request that got no further than the proxy. With no `error`, that was silent."""
    the_proxy, why = f"The proxy {proxy}", redactor.quote(error)
    remedy = "Check HTTPS_PROXY or ALL_PROXY, and that the proxy is up."
    if error is None:
        return McpOAuthError(Reason.TIMEOUT, f"{the_proxy} did not connect us in time.", remedy)
    if _caused_by(error, socket.gaierror):
        return McpOAuthError(Reason.DNS, f"{the_proxy} has a name that does not resolve.", remedy)
    if _caused_by(error, ssl.SSLError):
        return McpOAuthError(Reason.TLS, f"{the_proxy} failed at TLS: {why}.", _NAME_THE_CA)
    if not isinstance(error, httpx.ProxyError):
        return McpOAuthError(Reason.UNREACHABLE, f"{the_proxy} cannot be reached: {why}.", remedy)
    if re.search(r"^407|auth|password", str(error), re.IGNORECASE):
        remedy = "Put the user and password that it takes in HTTPS_PROXY or ALL_PROXY."
        return McpOAuthError(Reason.UNREACHABLE, f"{the_proxy} does not admit us: {why}.", remedy)
    return McpOAuthError(
        Reason.UNREACHABLE,
        f"{the_proxy} did not connect us to {redactor.url(url)}: {why}.",
        "Check that the proxy allows that host and can reach it, or list the host in NO_PROXY.",
    )


def timed_out(where: str, seconds: float | None) -> McpOAuthError:
    message = f"{where} did not answer within {seconds or 0:g} s."
    return McpOAuthError(Reason.TIMEOUT, message, TRY_LATER)


def unresolved(where: str) -> McpOAuthError:
    message = f"The name in {where} does not resolve."
    return McpOAuthError(Reason.DNS, message, "Check the URL and this machine's DNS.")


def unsendable(where: str) -> McpOAuthError:
    return McpOAuthError(
        Reason.BAD_HEADER,
        f"The request to {where} has a character that HTTP does not allow.",
        "Check the url and headers of the server's entry for line breaks and non-ASCII text.",
    )


def _caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    while error is not None and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error is not None
