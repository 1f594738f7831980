"""What agents' entries say about a server that has no login yet: its URL, its scope and its app."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from .. import scopes, urls
from ..codes import Failure, Reason
from ..errors import McpOAuthError
from ..home.server import Server
from ..redact import Secret, printable
from ..store.records import LoginOptions
from .agents import agents_for
from .entries import AgentEntry, every_entry, kept_for
from .uses import uses_of


class EntryLogin(NamedTuple):
    """How an agent would log in by itself."""

    options: LoginOptions = LoginOptions.model_construct()
    client_secret: Secret | None = None


def url_in_agents(server: Server) -> str:
    """Find the URL that agents have under this name. The user's own come before a project's."""
    named = [each for each in _entries(server) if _is_named(server, each) and each.plain_url]
    found: dict[str, AgentEntry] = {}
    for entry in [each for each in named if not each.config.is_shared] or named:
        url = entry.plain_url or ""
        found |= {} if any(urls.same_endpoint(url, each) for each in found) else {url: entry}
    if len(found) == 1:
        return urls.as_typed(next(iter(found)))
    message = f"No agent's config and no earlier login has a URL for {server.name}."
    if found:
        places = (f"{urls.root(url)} in {entry.title}" for url, entry in found.items())
        message = f"{server.name} has several URLs: {', and '.join(places)}."
    remedy = "Give the server's URL after its name."
    raise McpOAuthError(Reason.URL_UNKNOWN, message, remedy, is_usage=True)


def login_in_agents(server: Server, url: str, given: LoginOptions) -> EntryLogin:
    """Find the scope and the app that agents have for this server, where `given` has none."""
    home, uses = server.home, {(use.place, use.entry) for use in uses_of(server) if use.proxied}
    # A profile may be a public bot, and an agent that has its own entry goes by that.
    is_for_others = home.profile in ("default", "standalone") and not (
        home.agent_id and server.entry
    )
    asked = []
    for entry in _entries(server) if uses or is_for_others else ():
        if (entry.config.place, entry.name) in uses:
            asked.append((entry, login_by(_with_what_it_had(server, entry))))
        elif is_for_others and _is_direct(entry, url) and _is_named(server, entry):
            asked.append((entry, login_by(entry)))
    has_app = given.client_id is not None or given.client_metadata_url or given.is_unattended
    app = EntryLogin() if has_app else _one_app(server, asked)
    scope = None if given.scope is not None else _narrowest_scope(server, asked)
    return app._replace(options=app.options.but(scope=scope))


def login_by(entry: AgentEntry) -> EntryLogin:
    """Read how one entry logs in. A project's file must not name the user's secrets for us."""
    config, written = entry.config, entry.remote.login
    values = {name: v if config.is_shared else config.expanded(v) for name, v in written.items()}
    if any(map(config.would_expand, values.values())):
        if config.is_shared:
            return EntryLogin(LoginOptions(scope=scopes.union(values.get("scope"))))
        message = f"The scope or the app in {config.file} refers to a variable that is unset here."
        raise McpOAuthError(
            Reason.VARIABLE_UNSET, printable(message), "Set it, and run this again."
        )
    secret = values.pop("client_secret", None)
    options = LoginOptions.model_validate(values)
    return EntryLogin(options, Secret(secret) if secret and options.client_id else None)


_Asked = Sequence[tuple[AgentEntry, EntryLogin]]


def _entries(server: Server) -> list[AgentEntry]:
    return list(every_entry(agents_for(server.home), server.home.context))


def _is_named(server: Server, entry: AgentEntry) -> bool:
    return entry.name.lower() == server.name.lower()


def _is_direct(entry: AgentEntry, url: str) -> bool:
    return entry.is_at(url) and not (entry.proxied or entry.config.is_profile or entry.has_key)


def _with_what_it_had(server: Server, entry: AgentEntry) -> AgentEntry:
    """Give an entry of ours with the app that `connect` took out of it."""
    with suppress(McpOAuthError):
        if (kept := kept_for(server, entry)) and (replaced := kept.connection.replaced):
            own = entry.config.starting_keys
            had = {
                k: v for k, v in replaced.items() if v and k not in (*own, *entry.config.url_keys)
            }
            return entry._replace(raw={**had, **entry.raw})
    return entry


def _narrowest_scope(server: Server, asked: _Asked) -> str | None:
    limited = {login.options.scope: entry for entry, login in asked if login.options.scope}
    for scope in limited:
        if all(scopes.includes(other, scopes.without_offline(scope)) for other in limited):
            return scope
    if limited:
        shown = (f'"{scopes.shown(s, server.redactor)}" in {e.title}' for s, e in limited.items())
        raise _disagreeing(server, f"scopes: {', and '.join(shown)}", "--scope SCOPE")
    return None


def _one_app(server: Server, asked: _Asked) -> EntryLogin:
    apps = {login.options.client_id: (e, login) for e, login in asked if login.options.client_id}
    if len(apps) > 1:
        titles = " and ".join(entry.title for entry, _ in apps.values())
        raise _disagreeing(server, f"apps, in {titles}", "--client-id CLIENT_ID")
    return next((login for _, login in apps.values()), EntryLogin())


def _disagreeing(server: Server, what: str, option: str) -> McpOAuthError:
    remedy = f"Repeat the login with {option} added. Or let `adopt` make a login for each."
    return McpOAuthError(Failure.USAGE, f"{server.name} has several {what}.", remedy)
