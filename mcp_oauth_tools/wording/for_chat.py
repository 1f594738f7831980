"""What to send a person in a chat who has to act on an error. They have no shell, and no manual."""

from ..codes import Code, Failure, Reason
from ..errors import McpOAuthError, NextStep, Withheld

_NOT_IN_CHAT = "Do not send it here: have it saved in a file on the agent's machine."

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
        f"settings. The secret is a password. {_NOT_IN_CHAT}"
    ),
    Failure.REGISTRATION_REFUSED: (
        "This provider admits only apps that it has approved. Ask it for a client id and secret, "
        f"or make an API key there. Each is a password. {_NOT_IN_CHAT}"
    ),
    Reason.KEY_REJECTED: f"{{message}} Make a new key at the provider. {_NOT_IN_CHAT}",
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
    """Say what the person does about an error, if it is theirs to mend."""
    if error.link:
        is_refused = error.code is Failure.REQUEST_REFUSED
        cause = "The provider refused that link" if is_refused else "That link or code has expired"
        return f"{cause}, so here is a new one. {error.link.message}"
    if error.is_code_spent:
        return f"{error.message} Nothing was changed. In a moment, open the link again and approve."
    if error.redirect_uri:
        return _asking_for_an_app(error.redirect_uri)
    phrase = _ACTIONS.get(error.code)
    return phrase and phrase.format(message=error.message, remedy=error.remedy)


def for_person(error: McpOAuthError) -> str | None:
    """Give the words for an error, or None where the person has no part in its remedy."""
    if (phrase := action(error)) or not error.needs_person:
        return phrase
    if risk := _RISKS.get(error.code):
        return f"{error.message} I can go on, but it has a risk. {risk} Shall I?"
    return f"{error.message} Whoever looks after the agent's machine has to decide how to go on."


def with_command(step: NextStep) -> str:
    """Give a step with its command as a sentence, since nobody in a chat can run that."""
    where = f"\nThe command for that is `{step.command}`, on the agent's machine."
    return step.message + (where if step.command else "")


def why_no_link(withheld: Withheld) -> str:
    if withheld.is_public:
        return ask_in_private(withheld.name)
    if withheld.borrower:
        return (
            f"{withheld.borrower} only borrows the login, and may be this client. "
            f"Run `{withheld.command}`."
        )
    return ONLY_BORROWED


def ask_in_private(name: str) -> str:
    """Give the words in place of a device code, which anyone who reads it could use."""
    return f"To log in, send /mcp-login {name} to the bot in a private chat."


def _asking_for_an_app(redirect_uri: str) -> str:
    return (
        "This provider needs an app that you make yourself. In its developer settings, create an "
        f"OAuth app with the redirect URI `{redirect_uri}`. The login then needs that app's client "
        f"id, which you can send here. If it also has a secret, that is a password. {_NOT_IN_CHAT}"
    )
