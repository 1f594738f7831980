"""An MCP server and its OAuth provider, on the official SDK. It approves everyone, on loopback."""

import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

_SCOPES = ["notes:read"]
_TOKEN_LIFE = 3600


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """The practice provider. The demo breaks a login by reaching into its fields."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.access_tokens: dict[str, AccessToken] = {}
        self.refresh_tokens: dict[str, RefreshToken] = {}
        self.session_is_over = False
        self._clients: dict[str | None, OAuthClientInformationFull] = {}
        self._codes: dict[str, AuthorizationCode] = {}

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self._clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        self._clients[client_info.client_id] = client_info

    async def authorize(
        self, client: OAuthClientInformationFull, params: AuthorizationParams
    ) -> str:
        code = secrets.token_hex(16)
        self._codes[code] = AuthorizationCode(
            code=code,
            client_id=str(client.client_id),
            scopes=_SCOPES,
            expires_at=time.time() + 60,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return self._codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return self._issue(str(client.client_id))

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        return self.refresh_tokens.pop(refresh_token, None)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return self._issue(str(client.client_id))

    async def load_access_token(self, token: str) -> AccessToken | None:
        return None if self.session_is_over else self.access_tokens.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access_tokens.pop(token.token, None)
        self.refresh_tokens.pop(token.token, None)

    def _issue(self, client_id: str) -> OAuthToken:
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access_tokens[access] = AccessToken(
            token=access, client_id=client_id, scopes=_SCOPES, resource=self.url
        )
        self.refresh_tokens[refresh] = RefreshToken(
            token=refresh, client_id=client_id, scopes=_SCOPES
        )
        return OAuthToken(
            access_token=access,
            refresh_token=refresh,
            expires_in=_TOKEN_LIFE,
            scope=" ".join(_SCOPES),
        )


@contextmanager
def running() -> Iterator[Provider]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        provider = Provider(f"{origin}/mcp")
        settings = {
            "issuer_url": origin,
            "resource_server_url": provider.url,
            "validate_token_resource": True,
            "required_scopes": _SCOPES,
            "client_registration_options": ClientRegistrationOptions(enabled=True),
        }
        mcp = MCPServer(
            "notes",
            auth_server_provider=provider,
            auth=AuthSettings.model_validate(settings),
            log_level="CRITICAL",
        )

        @mcp.tool()
        def list_notes() -> list[str]:
            return ["Water the plants"]

        server = uvicorn.Server(uvicorn.Config(mcp.streamable_http_app(), log_level="critical"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield provider
        finally:
            server.should_exit = True
            thread.join(timeout=3)
