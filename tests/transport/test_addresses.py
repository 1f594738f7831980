"""The address rules, with a resolver of our own. Nothing here leaves loopback."""

import threading

import pytest

from mcp_oauth_tools import urls
from mcp_oauth_tools.errors import McpOAuthError
from mcp_oauth_tools.transport.guard import Guard
from mcp_oauth_tools.transport.http import Http
from mcp_oauth_tools.transport.settings import Settings
from tests.support import tls

DNS = {
    "public.example": ["93.184.216.34"],
    "private.example": ["10.0.0.5"],
    "both.example": ["93.184.216.34", "10.0.0.5"],
    "mapped.example": ["::ffff:10.0.0.5"],
    "nat64.example": ["64:ff9b::10.0.0.5"],
    "link.example": ["169.254.1.1"],
    "link6.example": ["fe80::1"],
    "lan.example": ["fe80::1", "169.254.1.1", "127.0.0.1"],
    "localhost": ["127.0.0.1"],
}


def is_allowed(server, target, pinned=False):
    guard = Guard(f"https://{server}/mcp", lambda host: DNS.get(host, []))
    guard.allow_private = pinned
    try:
        Http(Settings(f"https://{server}/mcp", 5), guard).check(
            target if "://" in target else f"https://{target}/token", "token endpoint"
        )
    except McpOAuthError:
        return False
    return True


@pytest.mark.parametrize(
    ("server", "target", "plain", "pinned"),
    [
        ("private.example", "public.example", True, True),
        ("private.example", "localhost", True, True),
        ("public.example", "private.example", False, True),
        ("public.example", "both.example", False, True),
        ("public.example", "mapped.example", False, True),
        ("public.example", "http://localhost/token", False, True),
        ("public.example", "nat64.example", False, True),
        ("both.example", "private.example", False, True),
        ("unresolved.example", "private.example", False, True),
        ("localhost", "link.example", False, False),
        ("localhost", "link6.example", False, False),
        ("private.example", "http://private.example/token", False, False),
        ("public.example", "file:///etc/passwd", False, False),
    ],
)
def test_where_a_server_may_point(server, target, plain, pinned):
    assert (is_allowed(server, target), is_allowed(server, target, pinned=True)) == (plain, pinned)


def test_the_address_that_was_checked_is_the_one_connected_to(make_provider, tmp_path):
    """A second lookup would find nothing. The link-local addresses are passed over."""
    pem = tls.certificate(tmp_path)
    provider = make_provider(tls=tls.server_context(pem))
    url = provider.url.replace("127.0.0.1", tls.HOST)
    guard = Guard(url, lambda _: DNS["lan.example"])
    assert guard.addresses_of(url) == ["127.0.0.1"]
    with Http(Settings(url, 5, verify=pem), guard) as http:
        assert http.fetch("POST", url).status == 401
    with pytest.raises(McpOAuthError, match="link-local"):
        guard.addresses_of(url, is_proxied=True)


def test_a_lookup_that_hangs_is_given_up(provider):
    release = threading.Event()

    def resolve(_):
        release.wait(30)
        return DNS["localhost"]

    with (
        Http(Settings(provider.url, 0.1), Guard(provider.url, resolve)) as http,
        pytest.raises(McpOAuthError) as raised,
    ):
        http.fetch("GET", provider.url)
    release.set()
    assert (raised.value.code, provider.requests) == ("dns", [])


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" MCP.Example.com/Mcp\n", "https://mcp.example.com/Mcp"),
        ("HTTPS://Mcp.Example.com:8443/mcp?Key=A#top", "https://mcp.example.com:8443/mcp?Key=A"),
        ("\u201clocalhost:8000/mcp\u201d", "http://localhost:8000/mcp"),
    ],
)
def test_a_url_as_typed(typed, url):
    assert urls.as_typed(typed) == url


def test_a_name_is_looked_up_for_each_new_connection_and_no_other(provider):
    lookups, url = [], provider.url.replace("127.0.0.1", "localhost")
    guard = Guard(url, lambda host: lookups.append(host) or DNS[host])
    with Http(Settings(url, 5), guard) as http:
        for _ in range(3):
            http.fetch("POST", url)
        assert lookups == ["localhost"]
        http.close()
        http.fetch("POST", url)
    assert lookups == ["localhost"] * 2
