"""Presenting an access token: as a bearer (RFC 6750) or with a DPoP proof (RFC 9449)."""

import secrets
from collections.abc import Iterator, Mapping

from .. import urls
from ..models import Tokens, sha256_url
from ..transport import challenge


class Dpop:
    """A login's key, and the latest nonce of the one server that it is used with."""

    def __init__(self, pem: str) -> None:
        from .signing import ProofKey

        self.key = ProofKey(pem)
        self.nonce: str | None = None

    def proof(self, method: str, url: str, access_token: str | None = None) -> str:
        claims = {"htm": method, "htu": urls.bare(url)}
        if access_token:
            claims["ath"] = sha256_url(access_token)
        if self.nonce:
            claims["nonce"] = self.nonce
        return self.key.sign(claims)


class Access:
    """Signs requests to the MCP server."""

    def __init__(self, tokens: Tokens, dpop_key: str | None = None) -> None:
        self.tokens = tokens
        self._dpop = Dpop(dpop_key) if dpop_key and tokens.token_type == "DPoP" else None

    @classmethod
    def made_up(cls) -> "Access":
        """Make up a token. Some servers refuse a request with no token, and then take any."""
        return cls(Tokens(access_token=f"mcp-oauth-made-up-{secrets.token_hex(8)}"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Access) and other.tokens.edition == self.tokens.edition

    @property
    def secrets(self) -> Iterator[str]:
        return self.tokens.secrets()

    def headers(self, method: str, url: str) -> dict[str, str]:
        token = self.tokens.access_token
        if self._dpop:
            return {"Authorization": f"DPoP {token}", "DPoP": self._dpop.proof(method, url, token)}
        return {"Authorization": f"Bearer {token}"}

    def wants_retry(self, status: int, headers: Mapping[str, str]) -> bool:
        """Note the nonce of any reply, and say whether a 401 insists on it (RFC 9449 §9)."""
        if not self._dpop or "dpop-nonce" not in headers:
            return False
        self._dpop.nonce = headers["dpop-nonce"]
        params = challenge.for_oauth(challenge.header_in(headers)) or {}
        return status == 401 and params.get("error") == "use_dpop_nonce"
