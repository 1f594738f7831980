"""What --verbose and a support report show of a reply's headers."""

import re
from collections.abc import Iterator

import httpx

from ..redact import MASK, Redactor
from . import challenge

_ID_HEADER = re.compile(
    r"(?:request|correlation|trace)-?id$|^(?:cf-ray|traceparent|x-amz-cf-id|x-vercel-id)$"
)
_ID = re.compile(r"[\w.:=;/+|-]{1,128}", re.ASCII)
# The others are prose, and a server may put anything in those.
_PLAIN_PARAMS = {"error": r"[a-z_]{1,40}", "scope": r"[\w.:/ -]{1,200}", "algs": r"[\w ]{1,100}"}
_ISSUED = re.compile(r"""(?:_token|_secret|device_code)"?\s*[:=]\s*"?([^"&\s]+)""")
_ERROR = re.compile(r'"error"\s*:\s*"([a-z_]{1,40})"')
_MOST_LINES = 10


def secrets_of(response: httpx.Response) -> Iterator[str]:
    """Give an exchange's secrets that are no part of the login: cookies, session and proof."""
    for cookie in response.headers.get_list("set-cookie"):
        yield cookie.partition(";")[0].partition("=")[2].strip('" ')
    for headers in (response.request.headers, response.headers):
        yield from filter(None, map(headers.get, ("mcp-session-id", "dpop")))
    for cookie in response.request.headers.get("cookie", "").split(";"):
        yield cookie.partition("=")[2].strip('" ')


def details(response: httpx.Response, body: bytes, redactor: Redactor) -> list[str]:
    """Give the lines to show, once the body is read: a header may echo a token that is in it."""
    text = body[:65536].decode(errors="replace")
    redactor = redactor.including(*_ISSUED.findall(text))

    def shown(value: str, shape: str | re.Pattern[str]) -> str:
        is_plain = re.fullmatch(shape, value) and "eyJ" not in value
        return value if is_plain and redactor.mask(value) == value else MASK

    lines = [
        f"{shown(name, _ID)}: {shown(value, _ID)}"
        for name, value in response.headers.multi_items()
        if _ID_HEADER.search(name)
    ]
    for each in challenge.parse(challenge.header_in(response.headers)):
        params = (
            f"{name}={redactor.url(value)}"
            if name == "resource_metadata" and re.fullmatch(r"https?://[\w.:/~-]+", value)
            else f"{shown(name, r'[a-z_]{1,30}')}={shown(value, _PLAIN_PARAMS.get(name, '(?!)'))}"
            for name, value in each.params.items()
        )
        lines.append(f"challenge: {shown(each.scheme, '[a-z]{1,12}')} {', '.join(params)}")
    lines += [f"error: {shown(code, _ID)}" for code in _ERROR.findall(text)[:1]]
    return [f"  {line.strip()}" for line in lines[:_MOST_LINES]]
