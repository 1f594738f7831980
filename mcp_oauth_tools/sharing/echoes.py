"""Takes our own credentials out of what a server says, and leaves all else as it is."""

import json
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, urlsplit

from ..redact import MASK
from ..servers.server import Server
from ..store.login import Login

_SHORTEST = 12  # A shorter value would match innocent text.
_MOST = 200  # The oldest go first, and those expired long ago.

# A diagnosis hides whatever may be a secret. A result has to stay whole, so this is stricter.
_CREDENTIAL = re.compile(
    r"(?:auth|authorization|authentication|key|token|secret|password|cookie|credentials?)\b"
)
_LABEL = re.compile(
    r"\b(?:e?mail|id|name|user|username|type|method|url)$"
    r"|(?:project|space|issue|board|repo|team|tenant|org|organi[sz]ation|idempotency|partition"
    r"|routing|cache|sort) ?keys?$"
)


class Echoes:
    def __init__(self) -> None:
        self._known: tuple[bytes, ...] = ()

    def learn(self, server: Server, login: Login, url: str) -> None:
        """Earlier ones are kept, since a token may outlive its refresh."""
        values = (each for each in _credentials(server, login, url) if len(each) >= _SHORTEST)
        current = [json.dumps(value)[1:-1].encode() for value in values]
        self._known = tuple(dict.fromkeys([*current, *self._known]))[:_MOST]

    def mask(self, encoded_json: bytes) -> bytes:
        for secret in self._known:
            encoded_json = encoded_json.replace(secret, MASK.encode())
        return encoded_json


def _credentials(server: Server, login: Login, url: str) -> Iterator[str]:
    if login.tokens:
        yield from login.tokens.secrets()
    parts, entry = urlsplit(url), server.entry
    yield parts.password or ""
    named = parse_qsl(parts.query)
    if entry:
        named += [*entry.headers.items(), *entry.url_variables.items()]
    for name, value in named:
        words = re.sub(r"[\W_]+", " ", name).lower()
        if _CREDENTIAL.search(words) and not _LABEL.search(words):
            yield re.sub(r"^[A-Za-z]+ +(?=\S+$)", "", value)  # Less its scheme, such as Bearer.
            yield from re.findall(r"=([^;]+)", value) if "cookie" in words else ()
