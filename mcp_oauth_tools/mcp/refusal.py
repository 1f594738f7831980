"""What an MCP server's refusal says about the credential, if anything."""

import re
from dataclasses import replace

from .. import scopes
from ..codes import Failure, Reason
from ..errors import TRY_LATER, McpOAuthError
from ..transport import challenge
from ..transport.reply import Reply
from . import messages

# These patterns are compiled on first use, which a healthy check never comes to.
_GONE = r"(?:expired|revoked|invalid|not valid|no longer valid|terminated)"
_TOKEN_GONE = (
    rf"\btoken\b[^.;:]{{0,30}}\b{_GONE}|\b{_GONE}(?: or \w+)?(?: access| bearer| oauth)? token\b"
)
_NO_ENTRY = r"(?:unauthorized|unauthenticated|authentication (?:required|failed))\b"
_SESSION_GONE = rf"\bsession\b[^.;:]{{0,30}}\b{_GONE}|\b{_GONE} session\b"
# These speak of JSON, of paging or of some other session, and not of the login.
_OTHER_MEANING = (
    r"(?:unexpected|progress|page|cursor) ?token|session.?id\b"
    r"|\b(?:database|db|sql|redis|backend|browser|tls|ssl) session"
)
_PASSING = re.compile(r"try again|retry|temporar", re.IGNORECASE)
_PARSE_ERROR = -32700
_SCOPE_REMEDY = "Log in again with the missing scope added. A refresh cannot widen it."


def says_login_is_gone(error: messages.Message, session_may_be_lost: bool = False) -> bool:
    """Judge a JSON-RPC error by its words. Its code cannot tell: -32002 has two meanings."""
    if not error or error.get("code") == _PARSE_ERROR:
        return False
    words = _about_the_login(error.get("message", ""))
    session_gone = not session_may_be_lost and re.search(_SESSION_GONE, words)
    return bool(session_gone or re.search(_TOKEN_GONE, words) or re.match(_NO_ENTRY, words))


def is_passing(error: McpOAuthError) -> bool:
    """Say whether a stream that could not be opened may well be opened soon."""
    is_ours = error.code in (Reason.LOCK_TIMEOUT, Reason.TOO_MANY_TASKS, Failure.REFRESH_FAILED)
    # The official SDKs answer 409 until they notice that the last stream has broken.
    return error.is_outage or is_ours or error.status == 409


def refusal(reply: Reply, answer: messages.Message | None, in_session: bool) -> McpOAuthError:
    """Give the error for a reply that brought no result. `answer` is the JSON-RPC error, if any."""
    return replace(_meaning(reply, answer, in_session), status=reply.status)


def _meaning(reply: Reply, answer: messages.Message | None, in_session: bool) -> McpOAuthError:
    rpc_error = messages.section(answer, "error")
    params, body = reply.challenge or {}, reply.json_object() or {}
    oauth_error = params.get("error") or body.get("error")
    words = rpc_error.get("message") or params.get("error_description")
    texts = (*map(body.get, ("error_description", "message", "detail")), oauth_error)
    words = words or next((text for text in texts if text and isinstance(text, str)), None)
    said = f"{reply.summary}." + (f" It says {reply.redactor.quote(words)}." if words else "")
    session_lost = in_session and reply.status == 404

    if reply.status in (400, 401, 403) and oauth_error == "insufficient_scope":
        wanted = scopes.shown(params.get("scope"), reply.redactor)
        lacks = f"The token lacks {f'the scope {wanted}' if wanted else 'a scope'}"
        return McpOAuthError(
            Reason.INSUFFICIENT_SCOPE, f"{lacks}: {said}", _SCOPE_REMEDY, missing_scope=wanted
        )
    outage = reply.outage()
    says_to_retry = outage and _PASSING.search(str(words))
    if says_login_is_gone(rpc_error, session_lost) and not says_to_retry:
        return _rejected(said)
    if outage:
        return outage
    if reply.status == 401 and _is_someone_elses_gate(reply):
        remedy = "Have this machine let through, or add what it asks for to the server's headers."
        return McpOAuthError(
            Reason.FIREWALL, f"{said} It asks for a password, not a token.", remedy
        )
    if oauth_error in ("use_dpop_nonce", "invalid_dpop_proof"):
        remedy = "Check this machine's clock, then try again."
        return McpOAuthError(Reason.UNEXPECTED_REPLY, f"The DPoP proof was refused: {said}", remedy)
    if reply.status == 401 or (not reply.ok and oauth_error == "invalid_token"):
        return _rejected(said)
    if reply.status == 403 and re.search(_TOKEN_GONE, _about_the_login(words)):
        return _rejected(said)
    if reply.status == 403:
        remedy = "The server gives no cause. Check the account's permissions and any IP allowlist."
        return McpOAuthError(Reason.FORBIDDEN, said, remedy)
    if session_lost:
        return McpOAuthError(Reason.SESSION_LOST, f"The MCP session was lost: {said}", TRY_LATER)
    if rpc_error:
        return McpOAuthError(Reason.RPC_ERROR, said, TRY_LATER)
    if reply.status in (404, 405, 410):
        remedy = "Check the server's URL in the provider's documentation. It often ends in /mcp."
        return McpOAuthError(Reason.WRONG_URL, f"No MCP server is there: {said}", remedy)
    error = reply.unexpected("an MCP message")
    if reply.status in (301, 308):
        return replace(error, code=Reason.WRONG_URL)
    if reply.ok and (reply.is_page or (body and "jsonrpc" not in body)):
        remedy = "Check the server's URL. It often ends in /mcp."
        return replace(error, code=Failure.NOT_MCP, remedy=remedy)
    return error


def _about_the_login(message: object) -> str:
    """Give the words, ready to match. Empty where they speak of some other token or session."""
    words = str(message)[:500].lower().replace("_", " ")
    return "" if re.search(_OTHER_MEANING, words) else words


def _rejected(said: str) -> McpOAuthError:
    return McpOAuthError(Failure.REJECTED, said, "Refresh the token, or log in again.")


def _is_someone_elses_gate(reply: Reply) -> bool:
    offered = {each.scheme for each in challenge.parse(challenge.header_in(reply.headers))}
    return reply.challenge is None and bool(offered & {"basic", "digest", "negotiate", "ntlm"})
