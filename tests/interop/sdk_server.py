"""An MCP server on the official SDK 2.x, which asks oidc-provider about each token.

Usage: python -m tests.interop.sdk_server PORT ISSUER CLIENT_SECRET
"""

import base64
import hashlib
import sys

import httpx
import uvicorn
from joserfc import jws, jwt
from joserfc.jwk import ECKey
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer

port, issuer, secret = sys.argv[1:]
url = f"http://127.0.0.1:{port}/mcp"
introspection = httpx.AsyncClient(auth=("mcp-server", secret), trust_env=False)


class Verifier:
    async def verify_token(self, presented):
        token, _, thumbprint = presented.partition("~")
        facts = (
            await introspection.post(f"{issuer}/token/introspection", data={"token": token})
        ).json()
        if not facts["active"] or facts.get("cnf", {}).get("jkt", "") != thumbprint:
            return None
        scopes = facts["scope"].split()
        return AccessToken(
            token=token, client_id=facts["client_id"], scopes=scopes, resource=facts["aud"]
        )


def with_dpop(app):
    """The SDK knows only Bearer. This checks a proof, and passes on the thumbprint of its key."""

    async def checked(scope, receive, send):
        headers = dict(scope.get("headers", []))
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme == b"DPoP":
            key = ECKey.import_key(jws.extract_compact(headers[b"dpop"]).headers()["jwk"])
            claims = jwt.decode(headers[b"dpop"], key).claims
            digest = base64.urlsafe_b64encode(hashlib.sha256(token).digest()).decode().rstrip("=")
            assert (claims["htm"], claims["htu"], claims["ath"]) == (scope["method"], url, digest)
            headers[b"authorization"] = b"Bearer " + token + b"~" + key.thumbprint().encode()
            scope = {**scope, "headers": list(headers.items())}
        await app(scope, receive, send)

    return checked


settings = AuthSettings(
    issuer_url=issuer,
    resource_server_url=url,
    required_scopes=["notes"],
    validate_token_resource=True,
)
server = MCPServer("notes", token_verifier=Verifier(), auth=settings, log_level="ERROR")


@server.tool()
def echo(word: str) -> str:
    return word


uvicorn.run(with_dpop(server.streamable_http_app()), port=int(port), log_level="error")
