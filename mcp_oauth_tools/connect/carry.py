"""Works out the limits that an entry ends with: its own and the holder's, or else a refusal."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Generic, NamedTuple, TypeVar

from .. import redact, scopes, urls
from ..agents.agent import Agent
from ..agents.remote import RemoteEntry
from ..codes import Failure, Reason
from ..errors import McpOAuthError
from ..files.edits import UnsafeEdit, as_json, at
from ..home.entry import contested_header, variables, without_headers
from ..home.proxied import Proxied
from ..home.server import Server, mismatch
from ..home.tool_filter import ToolFilter
from ..machine.entries import AgentEntry, keepers, login_of
from ..urls import Param
from .choice import is_for
from .holder import (
    holders_filter,
    holders_headers,
    holders_proxy,
    is_holders_entry,
    other_login_held_by,
)

_Part = TypeVar("_Part")

_AUTHORIZATION = ["authorization"]
_READ_ONLY = re.compile(r"(?i).*read.?only: true")  # As GitHub's X-MCP-Readonly.
# GitHub's headers, and Supabase's parameters.
_ONLY_A_LIMIT = re.compile(r"(?i)(?:read.?only|tools|toolsets|lockdown|features|project.?ref)$")


class Hidden(NamedTuple):
    """The settings that no config may show, in the terms of config.yaml."""

    settings: dict[str, Any]
    variables: dict[str, str]  # The values that those refer to.


class Carried(NamedTuple):
    shown: Proxied  # The URL, headers, tools and login options that the entry may state.
    hidden: Hidden
    needs_record: bool
    imposed: Proxied  # Those among `shown` that are the holder's alone.
    had_key: bool


class _Sorted(NamedTuple, Generic[_Part]):
    shown: _Part
    hidden: _Part
    imposed: _Part
    is_whole: bool  # What is shown would do on a machine that has no record and no holder.


@dataclass(frozen=True)
class Carrier:
    """Joins the limits of an entry with the holder's, and sorts out those that may be secret."""

    server: Server
    url: str  # The login's.
    layers: Sequence[AgentEntry]  # The entry, and then those that it wins over.
    earlier: Proxied  # What the last `connect` imposed.
    is_portable: bool

    def carry(self) -> Carried:
        if obstacle := self._own.obstacle:
            raise UnsafeEdit(f"its entry has {obstacle}, which the proxy could not keep")
        headers, query, login = self._headers(), self._query(), self._login_options()
        native = (each.config.tool_filter(each.raw) for each in self.layers)
        tools, holders = (
            reduce(ToolFilter.both, native, self._own.tools),
            holders_filter(self.server),
        )
        shown = Proxied(
            url=query.shown, headers=headers.shown, tools=tools.both(holders), login=login.shown
        )
        self._require_fit(shown)
        self._require_fit_for_teammates(shown)

        settings = {**self._recorded.settings, **self._own.tls, "headers": headers.hidden}
        settings |= {"url": query.hidden} if query.hidden else {}
        settings = {
            key: value for key, value in as_json(settings).items() if value not in ({}, None)
        }
        needs_record = bool(
            without_headers(headers.hidden, headers.shown) or settings.keys() - {"headers", "auth"}
        )
        if self.is_portable and (needs_record or not (query.is_whole and headers.is_whole)):
            raise McpOAuthError(
                Failure.NOT_PORTABLE,
                "This server has a URL, a header or a TLS setting that may be secret, or that is a "
                "variable's. That stays in our record, so the entry cannot be portable.",
                "Connect it in the user's own config, without --portable.",
            )
        values = dict(self._recorded.variables)
        hidden = Hidden(_in_our_terms(self._config, settings, values), values)
        imposed = Proxied(
            self.server.name,
            query.imposed,
            headers=headers.imposed,
            tools=self.earlier.tools.both(holders.less(tools)),
            login=login.imposed,
        )
        had_key = self._own.headers != without_headers(self._own.headers, _AUTHORIZATION)
        return Carried(shown, hidden, needs_record, imposed, had_key)

    @property
    def _config(self) -> Agent:
        return self.layers[0].config

    @cached_property
    def _written(self) -> Proxied:
        """What the entry's own command has. That stays as the user wrote it."""
        return self.layers[0].written

    @cached_property
    def _own(self) -> RemoteEntry:
        if is_holders_entry(self.server, self.layers[0]):
            return RemoteEntry.of_proxy(self._written)
        left_behind = (RemoteEntry(headers=self._of_last_holder(each)) for each in self.layers)
        joined = reduce(RemoteEntry.over, (*map(self._remote, self.layers), *left_behind))
        # The query of a weaker entry for this very login is a limit too.
        ours = (each.remote.url for each in self.layers[1:] if is_for(self.server, each))
        params = [param for url in ours for param in urls.params(url)]
        return joined._replace(url=joined.url and urls.with_params(joined.url, params))

    def _remote(self, layer: AgentEntry) -> RemoteEntry:
        """Read an entry, but not the credentials that it has as the holder of another login."""
        held, remote = other_login_held_by(self.server, layer), layer.remote
        if held is None or held.borrowed:
            return remote
        theirs = filter(redact.is_secret_name, remote.headers)
        return remote._replace(headers=without_headers(remote.headers, list(theirs)))

    def _of_last_holder(self, layer: AgentEntry) -> dict[str, str]:
        """Give the limits that another login's holder adds to an entry, and this one would not."""
        theirs = login_of(self.server.home, layer)
        if theirs is None or theirs.is_same(self.server):
            return {}
        stated = {each.name for url in (self.url, layer.remote.url) for each in urls.params(url)}
        for name, *_ in urls.params(theirs.known_url()):
            if name not in stated and not redact.is_secret_name(name):
                raise self._left_behind(theirs, f"the URL's parameter {name}")
        sent = without_headers(holders_headers(theirs), layer.remote.headers)
        as_written = at(theirs.home.written(theirs.name), ("headers",))
        holders, kept = holders_headers(self.server), {}
        for name, value in sent.items():
            if contested_header({name: value}, holders) and _is_read_only(name, value):
                raise self._left_behind(theirs, f"the header {name}")
            if not redact.is_secret_name(name) and without_headers({name: value}, holders):
                if variables(as_written.get(name)) or not is_plain(
                    theirs, layer.config, name, value
                ):
                    raise self._left_behind(theirs, f"the header {name}")
                kept[name] = value
        return kept

    @cached_property
    def _recorded(self) -> Hidden:
        return _recorded(self.server, self.layers)

    def _headers(self) -> _Sorted[Mapping[str, str]]:
        server, config, holders = self.server, self._config, holders_headers(self.server)

        def is_agreed(name: str, value: str) -> bool:
            return not contested_header({name: config.expanded(str(value))}, holders)

        imposed = {name: v for name, v in self.earlier.headers.items() if is_agreed(name, v)}
        outdated = self.earlier.headers.keys() - imposed.keys()
        stated = without_headers(self._own.headers, [*_AUTHORIZATION, *outdated])
        for name, value in stated.items():
            if not (is_agreed(name, value) or _may_differ(name, value)):
                raise self._contested(f"the header {name}")
        kept = at(self._recorded.settings, ("headers",))
        every = {**without_headers(kept, stated), **stated}
        shown = {
            name: value
            for name, value in every.items()
            if self._written.headers.get(name) == value
            or (is_agreed(name, value) and is_plain(server, config, name, str(value)))
        }
        # A proxy that is running still reads from our record what the entry now shows.
        hidden = {name: v for name, v in every.items() if name in kept or name not in shown}
        lacking = without_headers(
            holders if self.is_portable else holders_proxy(server).headers, every
        )
        as_written = at(server.home.written(server.name), ("headers",))
        copied = {
            name: value
            for name, value in lacking.items()
            if is_plain(server, config, name, value) and not variables(as_written.get(name))
        }
        hidden |= {} if self.is_portable else without_headers(lacking, copied)
        return _Sorted(shown | copied, hidden, imposed | copied, copied == lacking)

    def _query(self) -> _Sorted[str | None]:
        """Give URLs with each part of the query. The proxy adds them to that of the login's URL."""
        own, public = self._own.url, self.server.public_url(self.url)
        holders, was_imposed = urls.params(self.url), urls.params(self.earlier.url)
        filled = self._config.expanded(own or "").strip()
        outdated = [each for each in was_imposed if urls.contested([each], holders)]
        params = [each for each in urls.params(filled) if each not in outdated]
        if name := urls.contested(params, holders):
            raise self._contested(f"the URL's parameter {name}")
        is_whole = public is not None and urls.params(public) == holders
        if is_holders_entry(self.server, self.layers[0]) and not (is_whole and self._has_plain_url):
            return _Sorted(self._written.url, None, None, False)  # Its --url would be the login's.
        as_written = urls.params(own)

        def can_show(param: Param) -> bool:
            is_fit = param in as_written and is_plain(self.server, self._config, *param[:2])
            return public is not None and (is_fit or param in urls.params(self._written.url))

        added = [each for each in params if all(each.name != p.name for p in holders)]
        names = {
            each.name for each in added if not can_show(each)
        }  # A name's values stay together.
        secret = [each for each in as_written if each.name in names]
        secret += [e for e in added if e.name in names - {each.name for each in secret}]
        hidden = urls.with_params(f"{urls.root(self.url)}/", secret) if secret else None
        shown = public and urls.with_params(public, (e for e in added if e.name not in names))
        if shown and own == self._written.url and urls.extends(filled, shown):
            shown, hidden = own, None
        imposed = (
            each for each in urls.params(public) if each not in params or each in was_imposed
        )
        return _Sorted(
            shown, hidden, public and urls.with_params(urls.bare(public), imposed), is_whole
        )

    @property
    def _has_plain_url(self) -> bool:
        return not variables(self.server.home.written(self.server.name).get("url"))

    def _login_options(self) -> _Sorted[Mapping[str, str]]:
        """Keep the scope, as a limit. The app matters only for a login on another machine."""
        stated = {
            n: value for n, value in self._own.login.items() if self.earlier.login.get(n) != value
        }
        shown = {name: value for name, value in self._written.login.items() if name in stated}
        if "scope" in stated:
            shown.setdefault("scope", self._config.expanded(stated["scope"]))
        login = self.server.store.load()
        options = self.server.home.login_options(self.server.name).over(login.options)
        holders = {"scope": options.scope and scopes.union(options.scope, options.add_scope)}
        if options.client_id and not (login.client and login.client.client_secret):
            holders |= {"client_id": options.client_id, "redirect_uri": options.redirect_uri}
        imposed = {n: v for n, v in holders.items() if v and n not in shown and self.is_portable}
        return _Sorted(shown | imposed, {}, imposed, True)

    def _require_fit(self, shown: Proxied) -> None:
        """Raise if the proxy would refuse each call of this entry."""
        entry, fill = self.layers[0], self._config.expanded
        as_run = shown._replace(
            url=shown.url and fill(shown.url),
            headers={name: fill(value) for name, value in shown.headers.items()},
            login={name: fill(value) for name, value in shown.login.items()},
        )
        if cause := mismatch(self.server, self.server.store.load(), self.url, as_run):
            message = redact.printable(f"The entry {entry.name} of {entry.title} {cause}.")
            remedy = "Log in under another name to suit it, and connect that. Or lift that limit."
            raise McpOAuthError(Failure.LIMIT_NOT_KEPT, message, remedy, needs_person=True)

    def _require_fit_for_teammates(self, shown: Proxied) -> None:
        """Raise for a setting of the user's that a shared file would show. It may be private."""
        if not self._config.is_shared:
            return
        theirs = [each.remote for each in self.layers if each.config.is_shared]
        headers = without_headers(shown.headers, [n for each in theirs for n in each.headers])
        known = {param.name for each in theirs for param in urls.params(each.url)}
        added = [f"header {name}" for name in headers]
        added += [f"URL's parameter {n}" for n, *_ in urls.params(shown.url) if n not in known]
        for what in added:
            if not _ONLY_A_LIMIT.search(what):
                message = f"Teammates would see your {what} in {self._config.file}."
                remedy = "If they may, put it in that file's entry yourself, and run this again."
                raise McpOAuthError(
                    Failure.NOT_PORTABLE, redact.printable(message), remedy, needs_person=True
                )

    def _left_behind(self, theirs: Server, what: str) -> McpOAuthError:
        message = f"The entry gets {what} from the login {theirs.name}, and would not."
        remedy = "Give ours another name with --entry. Or disconnect it from that login first."
        return McpOAuthError(
            Failure.LIMIT_NOT_KEPT, redact.printable(message), remedy, needs_person=True
        )

    def _contested(self, what: str) -> McpOAuthError:
        message = f"{self._config.file} gives {what} another value than the login has."
        remedy = "An entry has to keep to both. Make the two agree, or give it a login of its own."
        return McpOAuthError(
            Failure.LIMIT_NOT_KEPT, redact.printable(message), remedy, needs_person=True
        )


def is_plain(server: Server, config: Agent, name: str, value: str) -> bool:
    """Say whether a header or a parameter can stand in a config as it is."""
    text = f"{name}: {value}"
    is_text = text.isascii() and text.isprintable() and not config.would_expand(text)
    is_secret = redact.may_be_secret(name, value) or server.redactor.mask(value) != value
    return is_text and not is_secret


def _may_differ(header: str, value: str) -> bool:
    """Say whether it can replace the holder's: as the agent's own credential, or as stricter."""
    return redact.is_secret_name(header) or _is_read_only(header, value)


def _is_read_only(header: str, value: str) -> bool:
    return _READ_ONLY.fullmatch(f"{header}: {value}") is not None


def _recorded(server: Server, layers: Iterable[AgentEntry]) -> Hidden:
    """Gather what our records hold for those layers that are started with --for."""
    found = Hidden({}, {})
    for layer in layers:
        key = layer.written.agent or ""
        records = (each.store.connections.load() for each in keepers(server, layer) if key)
        if kept := next((each.agents[key] for each in records if each.serves(key)), None):
            headers = {**at(kept.settings, ("headers",)), **at(found.settings, ("headers",))}
            settings = {**kept.settings, **found.settings, "headers": headers}
            found = Hidden(settings, kept.variables | found.variables)
    return found


def _in_our_terms(config: Agent, value: Any, values: dict[str, str]) -> Any:
    """Spell each variable as config.yaml does, and note its value. An earlier one may stand in."""

    def note(reference: re.Match[str]) -> str:
        name = reference["name"]
        if (known := config.value_of(reference) or values.get(name)) is not None:
            values[name] = known
        elif "{" not in reference[0]:
            return reference[0]  # A dollar sign that is only that.
        elif not config.may_be_from_vault(name):
            message = f"The entry in {config.file} refers to {name}, which is unset here."
            remedy = "Set it, and connect again."
            raise McpOAuthError(Reason.VARIABLE_UNSET, redact.printable(message), remedy)
        return f"${{{name}}}"

    if isinstance(value, dict):
        return {key: _in_our_terms(config, each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_in_our_terms(config, each, values) for each in value]
    return re.sub(config.variable, note, value) if isinstance(value, str) else value
