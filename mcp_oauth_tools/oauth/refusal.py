"""An OAuth error reply (RFC 6749 §5.2), and what it means for a grant."""

import re
from dataclasses import dataclass
from typing import Any

from .. import redact
from ..errors import McpOAuthError

_DEAD = "invalid|expired|revoked|incorrect|unknown|bad|not valid|not found|already (?:been )?used"
# Atlassian, Metabase, GitHub and Slack each have their own way to say it.
_DEAD_REFRESH_TOKEN = re.compile(
    rf"\b(?:{_DEAD}) refresh token\b(?! (?:param|request|grant))"
    rf"|(?<!to )\brefresh token\b(?! (?:param|request|grant))[^.;:]{{0,40}}"
    rf"\b(?:{_DEAD})\b(?! (?:error|gateway|request|response))"
)
_LOG_IN = "Log in again."


@dataclass(frozen=True)
class Refusal:
    error: str
    description: str = ""

    @classmethod
    def read(cls, fields: dict[str, Any]) -> "Refusal | None":
        error, description = fields.get("error"), fields.get("error_description")
        if not isinstance(error, str) or not error:
            return None
        return cls(error, description if isinstance(description, str) else "")

    @property
    def words(self) -> str:
        return redact.quote(f"{self.error}: {self.description}" if self.description else self.error)

    def mentions(self, word: str) -> bool:
        return word in f"{self.error} {self.description}".lower()

    def as_error(self) -> McpOAuthError:
        code, what, remedy = self._meaning()
        return McpOAuthError(code, f"The provider {what}. It says {self.words}.", remedy)

    def _meaning(self) -> tuple[str, str, str]:
        if self.error in ("server_error", "temporarily_unavailable"):
            return "server_error", "has a fault on its side", "Try again later."
        if self.error == "invalid_target":
            remedy = (
                "Check the server's URL. If the provider knows the server by another identifier, "
                "log in with --resource, which widens where the token is good: ask the person."
            )
            return "invalid_target", "does not know this resource", remedy
        if self.error == "invalid_scope":
            return "invalid_scope", "refuses the scope", "Log in with a --scope that it knows."
        texts = (text.lower().replace("_", " ") for text in (self.error, self.description[:500]))
        if self.error == "invalid_grant" or any(map(_DEAD_REFRESH_TOKEN.search, texts)):
            return "grant_refused", "refuses the grant", _LOG_IN
        if self.error in ("invalid_client", "unauthorized_client", "incorrect_client_credentials"):
            remedy = "Log in again. For an app of your own, check its id, secret and --auth-method."
            return "client_refused", "refuses the client", remedy
        if self.error == "authorization_pending":  # This and the next three: RFC 8628 §3.5.
            return self.error, "is still waiting for approval", "Approve the login, then try again."
        if self.error == "slow_down":
            return self.error, "asks for patience", "Wait a little, then try again."
        if self.error == "expired_token":
            return "code_expired", "says that the code has expired", _LOG_IN
        if self.error == "access_denied":
            return self.error, "or the person refused", "Log in again, and approve the request."
        return "provider_refused", "refuses the request", "Try again later; if it lasts, ask them."
