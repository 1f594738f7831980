"""The message that asks a person to open one link, or several. They may be on a phone."""

from collections.abc import Sequence

from .. import clock, inert
from ..results import Started

_IN_APP_BROWSER = (
    "If a link opens inside this app and you cannot see the address, press and hold the link, and "
    "open it in your browser."
)


def link_message(logins: Sequence[Started], asks_when_done: bool = True) -> str:
    """Write the message. What to do comes first, since nobody reads on after tapping."""
    first, is_one = logins[0], len(logins) == 1
    names = ", ".join(each.name for each in logins)
    sentences = [f"To connect {names}, open {'the' if is_one else 'each'} link below and approve."]
    redirects = {each.redirect_uri for each in logins if each.redirect_uri}
    if redirects:
        # As code, or a chat would make a second link of it.
        start = f" (it starts with `{min(redirects)}`)" if len(redirects) == 1 else ""
        sentences.append(
            f"{'The' if is_one else 'Each time, the'} next page will fail to load. That is "
            f"expected. Copy its whole address{start} and paste it here right away, "
            "because it is good for only a minute or so."
        )
        if not is_one:
            sentences.append("Several addresses can go in one message.")
    sentences += _particulars(first) if is_one else []
    if asks_when_done and any(each.user_code for each in logins):
        sentences.append("Tell me when you are done.")
    links = [
        each.authorize_url
        if is_one
        else f"{' '.join([f'{each.name}:', *_particulars(each)])}\n{each.authorize_url}"
        for each in logins
    ]
    hint = [_IN_APP_BROWSER] if redirects else []
    return inert.text("\n\n".join([" ".join(sentences), *hint, *links]))


def _particulars(login: Started) -> list[str]:
    left = login.link_expires_at - clock.now()
    if login.user_code:
        return [f"The code is `{login.user_code}`, good for {clock.span(left)}."]
    if left < clock.HOUR:  # A pushed request.
        return [f"This link works once, for {clock.span(left)}. After that, ask for a new one."]
    return []
