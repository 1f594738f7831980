"""The tool by which a person logs in from inside an agent.

The model that calls it may be under a stranger's influence. So it acts only on a login that does
not work, and the model has no say in where or for what the person logs in.
"""

from ..codes import Failure, Trait
from ..errors import McpOAuthError
from ..home.server import Server
from ..login.finish import FailedLogin, PasteTerms, finish_each, finish_with_device
from ..login.invite import Invitation, Inviter
from ..mcp.messages import Message
from ..report.report import Report
from ..wording import for_model
from ..wording.for_model import LOGIN_TOOL


def definition(name: str, need: McpOAuthError) -> Message:
    """Describe the tool. It only names the reason: no server's words become our instructions."""
    paste = {
        "type": "string",
        "description": "The whole address that the person's browser ended on, as they pasted it.",
    }
    return {
        "name": LOGIN_TOOL,
        "description": (
            f"The MCP server {name} needs a person to log in ({need.code}), and its tools fail or "
            "are missing until then. Call this with no arguments for the cause and a link, and "
            "pass the link on. When the person pastes back an address, call this again with it."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {"paste": paste},
            "additionalProperties": False,
        },
        "annotations": {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False},
    }


def run(
    server: Server, inviter: Inviter, need: McpOAuthError | None, arguments: object
) -> tuple[str, bool]:
    """Give the tool's answer, and whether that tells of a failure. A refusal is raised."""
    paste = _paste_in(arguments)
    if withheld := inviter.as_borrower:
        refusal = McpOAuthError(Failure.LOGIN_ELSEWHERE, "Nothing was done.", "")
        return for_model.failure(refusal, Invitation(withheld=withheld)), True
    if need is None:
        message = f"Nothing shows that {server.name} needs a login, so nothing was done."
        raise McpOAuthError(Failure.USAGE, message, "Use its other tools.")
    is_device = any(link.device_code for link in server.store.pending.load().live_links[-1:])
    if is_device:
        report = _approved(server)
    elif paste:
        report = _pasted(server, paste)
    else:
        report = None
    if report:
        return _outcome(report), False
    invitation = inviter.invite(need)
    if invitation.link:
        return for_model.link_from_tool(need, invitation.link), False
    return for_model.failure(need, invitation), True


def _paste_in(arguments: object) -> str:
    given = {} if arguments is None else arguments
    if isinstance(given, dict) and given.keys() <= {"paste"}:
        paste = given.get("paste") or ""
        if isinstance(paste, str):
            return paste.strip()
    message = f"{LOGIN_TOOL} takes `paste`, which is text, and nothing else."
    remedy = "Only the operator can choose a URL, a scope or an exception, on the command line."
    raise McpOAuthError(Failure.USAGE, message, remedy)


def _pasted(server: Server, paste: str) -> Report:
    """Finish this server's login. The addresses of other servers are left for their own tools."""
    outcomes = finish_each(
        [server.home.reloaded()], paste, PasteTerms(only=server.name, keeps_account=True)
    )
    own = next((each for each in outcomes if each.name == server.name), outcomes[0])
    if isinstance(own, FailedLogin):
        raise own.error
    return own


def _approved(server: Server) -> Report | None:
    try:
        return finish_with_device(server, wait=False, keeps_account=True)
    except McpOAuthError as error:
        if not error.code.has(Trait.STILL_WAITING):
            raise
    return None


def _outcome(report: Report) -> str:
    if report.verdict.is_good:
        return (
            f"{report.name} is logged in{report.as_whom}, and its tools work. If you are not "
            "offered them, have the person reconnect this server or restart the agent."
        )
    message = f"The login is saved, but {report.name} is {report.verdict}. {report.summary}"
    raise McpOAuthError(report.reason, message, report.next_step.message, report.next_step.command)
