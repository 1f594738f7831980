"""The command line of an entry that starts our proxy. It says what the entry means."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from types import MappingProxyType
from typing import NamedTuple

from .. import urls
from ..redact import MASK, may_be_secret
from .context import OwnHeaders
from .tool_filter import EXTRAS, NO_FILTER, ToolFilter

LOGIN_OPTIONS = {"scope": "--scope", "client_id": "--client-id", "redirect_uri": "--redirect-uri"}

_NOTHING: Mapping[str, str] = MappingProxyType({})
# These run it on another machine or in a container, with the logins that are there.
_ELSEWHERE = re.compile(r"(?:^|/)(?:ssh|docker|podman|nerdctl|kubectl|wsl|wsl\.exe)$")
_PLACES = ("--home", "--profile")
_TAKE_A_VALUE = (
    *("--url", *_PLACES, "--for", "--header", "--include-tool", "--exclude-tool"),
    *(*LOGIN_OPTIONS.values(), "--timeout", "--request-timeout"),
)


class Proxied(NamedTuple):
    """The login that an entry's proxy serves, and the limits that it keeps to."""

    name: str = ""  # Empty where the URL stands alone.
    url: str | None = None
    place: Mapping[str, str] = _NOTHING  # The values of --home and --profile.
    agent: str | None = None  # The key of the record that has its secrets.
    headers: Mapping[str, str] = _NOTHING
    tools: ToolFilter = NO_FILTER
    login: Mapping[str, str] = _NOTHING  # By the names of `LOGIN_OPTIONS`.
    only_borrows: bool = False
    is_in_chat: bool = False
    others: tuple[str, ...] = ()  # The options that limit nothing, with their values.
    program: tuple[str, ...] = ("mcp-oauth",)

    @property
    def is_portable(self) -> bool:
        """Whether it finds its login on any machine."""
        return bool(self.url) and not self.place

    @property
    def own_headers(self) -> OwnHeaders:
        return OwnHeaders(self.agent, tuple(self.headers.items()))

    @property
    def command(self) -> list[str]:
        pairs = [("--url", self.name and self.url), *self.place.items(), ("--for", self.agent)]
        pairs += [("--header", f"{name}: {value}") for name, value in self.headers.items()]
        pairs += [(LOGIN_OPTIONS[name], value) for name, value in self.login.items()]
        switches = {"--no-login": self.only_borrows, "--in-chat": self.is_in_chat}
        options = [word for flag, value in pairs if value for word in (flag, value)]
        options += [*self.tools.options, *(flag for flag, is_on in switches.items() if is_on)]
        first, options = self.name or self.url or "", [*options, *self.others]
        words = [*options, "--", first] if first.startswith("-") else [first, *options]
        return [*self.program, "proxy", *words]

    def may_be(self, other: "Proxied") -> bool:
        """Say whether a proxy with these options may have been started by the other's entry."""
        marks = ((p.url, p.agent, p.only_borrows, p.is_in_chat) for p in (self, other))
        return next(marks) == next(marks)


def proxied_by(command: Sequence[str]) -> Proxied | None:
    """Read a command, if it starts our proxy."""
    program = command[: command.index("proxy")] if "proxy" in command else ()
    if not re.search(r"mcp[-_]oauth", " ".join(program)) or _ELSEWHERE.search(program[0]):
        return None
    first, given = split_options(command[len(program) + 1 :], _TAKE_A_VALUE)
    name = first[-1] if first else ""

    def last(flag: str) -> str | None:
        return given.pop(flag, [None])[-1]

    url = last("--url")
    if url is None and urls.is_address(name):
        name, url = "", name
    include, exclude = (tuple(given.pop(flag, ())) for flag in ("--include-tool", "--exclude-tool"))
    return Proxied(
        name=name,
        url=url,
        place={flag: value for flag in _PLACES if (value := last(flag))},
        agent=last("--for"),
        headers=headers_in(given.pop("--header", ())),
        tools=ToolFilter(include, exclude, tuple(each for each in EXTRAS if last(f"--no-{each}"))),
        login={key: value for key, flag in LOGIN_OPTIONS.items() if (value := last(flag))},
        only_borrows=bool(last("--no-login")),
        is_in_chat=bool(last("--in-chat")),
        others=tuple(
            word
            for flag, values in given.items()
            for word in ((flag, values[-1]) if flag in _TAKE_A_VALUE else values[-1:])
        ),
        program=tuple(program),
    )


def hooked_by(command: object) -> Proxied | None:
    """Read the command line that gives an entry its headers, if that is `mcp-oauth headers`."""
    with suppress(ValueError):
        words = shlex.split(str(command))
        words[words.index("headers")] = "proxy"  # The two name their login in the same way.
        return proxied_by(words)
    return None


def masked(words: Sequence[object]) -> list[object]:
    """Give a command's words without any secret that was put in a header or a URL by hand."""

    def mask(found: re.Match[str]) -> str:
        is_secret = may_be_secret(found["name"], found["value"])
        return found[0].removesuffix(found["value"]) + MASK if is_secret else found[0]

    def shown(before: object, word: str) -> str:
        if before == "--header" or word.startswith("--header="):
            return re.sub(r"(?P<name>[^=:]+): *(?P<value>.+)", mask, word)
        return re.sub(r"[?&](?P<name>[^=&]*)=(?P<value>[^&]+)", mask, word)

    return [shown(before, w) if isinstance(w, str) else w for before, w in pairwise([None, *words])]


def split_options(
    words: Sequence[str], take_a_value: Sequence[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """Give the arguments, and the values of each option. A switch has itself as its value."""
    arguments, options, rest = [], defaultdict(list), iter(words)
    for word in rest:
        flag, has_value, value = word.partition("=")
        if word == "--":
            arguments += list(rest)
        elif flag in take_a_value:
            options[flag].append(value if has_value else next(rest, ""))
        elif word.startswith("--"):
            options[flag].append(word)
        else:
            arguments.append(word)
    return arguments, dict(options)


def headers_in(lines: Iterable[str]) -> dict[str, str]:
    """Read headers that are each given as `Name: value`."""
    return {name.strip(): value.strip() for name, _, value in (e.partition(":") for e in lines)}
