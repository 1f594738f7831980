"""Whether a tool call that the agent makes for itself can go on."""

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from .. import inert
from ..credential.credential import Credential, Signer, is_expired
from ..errors import McpOAuthError
from ..home.server import Server
from ..login.invite import Inviter
from ..oauth.access import Access
from ..wording import for_model
from .readers import Readers

_PROBE_PATIENCE = 10
_NOT_REPEATED = (
    "This call was stopped and not sent again. If it changes anything, check whether it ran "
    "before you repeat it."
)


class Stage(Enum):
    """How far a call has got, by the word with which the plugin asks."""

    UNSENT = "call"
    SILENT = "silent-call"  # It was sent, and has had no answer.
    DROPPED = "dropped-call"  # And the agent's connection has broken since.


@dataclass
class CallVerdict:
    stop: str | None = None  # What the model gets in place of a result.
    is_mended: bool = False
    if_lost: str | None = None  # For a call that the agent itself knows will get no answer.

    def __post_init__(self) -> None:
        self.stop = self.stop and inert.text(self.stop)
        self.if_lost = self.if_lost and inert.text(self.if_lost)


def renew(server: Server) -> CallVerdict:
    with suppress(McpOAuthError):  # The history has it, and the next call or survey tells it.
        Credential(server).fresh()
    return CallVerdict()


def judge_invitation(server: Server, readers: Readers) -> CallVerdict:
    """Judge a result in which the proxy offers a login. It stands unless its readers are barred."""
    bar = readers.bar_from(server)
    return CallVerdict(bar and for_model.barred(f"{server.name} needs a login.", bar))


def judge_call(server: Server, stage: Stage, readers: Readers) -> CallVerdict:
    credential, is_sent = Credential(server), stage is not Stage.UNSENT
    fate, rejected = _NOT_REPEATED if is_sent else "This call was not sent.", None
    try:
        if rejected := _rejected_token(credential, stage):
            credential.replacing(rejected)
            stop = f"{server.name} rejected its token, which has now been renewed. {fate}"
            return CallVerdict(stop if is_sent else None, is_mended=True)
    except McpOAuthError as error:
        if error.needs_login:
            return CallVerdict(_for_dead_login(credential, error, is_sent, readers))
        if rejected:
            cause = f"{server.name} rejected its token, which could not be renewed."
            return CallVerdict(f"{cause} {for_model.failure(error)} {fate}")
    lost = (
        f"The connection to {server.name} broke before the answer came. Nothing shows that its "
        f"login is dead, though this tool may need a scope that it lacks. {fate}"
    )
    return CallVerdict(if_lost=lost)


def _rejected_token(credential: Credential, stage: Stage) -> Signer | None:
    """Give the token if it is rejected. Where a probe cannot tell, try the grant by a refresh."""
    signer = credential.stored()
    outcome = None if is_expired(signer) else credential.probe(signer, _PROBE_PATIENCE)
    if credential.stored() != signer:
        return None  # Another process has just refreshed, which may be why it was rejected.
    if outcome and outcome.rejected:
        return signer
    if stage is Stage.DROPPED and outcome and outcome.accepted and isinstance(signer, Access):
        # Some servers check a token only when a tool is called.
        made_up = credential.probe(Access.made_up(), _PROBE_PATIENCE)
        if made_up and made_up.accepted:
            credential.replacing(signer)
    elif outcome is None or stage is Stage.UNSENT:
        credential.fresh()
    return None


def _for_dead_login(
    credential: Credential, error: McpOAuthError, is_sent: bool, readers: Readers
) -> str:
    fate = "was stopped without an answer" if is_sent else "was not sent"
    cause = f"{error.message} This call {fate}."
    if bar := readers.bar_from(credential.server):
        return for_model.barred(cause, bar)
    invitation = Inviter(credential, is_for_chat=True).invite(error)
    if invitation.link:
        return for_model.link_from_plugin(cause, invitation.link)
    return for_model.failure(error, invitation, cause)
