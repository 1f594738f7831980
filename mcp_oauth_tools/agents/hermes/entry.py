"""One server's entry under `mcp_servers`, with ${VAR} expanded as Hermes expands it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ... import urls
from ...redact import Secret, is_secret_name

_VARIABLE = re.compile(r"\$\{(?:env:)?\s*([^}]+?)\s*\}")
_LONG_WORD = re.compile(r"[\w.~%=+-]{20,}")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,15}\d?|[A-Z]{1,8}|\d{1,4}")
_FALSE = ("false", "0", "no", "off")


def variables(value: object) -> list[str]:
    """The names that a string refers to. After expansion, these are the unset ones."""
    return _VARIABLE.findall(value) if isinstance(value, str) else []


@dataclass(frozen=True, repr=False)
class Entry:
    raw: Mapping[str, Any]
    environ: Mapping[str, str]
    url_variables: dict[str, Secret] = field(init=False, default_factory=dict)
    _url_keys: list[Secret] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        """Some servers take their key in the URL, so what a variable puts there is a secret."""
        url = self.raw.get("url")
        after_host = url.partition("://")[2].partition("/")[2] if isinstance(url, str) else ""
        for name in variables(after_host):
            self.url_variables[name] = Secret(self.environ.get(name, ""))
        # Without OAuth, a random word in the path may be all that admits a caller, as at Zapier.
        if not self.uses_oauth:
            words = _LONG_WORD.findall(_VARIABLE.sub("/", after_host))
            self._url_keys.extend(Secret(word) for word in words if re.search(r"[A-Z\d]", word))

    @cached_property
    def url(self) -> str | None:
        return self._text(self.raw.get("url"))

    @property
    def has_address(self) -> bool:
        return bool(self.url or self.raw.get("command"))

    @property
    def uses_oauth(self) -> bool:
        return (self._text(self.raw.get("auth")) or "").lower() == "oauth"

    @property
    def enabled(self) -> bool:
        value = self.raw.get("enabled")
        return value is not False and (self._text(value) or "").lower() not in _FALSE

    @property
    def is_direct_login(self) -> bool:
        """Whether Hermes itself reads the token files, and refreshes once they expire."""
        return bool(self.url) and self.uses_oauth and self.enabled

    @property
    def uses_sse(self) -> bool:
        return self._text(self.raw.get("transport")) == "sse"

    @property
    def is_our_proxy(self) -> bool:
        return self.proxied is not None

    @cached_property
    def proxied(self) -> tuple[str, dict[str, str]] | None:
        """For an entry that runs our proxy: the login's name, and any --home or --profile."""
        args = self.raw.get("args")
        words = [self.raw.get("command"), *args] if isinstance(args, list) else []
        texts = [self._text(word) or "" for word in words]
        if self.url or "proxy" not in texts or not re.search(r"mcp[-_]oauth", " ".join(texts)):
            return None
        rest, name, place = iter(texts[texts.index("proxy") + 1 :]), "", {}
        for word in rest:
            flag, _, value = word.partition("=")
            if flag in ("--home", "--profile"):
                place[flag] = value or next(rest, "")
            elif word in ("--timeout", "--request-timeout"):
                next(rest, "")
            elif not word.startswith("--"):
                name = word
        return name, place

    @cached_property
    def headers(self) -> dict[str, str]:
        texts = {str(name): self._text(value) for name, value in self._section("headers").items()}
        # Hermes' httpx sends a URL's user and password in place of any Authorization header.
        if basic := self.url and not self.uses_oauth and urls.basic_authorization(self.url):
            texts = {name: text for name, text in texts.items() if name.lower() != "authorization"}
            texts["Authorization"] = basic
        return {
            name: Secret(text) if self._may_be_secret(name, text) else text
            for name, text in texts.items()
            if text
        }

    def _may_be_secret(self, header: str, value: str) -> bool:
        """Only plain words under a plain name are not, such as `X-MCP-Toolsets: issues`."""
        names = (header, *variables(self._section("headers").get(header)))
        words = re.findall(r"[^\W_]+", value)
        return any(map(is_secret_name, names)) or not all(map(_PLAIN_WORD.fullmatch, words))

    @property
    def secrets(self) -> list[str | None]:
        headers = (value for value in self.headers.values() if isinstance(value, Secret))
        in_url = (*self.url_variables.values(), *self._url_keys)
        return [*headers, *in_url, self.oauth("client_secret")]

    def uses_key(self, has_login: bool) -> bool:
        """Whether a header signs in. Only Authorization itself outranks a stored login."""
        if self.uses_oauth:
            return False
        if has_login:
            return self.raw_authorization() is not None
        return any(map(is_secret_name, self.headers))

    @property
    def verify(self) -> bool | str:
        value = self.raw.get("ssl_verify")
        return value if isinstance(value, bool) else self._path(value) or True

    @property
    def client_cert(self) -> tuple[str, ...]:
        cert = self.raw.get("client_cert")
        parts = cert if isinstance(cert, list) else [cert, self.raw.get("client_key")]
        return tuple(filter(None, map(self._path, parts)))

    def oauth(self, key: str) -> str | None:
        return self._text(self._section("oauth").get(key))

    def raw_authorization(self) -> tuple[str, object] | None:
        """The Authorization header as the file spells it."""
        headers = self._section("headers").items()
        return next((pair for pair in headers if str(pair[0]).lower() == "authorization"), None)

    @property
    def unset(self) -> list[str]:
        oauth = (self.oauth("client_id"), self.oauth("client_secret"))
        values = (self.url, *self.headers.values(), *oauth, self.verify, *self.client_cert)
        return list(dict.fromkeys(name for value in values for name in variables(value)))

    def _section(self, key: str) -> Mapping[str, Any]:
        value = self.raw.get(key)
        return value if isinstance(value, dict) else {}

    def _text(self, value: object) -> str | None:
        if not isinstance(value, str | int | float):
            return None
        text = _VARIABLE.sub(lambda found: self.environ.get(found[1]) or found[0], str(value))
        return text.strip() or None

    def _path(self, value: object) -> str | None:
        text = self._text(value)
        return text and os.path.expanduser(text)
