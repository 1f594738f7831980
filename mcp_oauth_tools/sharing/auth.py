"""An auth object for httpx, and for httpx2, which the MCP SDK 2.x and fastmcp use."""

from collections.abc import AsyncGenerator, Generator
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import httpx
from anyio import to_thread

from .. import scopes, urls
from ..codes import Reason
from ..errors import McpOAuthError
from ..transport import challenge
from .credential import Credential, Signer

if TYPE_CHECKING or not find_spec("httpx2"):
    _Auth = httpx.Auth
else:  # Each library takes only its own Auth.

    class _Auth(httpx.Auth, import_module("httpx2").Auth):
        pass


class CredentialAuth(_Auth):
    """Where a person is needed, a request raises McpOAuthError with an `authorize_url`."""

    def __init__(self, credential: Credential) -> None:
        self._credential = credential

    @property
    def url(self) -> str:
        """The MCP server's URL. Requests to any other origin go out unsigned."""
        return self._credential.url

    def sync_auth_flow(self, request: Any) -> Generator[Any, Any, None]:
        request.read()
        steps, response = self._steps(request), None
        while steps.send(response):
            response = yield request

    async def async_auth_flow(self, request: Any) -> AsyncGenerator[Any, Any]:
        await request.aread()
        steps, response = self._steps(request), None
        while await to_thread.run_sync(steps.send, response):
            response = yield request

    def _steps(self, request: Any) -> Generator[bool, Any, None]:
        """Yields True to have the request sent, and False when the last response stands."""
        if not urls.same_origin(str(request.url), self.url):
            yield True
            yield False
        wanted = None
        try:
            signer = self._credential.current()
            response = yield from self._send(request, signer)
            if self._is_ours(response) and response.status_code == 401:
                response = yield from self._send(request, self._credential.replacing(signer))
            params = challenge.for_oauth(response.headers.get("www-authenticate", "")) or {}
            if self._is_ours(response) and params.get("error") == "insufficient_scope":
                wanted = scopes.shown(params.get("scope"), self._credential.server.redactor)
                raise self._credential.needs_login(
                    Reason.INSUFFICIENT_SCOPE, "The login lacks a scope."
                )
            if self._is_ours(response) and response.is_success:
                self._credential.note_acceptance()
        except McpOAuthError as error:
            raise self._credential.for_person(error, wanted) from None
        yield False

    def _send(self, request: Any, signer: Signer) -> Generator[bool, Any, Any]:
        url = str(request.url)
        for _ in range(2):  # The second time answers a demand for a DPoP nonce.
            request.headers.update(signer.headers(request.method, url))
            response = yield True
            if not signer.wants_retry(url, response.status_code, response.headers):
                break
        return response

    def _is_ours(self, response: Any) -> bool:
        """After a redirect, a refusal may be another origin's."""
        return urls.same_origin(str(response.url), self.url)
