"""An HTTP reply, read within limits."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from .. import clock
from ..codes import Code, Reason
from ..errors import TRY_LATER, McpOAuthError
from ..models import parse_json
from ..redact import Redactor
from . import challenge

MIB = 1024 * 1024
DOCUMENT_LIMIT = 1 * MIB
MESSAGE_LIMIT = 16 * MIB

_PIECE = 64 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_LOST_BY_A_GATEWAY = (502, 504, 520, 524)  # The last two are Cloudflare's.
# How Express and Flask refuse a token: plain words typed as HTML, or their own error page.
_STOCK_401 = re.compile(rb"^[^<]*$|<(?:title|pre)>(?:401 )?unauthorized", re.IGNORECASE)


def too_large(limit: int) -> McpOAuthError:
    return McpOAuthError(
        Reason.TOO_LARGE,
        f"The reply is larger than the limit of {limit // MIB} MiB.",
        "Check the URL. If it is right, tell the server's operator.",
    )


class Reply:
    def __init__(self, response: httpx.Response, url: str, redactor: Redactor) -> None:
        self.url = url
        self.redactor = redactor  # It knows what the request sent, which the reply may echo.
        self.status = response.status_code
        self.headers = response.headers
        self.body = b""
        self.is_worth_resending = False  # A 429, and the host's pace now allows for it.
        self._response = response
        self._raw = response.iter_raw()

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()

    @property
    def is_page(self) -> bool:
        start = self.body[:512].lstrip()
        if start.startswith(b"<?xml"):  # S3 answers so for a path that does not exist.
            return b"<html" in start
        return start.startswith(b"<") or (self.media_type == "text/html" and start[:1] != b"{")

    @property
    def challenge(self) -> dict[str, str] | None:
        return challenge.for_oauth(challenge.header_in(self.headers))

    @property
    def date(self) -> float | None:
        return _http_date(self.headers.get("date", ""))

    @property
    def retry_after(self) -> float | None:
        """The wait that the server asks for, in seconds (RFC 9110 §10.2.3)."""
        asked = self.headers.get("retry-after", "").strip()
        if asked.isascii() and asked.isdigit():
            return float(asked[:9])
        moment = _http_date(asked)
        return moment - (self.date or clock.now()) if moment else None

    @property
    def summary(self) -> str:
        return f"{self.redactor.url(self.url)} answered {self.status}"

    def chunks(self, limit: int | None) -> Iterator[bytes]:
        total = 0
        for chunk in self._decompressed():
            total += len(chunk)
            if limit is not None and total > limit:
                raise too_large(limit)
            yield chunk

    def read(self, limit: int) -> None:
        received = bytearray()
        try:
            for chunk in self.chunks(limit):
                received += chunk
        finally:
            self.body = bytes(received)

    def discard_rest(self) -> None:
        """Read the reply to its end, which frees its connection for the next request."""
        with suppress(httpx.TransportError):
            for _ in self._raw:
                pass

    def json_object(self) -> dict[str, Any] | None:
        """Parse the body leniently: a stray byte in one field must not cost another's token."""
        document = parse_json(self.body.decode("utf-8-sig", errors="replace"), strict=False)
        return document if isinstance(document, dict) else None

    def outage(self) -> McpOAuthError | None:
        """Give the error for a reply that says nothing about what we asked."""
        if self.status == 429:
            return self._failure(Reason.RATE_LIMITED, "too many requests", TRY_LATER)
        if self.status >= 500 or self.status == 408:
            return self._failure(Reason.SERVER_ERROR, "a fault on its side", TRY_LATER)
        if self._is_blocked():
            remedy = "Try again later, or have this machine let through the firewall or proxy."
            return self._failure(Reason.FIREWALL, "a firewall or proxy page", remedy)
        return None

    def unexpected(self, wanted: str) -> McpOAuthError:
        if location := self.headers.get("location"):
            remedy = "No credential follows such a redirect. If the server moved, use its new URL."
            return self._failure(
                Reason.REDIRECTED, f"a redirect to {self.redactor.quote(location)}", remedy
            )
        kind = "a web page" if self.is_page else "a reply"
        if self.body.startswith((b"[", b"{")) and parse_json(self.body) is None:
            kind = "broken or too deeply nested JSON"
        return self._failure(Reason.UNEXPECTED_REPLY, f"{kind} in place of {wanted}", TRY_LATER)

    def _is_blocked(self) -> bool:
        if self.status == 407 or "cf-mitigated" in self.headers:
            return True
        if self.status not in (401, 403) or self.challenge is not None:
            return False
        return self.is_page and not (self.status == 401 and _STOCK_401.search(self.body[:1024]))

    def _failure(self, code: Code, what: str, remedy: str) -> McpOAuthError:
        return McpOAuthError(
            code,
            f"{self.summary}: {what}.",
            remedy,
            retry_after=self.retry_after,
            status=self.status,
            unanswered=self.status in _LOST_BY_A_GATEWAY or self._is_cut,
        )

    @property
    def _is_cut(self) -> bool:
        """Whether the body ended early. One that ends with its connection can still look whole."""
        return self.ok and self.body.lstrip()[:1] in (b"", b"{") and self.json_object() is None

    def _decompressed(self) -> Iterator[bytes]:
        # httpx inflates a whole chunk at once, however large the result.
        if self.headers.get("content-encoding", "").lower() not in ("gzip", "deflate"):
            for data in self._raw:
                yield data
            return
        inflater, declared = zlib.decompressobj(_GZIP_OR_ZLIB), self.headers.get("content-length")
        try:
            for data in self._raw:
                while not inflater.eof and (piece := inflater.decompress(data, _PIECE)):
                    yield piece
                    data = inflater.unconsumed_tail
                # A Content-Length may be that of the plain body, and the rest would never come.
                is_short = declared and self._response.num_bytes_downloaded < int(declared)
                if inflater.unused_data or (inflater.eof and is_short):
                    return
        except zlib.error:
            raise self.unexpected("compressed data") from None


def _http_date(text: str) -> float | None:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return None
