"""An auth object for httpx, and for httpx2, which the MCP SDK 2.x and fastmcp use."""

from collections.abc import AsyncGenerator, Generator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import httpx
from anyio import to_thread

from . import urls
from .credential.credential import Credential, Retry, Signer
from .errors import McpOAuthError
from .login.invite import Inviter
from .mcp.refusal import refusal
from .transport.reply import Reply
from .wording import for_model

if TYPE_CHECKING or not find_spec("httpx2"):
    _Auth = httpx.Auth
else:  # Each library takes only its own Auth.

    class _Auth(httpx.Auth, import_module("httpx2").Auth):
        pass


class CredentialAuth(_Auth):
    """Signs requests. One that needs a person raises McpOAuthError with an `authorize_url`."""

    def __init__(self, credential: Credential) -> None:
        self._credential = credential
        self._inviter = Inviter(credential)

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
        """Yield True to have the request sent, and False when the last response stands."""
        if not urls.same_origin(str(request.url), self.url):
            yield True
            yield False
        try:
            retry = Retry(self._credential)
            response = yield from self._send(request, retry.signer)
            while (refused := self._refusal(response)) and retry.is_due(refused):
                response = yield from self._send(request, retry.signer)
            if self._is_ours(response) and response.is_success:
                self._credential.note_acceptance()
        except McpOAuthError as error:
            raise (self._with_link(error) if error.needs_login else error) from None
        yield False

    def _with_link(self, error: McpOAuthError) -> McpOAuthError:
        invitation = self._inviter.invite(error)
        step = for_model.way_on(error, invitation)
        return replace(
            error,
            remedy=step.message,
            command=step.command,
            link=invitation.link,
            needs_person=True,
        )

    def _send(self, request: Any, signer: Signer) -> Generator[bool, Any, Any]:
        url = str(request.url)
        for _ in range(2):  # The second time answers a demand for a DPoP nonce.
            request.headers.update(signer.headers(request.method, url))
            response = yield True
            if not signer.wants_retry(response.status_code, response.headers):
                break
        return response

    def _refusal(self, response: Any) -> McpOAuthError | None:
        """Read a refusal from the status and headers alone, since the body is the caller's."""
        if response.status_code not in (400, 401, 403) or not self._is_ours(response):
            return None
        reply = Reply(response, str(response.url), self._credential.server.redactor)
        return refusal(reply, None, in_session=False)

    def _is_ours(self, response: Any) -> bool:
        # After a redirect, a refusal may be another origin's.
        return urls.same_origin(str(response.url), self.url)
