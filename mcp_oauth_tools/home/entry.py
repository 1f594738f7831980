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
    proxied: Proxied | None = None  # And that server is our proxy. A `url` is then the proxy's.
    enabled: bool = True
    uses_oauth: bool = False
    uses_sse: bool = False
    headers: Mapping[str, str] = MappingProxyType({})
    has_authorization: bool = False  # Among the headers, as they are written.
    verify: bool | str = True
    client_cert: tuple[str, ...] = ()  # The certificate, then its key and the key's passphrase.
    client_id: str | None = None
    client_secret: str | None = None
    user_agent: str | None = None  # For requests to the token endpoint.
    url_variables: Mapping[str, Secret] = MappingProxyType({})  # Those after the host.
    secrets: tuple[str | None, ...] = ()
    unset: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "Entry(...)"  # Even its URL may hold a key.

    def under(self, own: "Entry") -> "Entry":
        """With one agent's own headers and TLS settings on top."""
        overridden = {name.lower() for name in own.headers}
        kept = {name: v for name, v in self.headers.items() if name.lower() not in overridden}
        return self._replace(
            headers={**kept, **own.headers},
            verify=self.verify if own.verify is True else own.verify,
            client_cert=own.client_cert or self.client_cert,
            secrets=(*self.secrets, *own.secrets),
            unset=(*self.unset, *own.unset),
        )

    @property
    def is_direct(self) -> bool:
        """Whether the agent itself connects to the server."""
        return bool(self.url) and not self.proxied

    @property
    def is_direct_login(self) -> bool:
        """Whether the agent itself reads the token files, and refreshes once they expire."""
        return self.is_direct and self.uses_oauth and self.enabled
