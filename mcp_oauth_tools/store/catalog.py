"""What a server last told the proxy about itself, for when it cannot be asked."""

from contextlib import suppress
from typing import Any

from .. import exact_json
from ..errors import McpOAuthError
from ..files.folder import Folder
from ..files.record import SIZE_LIMIT, Record
from ..models import digest

_PATIENCE = 1


class Catalog(Record):
    url_digest: str
    hello: dict[str, Any] | None = None  # The result of `initialize`.
    discovery: dict[str, Any] | None = None  # And of `server/discover`.
    tools: list[Any] | None = None

    @staticmethod
    def decode(data: bytes) -> Any:
        return exact_json.parse(data)

    def encode(self) -> bytes:
        return exact_json.encode(self.dump())


class CatalogFile:
    """A catalog's file. It is only ever a help, so neither reading nor writing it fails."""

    def __init__(self, folder: Folder, stem: str) -> None:
        self._folder = folder
        self._name = f"{stem}.catalog.json"
        self._lock = f"{stem}.lock"

    def load(self, url: str) -> Catalog:
        with suppress(McpOAuthError):
            return self._stored(url)
        return Catalog(url_digest=digest(url))

    def update(self, url: str, **changes: object) -> None:
        # pydantic raises a ValueError for a schema that nests hundreds deep.
        with suppress(McpOAuthError, ValueError), self._folder.lock(self._lock, _PATIENCE):
            content = self._stored(url).but(**changes).encode()
            if len(content) <= SIZE_LIMIT:
                self._folder.write(self._name, content)

    def remove(self) -> None:
        self._folder.remove(self._name)

    def _stored(self, url: str) -> Catalog:
        stored = Catalog.load_if_whole(self._folder, self._name)
        empty = Catalog(url_digest=digest(url))
        return stored if stored and stored.url_digest == empty.url_digest else empty
