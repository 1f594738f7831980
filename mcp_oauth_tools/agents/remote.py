"""What an agent's entry says about reaching a remote server, whichever way it says it."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from ..home.entry import without_headers
from ..home.proxied import Proxied, headers_in, hooked_by, split_options
from ..home.tool_filter import NO_FILTER, ToolFilter
from ..models import parse_json

_NOTHING: Mapping[str, Any] = MappingProxyType({})

# mcp-remote's options that only say how to connect. Any other may pick an account, or limit it.
_HARMLESS_VALUES = (
    *("--transport", "--protocol", "--host", "--bind-host", "--callback-path", "--ping-interval"),
    *("--auth-timeout", "--connect-timeout", "--headers-timeout", "--body-timeout"),
    *("--auth-success-url", "--header-command-timeout"),
)
_HARMLESS_SWITCHES = (
    *("--allow-http", "--debug", "--silent", "--enable-proxy", "--keep-alive", "--no-oauth"),
    *("--device-code", "--disable-cookies"),
)
_OF_THE_LOGIN = ("--static-oauth-client-metadata", "--static-oauth-client-info")


class RemoteEntry(NamedTuple):
    """Its values are as the agent's config has them, with any variables."""

    url: str | None = None
    headers: Mapping[str, str] = _NOTHING
    tools: ToolFilter = NO_FILTER  # Those that its command keeps to.
    login: Mapping[str, str] = _NOTHING  # Its scope, client_id, client_secret and redirect_uri.
    tls: Mapping[str, Any] = _NOTHING  # In the terms of config.yaml.
    obstacle: str | None = None  # A setting that the proxy could not keep.
    hook: Proxied | None = None  # The login from which `mcp-oauth headers` gives it a token.

    @classmethod
    def of_proxy(cls, proxied: Proxied) -> "RemoteEntry":
        return cls(proxied.url, proxied.headers, proxied.tools, proxied.login)

    def over(self, other: "RemoteEntry") -> "RemoteEntry":
        """Give it with the other's limits too. Where both have a setting, its own holds."""
        return RemoteEntry(
            self.url or other.url,
            {**without_headers(other.headers, self.headers), **self.headers},
            self.tools.both(other.tools),
            {**other.login, **self.login},
            {**other.tls, **self.tls},
            self.obstacle or other.obstacle,
            self.hook or other.hook,
        )


def bridged_by(command: Sequence[str]) -> RemoteEntry | None:
    """Read a command, if it starts mcp-remote."""
    starts = (n for n, word in enumerate(command) if re.search(r"(?:^|/)mcp-remote(?:@|$)", word))
    if (start := max(starts, default=None)) is None:
        return None
    valued = ("--header", "--header-command", "--ignore-tool", *_OF_THE_LOGIN, *_HARMLESS_VALUES)
    arguments, given = split_options(command[start + 1 :], valued)
    url, port, *_ = (*(each for each in arguments if not each.startswith("-")), None, None)
    documents = {flag: parse_json(given[flag][-1]) for flag in _OF_THE_LOGIN if flag in given}
    unknown = [flag for flag in given if flag not in (*valued, *_HARMLESS_SWITCHES)]
    unknown += [flag for flag, document in documents.items() if not isinstance(document, dict)]
    hooks = list(map(hooked_by, given.get("--header-command", ())))
    if None in hooks:
        unknown.append("--header-command")
    if unknown:
        return RemoteEntry(url, obstacle=f"mcp-remote's {unknown[0]}")
    client = {name: str(value) for each in documents.values() for name, value in each.items()}
    login = {
        name: client[name] for name in ("scope", "client_id", "client_secret") if name in client
    }
    if port and "client_id" in login:
        host = given.get("--host", ["localhost"])[-1]
        path = given.get("--callback-path", ["/oauth/callback"])[-1]
        login["redirect_uri"] = f"http://{host}:{port}{path}"
    tools = ToolFilter(exclude=tuple(given.get("--ignore-tool", ())))
    return RemoteEntry(
        url, headers_in(given.get("--header", ())), tools, login, hook=next(iter(hooks), None)
    )
