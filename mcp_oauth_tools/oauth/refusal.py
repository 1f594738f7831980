"""An OAuth error reply (RFC 6749 §5.2), and what it means for a grant."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..codes import Code, Failure, Reason
from ..errors import McpOAuthError
from ..redact import Redactor

_DEAD = "invalid|expired|revoked|incorrect|unknown|bad|not valid|not found|already (?:been )?used"
# Atlassian, Metabase, GitHub and Slack each have their own way to say it.
_DEAD_REFRESH_TOKEN = re.compile(
    rf"\b(?:{_DEAD}) refresh token\b(?! (?:param|request|grant))"
    rf"|(?<!to )\brefresh token\b(?! (?:param|request|grant))[^.;:]{{0,40}}"
    rf"\b(?:{_DEAD})\b(?! (?:error|gateway|request|response))"
)
# FastMCP 2 and 3 pass on their upstream's outage as invalid_grant, in the words of its exception.
# A time-out's has none. "Session timed out" is not here, since that is how a grant ends.
_OUTAGE = re.compile(
    r"server.error\b|temporarily.unavailable|service unavailable|bad gateway|gateway time-?out"
    r"|too many requests|(?:status(?: code)?|http)[ :=]+(?:5\d\d|429)\b"
    r"|(?:connect(?:ion)?|read|request|operation) (?:has )?timed out|(?:connect|read) ?timeout"
    r"|connection (?:attempts failed|refused|reset)|server disconnected|name or service not known"
    r"|name resolution|network is unreachable|upstream refresh failed: *(?:$|expecting value)",
    re.IGNORECASE,
)
_CODE_FIELDS = ("error", "error_code", "errorcode", "code")
_CAUSE_FIELD = re.compile(
    r"error_?(?:code|description|message|summary)?|errors|message|msg|detail|description|reason|hint"
)
_LOG_IN = "Log in again."


class Refusal(NamedTuple):
    error: str
    description: str = ""

    @classmethod
    def read(cls, fields: dict[str, Any]) -> "Refusal | None":
        """Read the cause, which providers also name in fields of their own, or within an object."""
        causes = list(_causes(fields, depth=3))
        codes = [text for name, text in causes if name in _CODE_FIELDS]
        error = next(iter(codes), "")
        description = "; ".join(dict.fromkeys(text for _, text in causes if text != error))
        return cls(error, description) if causes else None

    def words(self, redactor: Redactor) -> str:
        return redactor.quote(": ".join(filter(None, (self.error, self.description))))

    def mentions(self, word: str) -> bool:
        return word in f"{self.error} {self.description}".lower()

    def as_error(self, redactor: Redactor) -> McpOAuthError:
        code, what, remedy = self._meaning()
        return McpOAuthError(code, f"The provider {what}. It says {self.words(redactor)}.", remedy)

    def _meaning(self) -> tuple[Code, str, str]:
        texts = (text.lower().replace("_", " ") for text in (self.error, self.description[:500]))
        is_dead = any(map(_DEAD_REFRESH_TOKEN.search, texts))
        is_outage = not is_dead and _OUTAGE.search(self.description[:500])
        if is_outage or self.error in ("server_error", "temporarily_unavailable"):
            return Reason.SERVER_ERROR, "has a fault on its side", "Try again later."
        if self.error == "invalid_target":
            remedy = (
                "Check the server's URL. If the provider knows the server by another identifier, "
                "repeat the login with --resource RESOURCE added. That widens where the token is "
                "good: ask the person first."
            )
            return Reason.INVALID_TARGET, "does not know this resource", remedy
        if self.error == "invalid_scope":
            remedy = "Repeat the login with --scope SCOPES added, naming only scopes that it knows."
            return Reason.INVALID_SCOPE, "refuses the scope", remedy
        if self.error == "invalid_grant" or is_dead:
            return Reason.GRANT_REFUSED, "refuses the grant", _LOG_IN
        if self.error in ("invalid_client", "unauthorized_client", "incorrect_client_credentials"):
            remedy = "Log in again. For an app of your own, check its id, secret and --auth-method."
            return Reason.CLIENT_REFUSED, "refuses the client", remedy
        if self.error == "authorization_pending":  # This and the next three: RFC 8628 §3.5.
            remedy = "Approve the login, then try again."
            return Failure.AUTHORIZATION_PENDING, "is still waiting for approval", remedy
        if self.error == "slow_down":
            return Failure.SLOW_DOWN, "asks for patience", "Wait a little, then try again."
        if self.error == "expired_token":
            return Failure.CODE_EXPIRED, "says that the code has expired", _LOG_IN
        if self.error == "access_denied":
            remedy = "Log in again, and approve the request."
            return Failure.ACCESS_DENIED, "or the person refused", remedy
        remedy = "Try again later; if it lasts, ask them."
        return Reason.PROVIDER_REFUSED, "refuses the request", remedy


OnRefusal = Callable[[Refusal], None]  # Hears of it first, and may raise a better error.


def _causes(value: object, depth: int, name: str = "") -> Iterator[tuple[str, str]]:
    """Give each text that tells of the error, with the name of its field."""
    if isinstance(value, str) and value:
        yield name, value
    elif depth and isinstance(value, list):
        for each in value[:5]:
            yield from _causes(each, depth - 1, name)
    elif depth and isinstance(value, dict):
        for key in sorted(value, key=lambda key: key != "error"):
            # At the top, `code` is a callback's secret.
            if _CAUSE_FIELD.fullmatch(key.lower()) or (name and key == "code"):
                yield from _causes(value[key], depth - 1, key.lower())
