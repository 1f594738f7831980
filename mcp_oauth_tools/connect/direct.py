"""Works out the entry that an agent has once it no longer uses our proxy. It is never wider."""

from collections.abc import Mapping
from typing import Any

from .. import urls
from ..agents.agent import Agent, Raw
from ..codes import Failure
from ..errors import McpOAuthError
from ..files.edits import assigned, at
from ..home.entry import contested_header, without_headers
from ..home.proxied import Proxied
from ..home.server import Server
from ..home.tool_filter import NO_FILTER
from ..machine.entries import AgentEntry
from ..redact import printable
from ..store.connections import Connection
from .carry import is_plain
from .holder import holders_filter, holders_headers, imposed_on, is_holders_entry
from .proposal import with_changes

_OF_A_PROGRAM = ("command", "args", "env_vars", "cwd")


def restored(entry: AgentEntry, connection: Connection, merged_in: Mapping[str, str]) -> Raw:
    """Give the entry that `connect` replaced, with each limit that the user has added since.

    The headers that are `merged_in` come from the user's entry, and need no repeating.
    """
    config = entry.config
    original = with_changes(entry.raw, connection.replaced or {})
    if config.written_url(original) and not config.can_start(original):
        original = _without_program(config, original)
    remote = config.remote(original)
    had = Proxied(
        url=remote.url and config.expanded(remote.url),
        headers={**merged_in, **remote.headers},
        tools=config.tool_filter(original).both(remote.tools),
        login=remote.login,
    )
    return _limited(entry, original, _added(entry, _together(had, imposed_on(entry, connection))))


def made_direct(server: Server, entry: AgentEntry, connection: Connection | None) -> Raw | None:
    """Give a direct entry with the limits that ours has now, or None where its login is gone."""
    config, proxied = entry.config, entry.written
    if not (proxied.is_portable or server.is_known):
        return None
    if is_holders_entry(server, entry):  # Its headers and its scope never left it.
        url = (
            proxied.url
            or (connection and connection.settings.get("url"))
            or server.store.load().url
        )
        raw, limits = _without_program(config, entry.raw), proxied
    else:
        url, limits = _with_the_holders(server, entry)
        raw = {k: v for k, v in _without_program(config, entry.raw).items() if k != "type"}
        if scope := server.store.load().options.scope:
            raw = dict(config.asking_for(raw, scope) or raw)
    if not url:
        return None
    for option in proxied.login.keys() & config.login_paths.keys() - {"scope"}:
        raw = at(assigned(raw, config.login_paths[option][0], proxied.login[option]), ())
    return _limited(
        entry, {**raw, **config.reaching(url, server.prefers_sse)}, limits._replace(url=None)
    )


def worth_keeping(server: Server, entry: AgentEntry, connection: Connection | None) -> Raw:
    """Give what the user has set in an entry that goes, for the next one to have."""
    config = entry.config
    # Version 0.5 noted nothing, and imposed only the holder's tool filter.
    had = Proxied(tools=NO_FILTER if connection and connection.imposed else holders_filter(server))
    added = _added(entry, _together(had, imposed_on(entry, connection)))._replace(
        others=entry.written.others
    )
    usual = {**config.new_entry, **config.unless_set}
    ours = (*config.starting_keys, *(path[0] for path in config.filter_paths if path))
    own = {key: v for key, v in entry.raw.items() if key not in ours and usual.get(key) != v}
    is_plain_proxy = not (added.url or added.headers or added.tools.options or added.login)
    return (
        own
        if is_plain_proxy
        else {**own, **config.starting(added._replace(name=server.name).command)}
    )


def _with_the_holders(server: Server, entry: AgentEntry) -> tuple[str, Proxied]:
    """Give an entry's URL and its options, with what the proxy adds for the holder."""
    proxied, headers = entry.written, holders_headers(server)
    url, record = server.known_url() or "", server.store.connections.load()
    if proxied.agent and not record.serves(proxied.agent):
        raise _not_kept(entry, "settings in a record on another machine", "Disconnect it there")
    is_hidden = proxied.agent and record.agents[proxied.agent].settings
    are_plain = all(is_plain(server, entry.config, *pair) for pair in headers.items())
    if is_hidden or not are_plain or (url and server.public_url(url) != url):
        raise _not_kept(entry, "a header or a URL that may be secret", "Write its entry yourself")
    headers = {**without_headers(proxied.headers, headers), **headers}
    return urls.with_params(proxied.url or url, urls.params(url)), proxied._replace(headers=headers)


def _together(had: Proxied, imposed: Proxied) -> Proxied:
    return Proxied(
        url=urls.with_params(had.url or "/", urls.params(imposed.url)),
        headers={**imposed.headers, **had.headers},
        tools=had.tools.both(imposed.tools),
        login={**imposed.login, **had.login},
    )


def _added(entry: AgentEntry, known: Proxied) -> Proxied:
    """Give the limits that an entry has beyond the known ones."""
    config, now = entry.config, entry.written
    names = {each.name for each in urls.params(now.url) if each not in urls.params(known.url)}
    params = [each for each in urls.params(now.url) if each.name in names]
    headers = {
        name: value
        for name, value in now.headers.items()
        if contested_header({name: value}, known.headers)
        or without_headers({name: value}, known.headers)
    }
    scope, known_scope = now.login.get("scope"), config.expanded(known.login.get("scope", ""))
    return Proxied(
        url=urls.with_params(urls.bare(now.url), params) if now.url and params else None,
        headers=headers,
        tools=entry.tools.less(known.tools),
        login={"scope": scope} if scope and scope != known_scope else {},
    )


def _limited(entry: AgentEntry, raw: Raw, limits: Proxied) -> Raw:
    """Put a proxy's limits into a direct entry's own keys. Raise for one that they cannot say."""
    config, url = entry.config, entry.config.written_url(raw)
    if options := limits.tools.options:
        raw = config.filtering(raw, limits.tools)
        options = limits.tools.beyond(config.enforced_filter(raw)).options
    if limits.headers and url:
        others = without_headers(at(raw, (config.headers_key,)), limits.headers)
        raw = {**raw, config.headers_key: {**others, **limits.headers}}
    if limits.url and url:
        added = urls.params(limits.url)
        merged = urls.with_params(urls.with_params(url.partition("?")[0], added), urls.params(url))
        raw = {**raw, **{key: merged for key in config.url_keys if key in raw}}
    if not url:  # It starts mcp-remote.
        options += [*(["--header"] if limits.headers else []), *(["a query"] if limits.url else [])]
    if scope := limits.login.get("scope"):
        asking = config.asking_for(raw, scope) if url else None
        raw, options = asking or raw, options if asking else [*options, "--scope", scope]
    if options:
        raise _not_kept(
            entry, " ".join(options), "If it may do without, take that out of the entry"
        )
    return raw


def _without_program(config: Agent, raw: Raw) -> dict[str, Any]:
    leaving = (*_OF_A_PROGRAM, config.env_key, *config.starting_keys, *config.unless_set)
    return {key: value for key, value in raw.items() if key not in leaving}


def _not_kept(entry: AgentEntry, limit: str, remedy: str) -> McpOAuthError:
    message = (
        f"The entry {entry.name} of {entry.title} has {limit}, which a direct one could not keep."
    )
    remedy = f"{remedy}. Or delete the entry from {entry.config.file}."
    return McpOAuthError(
        Failure.LIMIT_NOT_KEPT, printable(message), printable(remedy), needs_person=True
    )
