"""Takes our own credentials out of what a server says, and leaves all else as it is."""

import re
import threading
from collections.abc import Iterator
from urllib.parse import parse_qsl, urlsplit

from .. import exact_json
from ..home.server import Server
from ..redact import MASK
from ..store.login import Login

_SHORTEST = 12  # A shorter value would match innocent text.
_MOST = 200  # The oldest go first, and those expired long ago.

# A diagnosis hides whatever may be a secret. A result has to stay whole, so this is stricter.
_CREDENTIAL = re.compile(
    r"(?:authorization|authentication|key|token|secret|password|cookie|credentials?)\d*\b|auth$"
)
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{20}")
_JSON_VALUE = re.compile(rb'"(?:[^"\\]|\\.)*+"|[\d.eE+-]{12,}')
_LABEL = re.compile(
    r"\b(?:e?mail|id|name|user|username|type|method|url)$"
    r"|(?:project|space|issue|board|repo|team|tenant|org|organi[sz]ation|idempotency|partition"
    r"|routing|cache|sort) ?keys?$"
)


class Echoes:
    """The credentials that this process has sent, and that a server may repeat."""

    def __init__(self) -> None:
        self._known: tuple[bytes, ...] = ()
        self._learning = threading.Lock()

    def learn(self, server: Server, login: Login, url: str) -> None:
        """Add the present credentials. Earlier ones stay, since a token may outlive its refresh."""
        values = (each for each in _credentials(server, login, url) if len(each) >= _SHORTEST)
        current = [exact_json.encode(value)[1:-1] for value in values]
        with self._learning:
            self._known = tuple(dict.fromkeys([*current, *self._known]))[:_MOST]

    def encode(self, message: object) -> bytes:
        """Give a message as JSON, in the very bytes that it came as unless it has a credential."""
        data = exact_json.encode(message)
        # PHP escapes a slash, and .NET a plus sign, either of which a token may have.
        if isinstance(message, exact_json.Verbatim) and (b"\\u" in data or b"\\/" in data):
            plain = exact_json.encode(dict(message))
            if any(secret in plain for secret in self._known):
                data = plain
        return self._masked(data)

    def _masked(self, encoded_json: bytes) -> bytes:
        echoed = [secret for secret in self._known if secret in encoded_json]

        def masked(found: re.Match[bytes]) -> bytes:
            value = found[0]
            for secret in echoed:
                value = value.replace(secret, MASK.encode())
            # A key of digits may come back as a number, and what is left has to be JSON.
            return value if value == found[0] or value.startswith(b'"') else b'"%s"' % value

        return _JSON_VALUE.sub(masked, encoded_json) if echoed else encoded_json


def _credentials(server: Server, login: Login, url: str) -> Iterator[str]:
    if login.tokens:
        yield from login.tokens.secrets()
    parts, entry = urlsplit(url), server.entry
    yield parts.password or ""
    named = parse_qsl(parts.query)
    if entry:
        named += [
            *entry.headers.items(),
            *entry.given_headers.items(),
            *entry.url_variables.items(),
        ]
    for name, value in named:
        words = re.sub(r"[\W_]+", " ", name).lower()
        is_label = _LABEL.search(words) and not ("key" in words and _RANDOM.search(value))
        if _CREDENTIAL.search(words) and not is_label:
            yield re.sub(r"^[A-Za-z]+ +(?=\S+$)", "", value)  # Less its scheme, such as Bearer.
            yield from re.findall(r"=([^;]+)", value) if "cookie" in words else ()
