"""Builds a server's HTTP client from its config. Offline commands never import this module."""

from dataclasses import replace
from functools import cache

from .. import urls
from ..home.server import Server
from ..store.records import Plan
from ..transport.http import Http
from ..transport.settings import Resend, Settings


def connect(
    server: Server,
    url: str,
    with_key: bool = False,
    resend_429: Resend = Resend.IF_TOLD,
    allow_http: bool | None = None,
) -> Http:
    """Give the HTTP client for a server at this URL.

    Without `with_key` a configured Authorization header is left out: OAuth takes its place. So is
    a header whose value only the agent has, so that it stops no refresh. Where `allow_http` is not
    given, the stored login decides.
    """
    entry = server.entry
    settings = Settings(
        url,
        server.timeout,
        environ=server.home.environ,
        trace=server.trace,
        resend_429=resend_429,
        redactor=server.redactor,
        token_user_agent=entry.user_agent if entry else None,
        allows_http=cache(lambda: server.allows_http(url) if allow_http is None else allow_http),
    )
    if entry is None or not urls.same_origin(entry.url or _bound_url(server) or url, url):
        return Http(settings)
    headers = {
        name: value
        for name, value in entry.headers.items()
        if (with_key or name.lower() != "authorization") and not server.home.hides(value)
    }
    server.home.require_set(*headers.values(), entry.verify, *entry.client_cert)
    return Http(
        replace(
            settings,
            headers={**headers, **entry.given_headers},
            verify=entry.verify,
            client_cert=entry.client_cert,
        )
    )


def connect_for(server: Server, plan: Plan) -> Http:
    """Give the HTTP client for a login that is not stored yet."""
    return connect(server, plan.url, allow_http=bool(plan.options.allow_http))


def _bound_url(server: Server) -> str | None:
    """Give the login's URL, which the headers of a proxied entry are for, since that has none."""
    binding = server.store.binding()
    return binding.plan.url if binding else None
