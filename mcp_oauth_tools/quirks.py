"""What particular providers need beyond the specification, by the host of their issuer.

A row saves the user a step, and never gives up a check.
"""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

LOCALHOST_REDIRECT_URI = "http://localhost:8765/callback"


@dataclass(frozen=True)
class Quirk:
    """What one provider needs beyond the specification."""

    domains: tuple[str, ...] = ()  # With their subdomains.
    params: dict[str, str] = field(default_factory=dict)
    prompt_for_consent: bool = True
    scope_on_refresh: bool = False
    enforces_pkce: bool = False  # Though its metadata does not say so.
    redirect_uri: str | None = None
    addresses_endpoint: bool = False  # A client assertion names that, and not the issuer.
    approves_clients: bool = False  # It offers registration, and turns us away.
    account_claim: str | None = None  # Its own name for the account, where `sub` varies.


_QUIRKS = (
    # Google has no offline_access scope, and repeats a refresh token only on a fresh consent.
    Quirk(("accounts.google.com",), params={"access_type": "offline", "prompt": "consent"}),
    # Without this, Dropbox issues no refresh token.
    Quirk(("dropbox.com",), params={"token_access_type": "offline"}),
    # Entra turns prompt=consent into an admin approval page, and reads the audience from scope.
    Quirk(
        (
            "login.microsoftonline.com",
            "login.microsoftonline.us",
            "sts.windows.net",
            "ciamlogin.com",
        ),
        prompt_for_consent=False,
        scope_on_refresh=True,
        enforces_pkce=True,
        addresses_endpoint=True,
        account_claim="oid",
    ),
    Quirk(("cognito-idp.??-*-[0-9].amazonaws.com",), enforces_pkce=True),
    Quirk(
        ("okta.com", "oktapreview.com", "okta-emea.com"),
        addresses_endpoint=True,
        account_claim="uid",
    ),
    # Salesforce takes no app with 127.0.0.1, and the firewalls of Motion and Reclaim no link.
    Quirk(("salesforce.com", "motionapp.com", "reclaim.ai"), redirect_uri=LOCALHOST_REDIRECT_URI),
    Quirk(("figma.com",), approves_clients=True),
)


def of(issuer: str) -> Quirk:
    host = f".{urlsplit(issuer).hostname}"
    matching = (
        row for row in _QUIRKS if any(fnmatchcase(host, f"*.{name}") for name in row.domains)
    )
    return next(matching, Quirk())
