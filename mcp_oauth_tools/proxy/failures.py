"""How the proxy tells a client that it failed. Some show only 500 characters, so order matters."""

from typing import TYPE_CHECKING

from .. import inert
from ..errors import McpOAuthError
from ..login.links import what_to_do
from ..mcp import messages
from ..mcp.messages import Message

if TYPE_CHECKING:
    from ..login.start import Started

# Outside the range that JSON-RPC and MCP reserve.
LOGIN_NEEDED = -31001
RELAY_FAILED = -31002
LOGIN_TOOL = "mcp_oauth_login"
LIVE = "mcp-oauth/live"  # In the `_meta` of a request that wants the failure, and no stand-in.

_CHECK_FIRST = "It may have run, and was not sent again. Check before repeating it."


def failure_answer(
    asked: Message, error: McpOAuthError, advice: "Started | McpOAuthError", may_have_run: bool
) -> Message:
    """`advice` is a link, or an error whose remedy is the way on."""
    if not isinstance(advice, McpOAuthError):
        needs_person = True
        text = (
            f"Do not retry. A person must log in to {advice.name} at:\n{advice.authorize_url}\n"
            f"They approve, and {what_to_do(advice)}. {how_to_finish(advice)}\n"
            f"The cause: {error.message}"
        )
    else:
        needs_person = advice.needs_person or error.needs_login
        # Any other remedy is some form of "try again".
        text = error.message if may_have_run and not needs_person else in_words(advice)
    data = {
        "reason": error.code,
        "needs_person": needs_person,
        "authorize_url": advice.authorize_url,
        "may_have_run": may_have_run,
    }
    return messages.error_answer(
        asked["id"],
        LOGIN_NEEDED if needs_person else RELAY_FAILED,
        inert.text(f"{_CHECK_FIRST} {text}" if may_have_run else text),
        data,
    )


def how_to_finish(link: "Started") -> str:
    """Both ways, since the user's tool filter may hide our tool."""
    if link.user_code:
        ways = f"Then call the tool {LOGIN_TOOL}. If you lack it, run:"
    else:
        ways = (
            f"Give that address to the tool {LOGIN_TOOL} as `paste`. If you lack the tool, give it "
            "on standard input to:"
        )
    return f"{ways}\n{link.next_step.command}"


def in_words(error: McpOAuthError) -> str:
    lines = (f"{error.message} {error.remedy}".strip(), error.authorize_url, error.command)
    return "\n".join(filter(None, lines))
