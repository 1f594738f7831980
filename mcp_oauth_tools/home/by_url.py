"""Which login an entry means that gives the server's URL, and perhaps no name and no home."""

from collections.abc import Sequence
from contextlib import suppress

from .. import urls
from ..errors import McpOAuthError
from ..store.store import Store
from .entry import variables
from .home import Home
from .proxied import Proxied

Named = tuple[Home, str]  # A home, and a name in it.


def logins_for(homes: Sequence[Home], proxied: Proxied) -> list[Named]:
    """List the logins that fit. A new one would be kept in the first of the homes.

    One that is logged out still counts, or a logout would hand its agents to another account.
    """
    fitting = []
    for home in homes:
        with suppress(McpOAuthError):
            names = [proxied.name] if proxied.name else home.server_names()
            fitting += [(home, name) for name in names if _fits(home, name, proxied)]
    held = [(home, name) for home, name in fitting if _has_had_a_login(home, name)]
    return held or [(home, name) for home, name in fitting if home is homes[0]]


def url_at(home: Home, name: str) -> str | None:
    """Give the URL that a home has for a name: its entry's, its login's or its link's."""
    with suppress(McpOAuthError):
        entry, store = home.entry(name), Store(home, name)
        if entry and entry.url and not variables(entry.url):
            return entry.url
        return store.load().url or next((e.plan.url for e in store.pending.load().live_links), None)
    return None


def _fits(home: Home, name: str, proxied: Proxied) -> bool:
    url, known = proxied.url or "", url_at(home, name) or ""
    # With a name, a query that does not fit is the entry's fault, which the proxy then tells.
    return (urls.same_server if proxied.name else urls.extends)(url, known)


def _has_had_a_login(home: Home, name: str) -> bool:
    store = Store(home, name)
    with suppress(McpOAuthError):
        is_its_own = bool((entry := home.entry(name)) and entry.url)
        return bool(store.token_stamp or (is_its_own and store.journal.load().logged_in_at))
    return True
