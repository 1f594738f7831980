"""What particular providers need beyond the specification, by the host of their issuer."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Quirk:
    domains: tuple[str, ...] = ()
    params: dict[str, str] = field(default_factory=dict)
    prompt_for_consent: bool = True
    scope_on_refresh: bool = False


_QUIRKS = (
    # Google has no offline_access scope, and repeats a refresh token only on a fresh consent.
    Quirk(("accounts.google.com",), params={"access_type": "offline", "prompt": "consent"}),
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
    ),
)


def of(issuer: str) -> Quirk:
    host = f".{urlsplit(issuer).hostname}"
    matching = (row for row in _QUIRKS if host.endswith(tuple(f".{name}" for name in row.domains)))
    return next(matching, Quirk())
