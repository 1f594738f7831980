"""A FastMCP server, of version 3 or 4, whose OAuthProxy stands in front of oidc-provider.

Usage: python oauth_proxy_server.py PORT ISSUER CLIENT_SECRET
"""

import json
import sys

import uvicorn
from fastmcp import FastMCP
from fastmcp.server.auth import OAuthProxy
from fastmcp.server.auth.providers.introspection import IntrospectionTokenVerifier
from starlette.responses import JSONResponse

port, issuer, secret = sys.argv[1:]
issued = []

verifier = IntrospectionTokenVerifier(
    introspection_url=f"{issuer}/token/introspection",
    client_id="mcp-server",
    client_secret=secret,
    required_scopes=["notes"],
)
proxy = OAuthProxy(
    base_url=f"http://127.0.0.1:{port}",
    token_verifier=verifier,
    upstream_authorization_endpoint=f"{issuer}/auth",
    upstream_token_endpoint=f"{issuer}/token",
    upstream_revocation_endpoint=f"{issuer}/token/revocation",
    upstream_client_id="fastmcp",
    upstream_client_secret=secret,
    # An OpenID provider gives a refresh token only for this scope, and only with this prompt.
    valid_scopes=["notes", "offline_access"],
    extra_authorize_params={"prompt": "consent"},
)
server = FastMCP("notes", auth=proxy)


@server.tool
def echo(message: str) -> str:
    return f"Echo: {message}"


@server.custom_route("/issued", methods=["GET"])
async def list_issued(_):
    return JSONResponse(issued)


def keeping_what_is_issued(app):
    async def watched(scope, receive, send):
        async def keep(message):
            body = message.get("body", b"")
            if scope.get("path") in ("/token", "/register") and body.startswith(b"{"):
                issued.append(json.loads(body))
            await send(message)

        await app(scope, receive, keep)

    return watched


uvicorn.run(keeping_what_is_issued(server.http_app()), port=int(port), log_level="error")
