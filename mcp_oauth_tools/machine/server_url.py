"""Which URL a name is about to be logged in to."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from .. import urls
from ..agents.agent import Agent
from ..codes import Failure, Reason
from ..errors import McpOAuthError
from ..home.server import Server
from ..store.login import Login
from ..store.records import Plan
from .agents import agents_for


def choose_url(server: Server, login: Login, typed: str | None, earlier: Plan | None = None) -> str:
    """Choose the URL for a login. Refuse one that would overwrite another's login or entry."""
    config_error = server.home.config_error
    server.require_own_files(login, writing=True)
    configured = server.configured_url()
    url = urls.as_typed(typed) if typed else configured or (earlier and earlier.url) or login.url
    if not url and (obstacle := config_error or server.kept_elsewhere("login")):
        raise obstacle
    url = url or _in_other_configs(server)
    if config_error and login.tokens and not login.url:
        raise config_error  # Only the config could say whose that token is.
    taker = _other_entry(server, configured, url) if configured else _other_use(server, login, url)
    if taker:
        undo = f"change its url in {server.words.config}"
        if server.entry and server.entry.proxied:
            undo = "log out and disconnect it"
        elif not configured:
            undo = "log out of it"
        moved = f" If the server has moved, {undo} first." if configured or login.url else ""
        raise McpOAuthError(
            Failure.NAME_TAKEN,
            f"The name {server.name} is taken by {taker}.",
            f"Choose another name.{moved}",
        )
    if server.entry is None:
        server.require_plain_name()
    return configured or urls.require_plain(url)


def _in_other_configs(server: Server) -> str:
    """Find the URL in agents' configs. Skip one with a variable, whose value would reach ours."""
    found: dict[str, Agent] = {}
    for agent in agents_for(server.home):
        with suppress(McpOAuthError):
            local = (raw for _, name, raw in agent.local_entries() if name == server.name)
            for raw in (agent.entries.get(server.name, {}), *local):
                url = agent.remote_url(raw)
                if url and urls.is_web_url(url) and not re.search(agent.variable, url):
                    is_new = not any(urls.same_endpoint(url, each) for each in found)
                    found |= {url: agent} if is_new else {}
    if len(found) == 1:
        return urls.as_typed(next(iter(found)))
    message = f"No agent's config and no earlier login has a URL for {server.name}."
    if found:
        places = (f"{urls.root(url)} in {agent.title}" for url, agent in found.items())
        message = f"{server.name} has several URLs: {', and '.join(places)}."
    remedy = "Give the server's URL after its name."
    raise McpOAuthError(Reason.URL_UNKNOWN, message, remedy, is_usage=True)


def _other_entry(server: Server, configured: str, url: str) -> str | None:
    if not urls.same_server(configured, url):
        return f"{server.redactor.url(configured)} in {server.words.config}"
    # Supabase picks the project by the query. We print URLs without one, so none is no conflict.
    if urlsplit(url).query not in ("", urlsplit(configured).query):
        return f"this URL with another query in {server.words.config}"
    return None


def _other_use(server: Server, login: Login, url: str) -> str | None:
    entry = server.entry
    if login.url and login.tokens and not urls.covers(login.url, url):
        return f"a login to {server.redactor.url(login.url)}"
    if entry and entry.has_command and not (entry.proxied or login.url):
        return f"a stdio server in {server.words.config}"
    return None
