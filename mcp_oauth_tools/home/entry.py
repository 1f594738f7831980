"""A server's entry in config.yaml: how it is read, by Hermes' rules, and how we change it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import count
from types import MappingProxyType
from typing import Any, NamedTuple

from .. import urls
from ..files.edits import Changes
from ..files.user_files import expand_user
from ..mcp.outcome import Dialect
from ..redact import Secret, are_plain_words, is_secret_name
from ..store.records import LoginOptions, Plan
from .proxied import Proxied, proxied_by
from .tool_filter import EXTRAS, ToolFilter, names_in

VARIABLE = re.compile(r"\$\{(?:env:)?\s*(?P<name>[^}]+?)\s*\}")
_FALSE = ("false", "0", "no", "off")

# The keys that say how to reach a remote server.
REMOTE_KEYS = (
    *("url", "auth", "transport", "headers", "oauth"),
    *("ssl_verify", "client_cert", "client_key"),
)

Lookup = Callable[[str], str | None]  # Of a variable's value.


class Entry(NamedTuple):
    """An entry with its variables expanded. One with no value stays as written, and is `unset`."""

    url: str | None = None
    has_command: bool = False  # It starts a stdio server.
    proxied: Proxied | None = None  # And that server is our proxy. A `url` is then the proxy's.
    enabled: bool = True
    uses_oauth: bool = False
    uses_sse: bool = False
    headers: Mapping[str, str] = MappingProxyType({})
    given_headers: Mapping[str, str] = MappingProxyType({})  # A client's, which expand nothing.
    own_url: str | None = None  # A client's, which may add to the query.
    has_authorization: bool = False  # Among the headers, as they are written.
    verify: bool | str = True
    client_cert: tuple[str, ...] = ()  # The certificate, then its key and the key's passphrase.
    client_id: str | None = None
    client_secret: str | None = None
    user_agent: str | None = None  # For requests to the token endpoint.
    url_variables: Mapping[str, Secret] = MappingProxyType({})  # Those after the host.
    secrets: tuple[str | None, ...] = ()
    unset: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "Entry(...)"  # Even its URL may hold a key.

    def under(self, own: "Entry", given: Mapping[str, str]) -> "Entry":
        """Give it with one client's settings on top: those that we recorded, and `given` headers.

        The latter replace none of the holder's.
        """
        kept = without_headers(self.headers, own.headers)
        return self._replace(
            headers={**kept, **without_headers(own.headers, given)},
            given_headers=without_headers(given, kept),
            own_url=own.url,
            verify=self.verify if own.verify is True else own.verify,
            client_cert=own.client_cert or self.client_cert,
            secrets=(*self.secrets, *own.secrets),
            unset=(*self.unset, *own.unset),
        )

    @property
    def is_direct(self) -> bool:
        """Whether the agent itself connects to the server."""
        return bool(self.url) and not self.proxied

    @property
    def is_direct_login(self) -> bool:
        """Whether the agent itself reads the token files, and refreshes once they expire."""
        return self.is_direct and self.uses_oauth and self.enabled


class WrittenEntry:
    """An entry as config.yaml has it, with the variables that it may refer to."""

    def __init__(
        self, raw: Mapping[str, Any], environ: Mapping[str, str], built_in: Lookup = lambda _: None
    ) -> None:
        self._built_in = built_in
        self.raw = raw
        self.environ = environ

    def read(self) -> Entry:
        raw = self.raw
        url, verify = self._text(raw.get("url")), raw.get("ssl_verify")
        verify = verify if isinstance(verify, bool) else self._path(verify) or True
        uses_oauth = (self._text(raw.get("auth")) or "").lower() == "oauth"
        headers, client_cert = self._headers(None if uses_oauth else url), self._client_cert()
        client_id, client_secret = self.oauth("client_id"), self.oauth("client_secret")
        # Some servers take their key in the URL, so what a variable puts there is a secret.
        in_url = {name: Secret(self.environ.get(name, "")) for name in variables(self._after_host)}
        values = (url, *headers.values(), client_id, client_secret, verify, *client_cert)
        return Entry(
            url=url,
            has_command=bool(raw.get("command")),
            proxied=self.proxied,
            enabled=self.is_enabled,
            uses_oauth=uses_oauth,
            uses_sse=self._text(raw.get("transport")) == "sse",
            headers=headers,
            has_authorization=self.raw_authorization() is not None,
            verify=verify,
            client_cert=client_cert,
            client_id=client_id,
            client_secret=client_secret,
            user_agent=self.oauth("user_agent"),
            url_variables=in_url,
            secrets=(
                client_secret,
                *in_url.values(),
                *urls.keys_in(url or ""),
                *(() if uses_oauth else urls.random_words(VARIABLE.sub("/", self._after_host))),
                *(value for value in headers.values() if isinstance(value, Secret)),
            ),
            unset=tuple(dict.fromkeys(name for value in values for name in variables(value))),
        )

    @property
    def is_enabled(self) -> bool:
        return not self._is_off(self.raw.get("enabled"))

    @property
    def proxied(self) -> Proxied | None:
        return None if self.raw.get("url") else proxied_by(self.command())

    @property
    def tool_filter(self) -> ToolFilter:
        """The limits under `tools`. With both lists, only `include` counts."""
        tools = self._section("tools")
        include, exclude = names_in(tools.get("include")), names_in(tools.get("exclude"))
        withheld = tuple(each for each in EXTRAS if self._is_off(tools.get(each)))
        return ToolFilter.of(include, None if include else exclude)._replace(withheld=withheld)

    def login_options(self) -> LoginOptions:
        host, port = self.oauth("redirect_host"), (self.oauth("redirect_port") or "").lstrip("0")
        loopback = f"http://{host or '127.0.0.1'}:{port or 8765}/callback" if host or port else None
        return LoginOptions(
            scope=self.oauth("scope"),
            client_id=self.oauth("client_id"),
            client_name=self.oauth("client_name"),
            client_metadata_url=self.oauth("client_metadata_url"),
            auth_method=self.oauth("token_endpoint_auth_method"),
            redirect_uri=self.oauth("redirect_uri") or loopback,
            device=self.oauth("flow") == "device" or None,
        )

    def oauth(self, key: str) -> str | None:
        return self._text(self._section("oauth").get(key))

    def raw_authorization(self) -> tuple[str, object] | None:
        """Give the Authorization header as the file spells it."""
        headers = self._section("headers").items()
        return next((pair for pair in headers if str(pair[0]).lower() == "authorization"), None)

    def command(self) -> list[str]:
        args = self.raw.get("args")
        words = [self.raw.get("command"), *args] if isinstance(args, list) else []
        return [self._text(word) or "" for word in words]

    @property
    def _after_host(self) -> str:
        url = self.raw.get("url")
        return url.partition("://")[2].partition("/")[2] if isinstance(url, str) else ""

    def _headers(self, url: str | None) -> dict[str, str]:
        texts = {str(name): self._text(value) for name, value in self._section("headers").items()}
        # Hermes' httpx sends a URL's user and password in place of any Authorization header.
        if basic := url and urls.basic_authorization(url):
            texts = {name: text for name, text in texts.items() if name.lower() != "authorization"}
            texts["Authorization"] = basic
        return {
            name: Secret(text) if self._may_be_secret(name, text) else text
            for name, text in texts.items()
            if text
        }

    def _may_be_secret(self, header: str, value: str) -> bool:
        """Say yes to all but plain words under a plain name, such as `X-MCP-Toolsets: issues`."""
        names = (header, *variables(self._section("headers").get(header)))
        return any(map(is_secret_name, names)) or not are_plain_words(value)

    def _client_cert(self) -> tuple[str, ...]:
        cert = self.raw.get("client_cert")
        parts = cert if isinstance(cert, list) else [cert, self.raw.get("client_key")]
        return tuple(filter(None, map(self._path, parts)))

    def _is_off(self, value: object) -> bool:
        return (self._text(value) or "").lower() in _FALSE

    def _section(self, key: str) -> Mapping[str, Any]:
        value = self.raw.get(key)
        return value if isinstance(value, dict) else {}

    def _text(self, value: object) -> str | None:
        if not isinstance(value, str | int | float | date):
            return None
        text = VARIABLE.sub(self._value, str(value))
        return text.strip() or None

    def _value(self, reference: re.Match[str]) -> str:
        return self._built_in(reference[1]) or self.environ.get(reference[1]) or reference[0]

    def _path(self, value: object) -> str | None:
        text = self._text(value)
        return text and expand_user(text, self.environ)


def without_headers(headers: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    """Give the headers but for those of these names, in any letter case."""
    unwanted = {name.lower() for name in names}
    return {name: value for name, value in headers.items() if name.lower() not in unwanted}


def contested_header(one: Mapping[str, str], other: Mapping[str, str]) -> str | None:
    """Name a header to which the two give different values."""
    values = {name.lower(): value for name, value in other.items()}
    return next((n for n, value in one.items() if values.get(n.lower(), value) != value), None)


def variables(value: object) -> list[str]:
    """List the names that a string refers to. After expansion, these are the unset ones."""
    return VARIABLE.findall(value) if isinstance(value, str) else []


def variables_of(raw: Mapping[str, Any]) -> list[str]:
    """List the names that an entry refers to in saying how to reach its server."""
    return variables_within([raw.get(key) for key in REMOTE_KEYS])


def variables_within(data: object) -> list[str]:
    """List the names at any depth. Each part is read once: YAML's aliases can expand endlessly."""
    parts, seen = [data], set()
    for part in parts:
        if isinstance(part, dict | list) and id(part) not in seen:
            seen.add(id(part))
            parts += part.values() if isinstance(part, dict) else part
    return list(dict.fromkeys(name for part in parts for name in variables(part)))


def for_login(
    written: WrittenEntry | None, plan: Plan, dialect: Dialect | None, proxy: Sequence[str] | None
) -> Changes:
    """Give the changes by which an entry uses a login, through the `proxy` command if given."""
    raw, entry = (written.raw, written.read()) if written else ({}, Entry())
    if not entry.url and "command" in raw:
        return {}
    changes: dict[tuple[str, ...], object] = {}
    if proxy:
        changes |= {("command",): proxy[0], ("args",): list(proxy[1:])}
        changes |= {(key,): None for key in ("url", "auth") if key in raw}
    else:
        if not (entry.url and urls.same_server(entry.url, plan.url)):
            changes[("url",)] = plan.url
        if not entry.uses_oauth:
            changes[("auth",)] = "oauth"
        if dialect == "sse" and not entry.uses_sse:
            changes[("transport",)] = "sse"
    # A key that is written out in the file exists nowhere else, so that one stays.
    if written and (header := written.raw_authorization()) and variables(header[1]):
        changes[("headers", header[0])] = None
    return changes


def for_key(
    written: WrittenEntry | None, url: str, variable: str, dialect: Dialect | None
) -> Changes:
    """Give the changes by which an entry sends the key that is in this variable."""
    entry, header = (written.read(), written.raw_authorization()) if written else (Entry(), None)
    changes: dict[tuple[str, ...], object] = {} if entry.url else {("url",): url}
    changes[("headers", header[0] if header else "Authorization")] = f"Bearer ${{{variable}}}"
    if dialect == "sse" and not entry.uses_sse:
        changes[("transport",)] = "sse"
    if written is None:
        return changes
    obsolete = ("auth", "command", "args") if entry.proxied else ("auth",)
    return changes | {(key,): None for key in obsolete if key in written.raw}


def key_variables(name: str) -> Iterator[str]:
    """Give the name that Hermes gives a server's key, and then numbered ones."""
    base = f"MCP_{re.sub(r'[^A-Z0-9]', '_', name.upper()).strip('_') or 'SERVER'}_API_KEY"
    return (base if number == 1 else f"{base}_{number}" for number in count(1))
