"""Says why an exchange failed. `where` is its URL, made fit to print."""

import socket
import ssl

import httpx

from ..codes import Reason
from ..errors import TRY_LATER, McpOAuthError
from ..redact import Redactor


def explain(error: httpx.TransportError, url: str, redactor: Redactor) -> McpOAuthError:
    where, why = redactor.url(url), redactor.quote(error)
    if isinstance(error, httpx.LocalProtocolError):
        return unsendable(where)
    if _caused_by(error, socket.gaierror):
        return unresolved(where)
    if _caused_by(error, ssl.SSLError):
        remedy = "For a private CA, set the entry's ssl_verify, or SSL_CERT_FILE, to it."
        return McpOAuthError(Reason.TLS, f"TLS with {where} failed: {why}.", remedy)
    if isinstance(error, httpx.ConnectError | httpx.ProxyError):
        remedy = "Check the URL and that the server is up, then try again."
        return McpOAuthError(Reason.UNREACHABLE, f"Cannot connect to {where}: {why}.", remedy)
    return McpOAuthError(Reason.CONNECTION_LOST, f"{where} broke off its reply: {why}.", TRY_LATER)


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
