"""Where metadata may live, in the order of the MCP authorization specification 2026-07-28."""

from urllib.parse import urlsplit

from .. import urls


def resource_metadata_urls(server_url: str, from_challenge: list[str]) -> list[str]:
    """List those of RFC 9728 §5.1, then of §3.1 with the server's path, then the root's."""
    base = f"{urls.root(server_url)}/.well-known/oauth-protected-resource"
    path = urlsplit(server_url).path
    candidates = [
        *from_challenge,
        base + path if path != "/" else base,
        base + path.rstrip("/"),
        base,
    ]
    return list(dict.fromkeys(candidates))


def server_metadata_urls(issuer: str) -> list[str]:
    """List those of RFC 8414 §3.1 and §5, then of OpenID Connect Discovery §4."""
    root, path = urls.root(issuer), urlsplit(issuer).path.rstrip("/")
    candidates = [
        f"{root}/.well-known/oauth-authorization-server{path}",
        f"{root}/.well-known/openid-configuration{path}",
        f"{root}{path}/.well-known/openid-configuration",
    ]
    return list(dict.fromkeys(candidates))
