"""What to send a person in a chat who has to act on an error. They have no shell, and no manual."""

from .codes import Code, Failure, Reason
from .errors import McpOAuthError

NOT_IN_CHAT = "Do not send it here: have it saved in a file on the agent's machine."

ONLY_BORROWED = "This profile only borrows the login. Ask whoever keeps it to log in."
_NOT_WHOLE = (
    "That is not the whole address. Go back to the page that failed to load, copy everything in "
    "its address bar, and paste just that here. If you see no address bar, look in the page's menu "
    "for Copy link, or for Open in browser."
)
_NEW_LINK = "Ask for a new link."
_ACTIONS: dict[Code, str] = {
    Failure.PASTE_INCOMPLETE: _NOT_WHOLE,
    Failure.PASTE_TOO_LARGE: "That is too long to be the address. Paste the address alone.",
    Failure.PASTE_AMBIGUOUS: "That has two different addresses. Paste only the latest.",
    Failure.PASTE_IS_LINK: (
        "That is the link itself. Open it and approve. Then paste the address of the page that "
        "fails to load."
    ),
    Failure.STATE_UNKNOWN: (
        "No login is waiting for that address, so nothing was changed. If one is still needed, "
        "open the latest link again, or ask for a new one."
    ),
    Failure.AUTHORIZATION_PENDING: (
        "The provider has not seen your approval yet. Open the link, enter the code and approve."
    ),
    Failure.NO_PENDING_LOGIN: f"{{message}} {_NEW_LINK}",
    Failure.CODE_EXPIRED: f"That has expired. {_NEW_LINK}",
    Failure.LINK_EXPIRED: f"{{message}} {_NEW_LINK}",
    Failure.LINK_WITHDRAWN: "{message}",
    Failure.REQUEST_REFUSED: f"The provider refused that link. {_NEW_LINK}",
    Failure.ACCESS_DENIED: "{message} {remedy}",
    Failure.ACCOUNT_CHANGED: "{message} {remedy}",
    Reason.CLIENT_REFUSED: (
        "{message} Look up the app's id and its present secret in the provider's developer "
        f"settings. The secret is a password. {NOT_IN_CHAT}"
    ),
    Reason.KEY_REJECTED: f"{{message}} Make a new key at the provider. {NOT_IN_CHAT}",
}
_WRONG_PROVIDER = "If it is not who it claims to be, it could take over the login."
# What going on would risk. Only the person can say yes to it.
_RISKS: dict[Code, str] = {
    Failure.ISSUER_MISMATCH: _WRONG_PROVIDER,
    Failure.ISS_MISMATCH: _WRONG_PROVIDER,
    Failure.ISS_MISSING: "There would be one check less that the answer is from this provider.",
    Failure.NO_METADATA: "Its addresses have to be given by hand, and a wrong one takes the login.",
    Failure.RESOURCE_MISMATCH: "The server would get a token that is good elsewhere too.",
    Reason.INVALID_TARGET: "The server might get a token that is good elsewhere too.",
    Failure.PKCE_UNADVERTISED: "Whoever sees your paste might be able to take the login.",
    Failure.REVOCATION_FAILED: "The login would be deleted here, and stay alive at the provider.",
    Reason.INSECURE_URL: "Whoever can listen on that network could take the login.",
    Reason.ADDRESS_REFUSED: "A server could reach into this machine's private network.",
}


def action(error: McpOAuthError) -> str | None:
    """For an error that the person mends by doing something."""
    phrase = _ACTIONS.get(error.code)
    return error.to_send or (phrase and phrase.format(message=error.message, remedy=error.remedy))


def for_person(error: McpOAuthError) -> str | None:
    """None where the person has no part in the remedy."""
    if (phrase := action(error)) or not error.needs_person:
        return phrase
    if risk := _RISKS.get(error.code):
        return f"{error.message} I can go on, but it has a risk. {risk} Shall I?"
    return f"{error.message} Whoever looks after the agent's machine has to decide how to go on."
