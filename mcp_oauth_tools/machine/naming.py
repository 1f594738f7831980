"""The name of a server for which the user gave only a URL."""

import re
from urllib.parse import urlsplit

from .. import urls
from ..codes import Failure
from ..errors import McpOAuthError
from ..home.server import Server
from .context import Context

# Below these, the next label to the left is the one that says whose the host is.
_REGISTRY = re.compile(
    r"(?:(?:co|com|org|net|ac|edu|gov)\.[a-z]{2}|(?:[^.]+\.workers|fly|deno)\.dev"
    r"|(?:vercel|netlify|fastmcp|up\.railway)\.app|(?:onrender|herokuapp)\.com|[^.]+)$"
)


def server_to_log_in(context: Context, first: str, url: str | None) -> tuple[Server, str | None]:
    """From a command's NAME and URL, of which either may stand alone."""
    is_address = "://" in first or re.match(r"\W?[\w-]+(?:[.:][\w-]+)+/", first)
    if url is None and is_address and first not in context.roster().agent.names:
        known = (name for roster in context.rosters() for name in roster.names_at(first))
        first, url = next(known, None) or name_for(urls.as_typed(first)), first
    return context.roster(first, url).server(first), url


def name_for(url: str) -> str:
    host = (urlsplit(url).hostname or "").rstrip(".")
    if ":" in host or host == "localhost" or re.fullmatch(r"[\d.]+", host):
        message = "An address gives no name for the server."
        raise McpOAuthError(Failure.USAGE, message, "Give a name first, and then the URL.")
    labels = host.split(".")
    rests = (".".join(labels[count:]) for count in range(1, len(labels)))
    return next(
        (label for label, rest in zip(labels, rests, strict=False) if _REGISTRY.match(rest)), host
    )
