"""A server's entry in an agent's config, in terms that hold for every agent."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from ..redact import Secret
from .launch import Proxied


class Entry(NamedTuple):
    """Its variables are expanded. One that has no value stays as written, and is in `unset`."""

    url: str | None = None
    has_command: bool = False  # It starts a stdio server.
    proxied: Proxied | None = None  # And that server is our proxy.
    enabled: bool = True
    uses_oauth: bool = False
    uses_sse: bool = False
    headers: Mapping[str, str] = MappingProxyType({})
    has_authorization: bool = False  # Among the headers, as they are written.
    verify: bool | str = True
    client_cert: tuple[str, ...] = ()  # The certificate, then its key and the key's passphrase.
    client_id: str | None = None
    client_secret: str | None = None
    url_variables: Mapping[str, Secret] = MappingProxyType({})  # Those after the host.
    secrets: tuple[str | None, ...] = ()
    unset: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "Entry(...)"  # Even its URL may hold a key.

    @property
    def is_direct_login(self) -> bool:
        """Whether the agent itself reads the token files, and refreshes once they expire."""
        return bool(self.url) and self.uses_oauth and self.enabled
