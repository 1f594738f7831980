"""What Hermes, which is stricter than we are, requires of a login's files."""

from collections.abc import Iterator
from typing import Any

from ..files.folder import File
from ..models import Client, Tokens, parse_json
from ..store.login import Part


def objection(part: Part, file: File) -> str | None:
    """Why Hermes would ignore or misread a file that we can read."""
    if not file.data.lstrip().startswith(b"{") or b"\0" in file.data:
        return "it is not plain UTF-8 without a byte order mark"
    if part == "metadata":
        return None
    document: dict[str, Any] = parse_json(file.data)
    return next(_of_tokens(document) if part == "tokens" else _of_client(document), None)


def _of_tokens(document: dict[str, Any]) -> Iterator[str]:
    read, expiry = Tokens.model_validate(document), document.get("expires_at")
    if document.get("access_token") != read.access_token:
        yield "access_token is missing or padded"
    if str(document.get("token_type", "bearer")).lower() != "bearer":
        yield "token_type is not Bearer"
    if expiry != read.expires_at:
        yield "expires_at is not a number of seconds"
    if expiry is None and str(document.get("expires_in")).removesuffix(".0") != str(
        read.expires_in
    ):
        yield "expires_in is not a whole number"
    if not isinstance(document.get("scope") or "", str):
        yield "scope is not one string"


def _of_client(document: dict[str, Any]) -> Iterator[str]:
    client = Client.model_validate(document)
    if not client.redirect_uris or not isinstance(document["redirect_uris"], list):
        yield "redirect_uris is no list of addresses"
    if not isinstance(document.get("client_id"), str):
        yield "client_id is not a string"
    if not isinstance(document.get("scope") or "", str):
        yield "scope is not one string"
    if client.client_secret and document.get("token_endpoint_auth_method") != client.method:
        yield "its method would not send its secret"
