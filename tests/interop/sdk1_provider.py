"""A server and its provider on the official SDK 1.x. It approves everyone.

Usage: python sdk1_provider.py PORT
"""

import secrets
import sys
import time

from mcp.server.auth import provider as sdk
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.fastmcp import FastMCP
from mcp.shared.auth import OAuthToken

origin = f"http://127.0.0.1:{sys.argv[1]}"
clients, codes, tokens = {}, {}, {}


class Provider:
    """One string is both the access token and the refresh token of a grant."""

    async def get_client(self, client_id):
        return clients.get(client_id)

    async def register_client(self, client):
        clients[client.client_id] = client

    async def authorize(self, client, params):
        code, asked = secrets.token_hex(16), params.model_dump(exclude={"state", "scopes"})
        codes[code] = sdk.AuthorizationCode(
            code=code, client_id=client.client_id, scopes=[], expires_at=time.time() + 60, **asked
        )
        return sdk.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        token = secrets.token_hex(16)
        tokens[token] = sdk.AccessToken(token=token, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=token, refresh_token=token, expires_in=3600)

    async def load_access_token(self, token):
        return tokens.get(token)

    async def load_refresh_token(self, client, token):
        return tokens.get(token)

    async def revoke_token(self, token):
        del tokens[token.token]


settings = AuthSettings(
    issuer_url=origin,
    resource_server_url=f"{origin}/mcp",
    client_registration_options=ClientRegistrationOptions(enabled=True),
    revocation_options=RevocationOptions(enabled=True),
)
FastMCP(
    "notes",
    auth_server_provider=Provider(),
    auth=settings,
    port=int(sys.argv[1]),
    log_level="ERROR",
).run("streamable-http")
