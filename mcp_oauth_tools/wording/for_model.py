"""What a model is told of a failure. Some clients show it only 500 characters, so order matters."""

from ..codes import Reason
from ..errors import McpOAuthError, NextStep, Started
from ..login.invite import Invitation
from . import for_chat

LOGIN_TOOL = "mcp_oauth_login"

_CHECK_FIRST = "It may have run, and was not sent again. Check before repeating it."


def failure(
    error: McpOAuthError, invitation: Invitation | None = None, cause: str | None = None
) -> str:
    """Give the cause of an error and the way on. `invitation` is one that has no link."""
    step = way_on(error, invitation) if invitation else NextStep(error.remedy, error.command)
    lines = (f"{cause or error.message} {step.message}".strip(), error.authorize_url, step.command)
    return "\n".join(filter(None, lines))


def failed_request(error: McpOAuthError, invitation: Invitation | None, may_have_run: bool) -> str:
    """Give the text of a request through the proxy that has failed."""
    if invitation and (link := invitation.link):
        text = (
            f"Do not retry. A person must log in to {link.name} at:\n{link.authorize_url}\n"
            f"They approve, and {_after_approving(link)}. {_how_to_finish(link)}\n"
            f"The cause: {error.message}"
        )
    elif may_have_run and not (invitation or error.needs_person):
        text = error.message  # Its remedy is some form of "try again".
    else:
        text = failure(error, invitation)
    return f"{_CHECK_FIRST} {text}" if may_have_run else text


def link_from_tool(error: McpOAuthError, link: Started) -> str:
    """Give the login tool's answer, for the model to pass on and then finish the login."""
    return (
        "Send the person this message, with the link unchanged, and wait for their reply.\n\n"
        f"{link.message}\n\n{_how_to_finish(link)}\n\nThe cause: {error.message}"
    )


def link_from_plugin(cause: str, link: Started) -> str:
    """Give a stopped call's result, in a chat whose plugin will take the paste."""
    return (
        f"{cause} Do not retry. Send the person this message, with the link unchanged, and end "
        f"your turn. The login then finishes without you.\n\n{link.message}\n"
    )


def barred(cause: str, who_can: str) -> str:
    """Give a stopped call's result, for readers who may not log in."""
    return f"{cause} Do not retry. {who_can}"


def way_on(error: McpOAuthError, invitation: Invitation) -> NextStep:
    """Say what to do about an error that only a person can end."""
    message, command = error.remedy, error.command
    if link := invitation.link:
        message = f"A person must open the link, approve, and {_after_approving(link)}. Then run:"
        command = link.next_step.command
    elif invitation.withheld:
        message, command = for_chat.why_no_link(invitation.withheld), None
    elif obstacle := invitation.obstacle:
        knows_better = obstacle.code in (Reason.CLIENT_REFUSED, Reason.NO_TOKEN)
        advice = obstacle if knows_better else error
        message = f"No link could be made: {obstacle.message} {advice.remedy}"
        command = advice.command
    return NextStep(f"Do not retry. {message}", command, needs_person=True)


def _after_approving(link: Started) -> str:
    if link.user_code:
        return f"enter the code {link.user_code}"
    return "paste back the address it leads to"


def _how_to_finish(link: Started) -> str:
    """Name both ways, since the user's tool filter may hide our tool."""
    if link.user_code:
        ways = f"Then call the tool {LOGIN_TOOL}. If you lack it, run:"
    else:
        ways = (
            f"Give that address to the tool {LOGIN_TOOL} as `paste`. If you lack the tool, give it "
            "on standard input to:"
        )
    return f"{ways}\n{link.next_step.command}"
