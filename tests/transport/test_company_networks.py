"""Proxies and private CAs. Names resolve as each test says, and nothing leaves loopback."""

import re
import socket
import ssl
import threading

import pytest

from mcp_oauth_tools.transport import proxies
from tests.support import injected, tls, tunnels
from tests.support.home import COMMAND, approve
from tests.support.provider import new_secret
from tests.support.replies import Reply, hang_up, silence


@pytest.fixture
def pem(home):
    return tls.certificate(home.user)


@pytest.fixture
def server(home, make_provider, pem):
    """By a name that only a proxy knows."""
    home.env["SSL_CERT_FILE"] = pem
    home.inject(injected.resolve_names, {})
    return make_provider(tls=tls.server_context(pem)).go_by(tls.HOST)


def failure(home, url, proxy):
    found = home.json("authorize", "notes", url, "--timeout", 1, env={"HTTPS_PROXY": proxy}).error
    return found["code"], found["message"]


@pytest.mark.parametrize("scheme", ["http", "https", "socks5", "socks5h", "socks"])
def test_a_login_and_a_refresh_through_each_kind_of_proxy(home, server, pem, scheme):
    with tunnels.running(scheme, tls.server_context(pem) if scheme == "https" else None) as proxy:
        home.env["ALL_PROXY"] = proxy
        home.login(server)
        home.expire()
        assert home.diagnose("--write").ruling == ("REFRESH_FIXED", "token_expired")


def test_an_entrys_ssl_verify_is_not_for_the_proxy(home, server, pem):
    (folder := home.user / "proxy").mkdir()
    own = tls.certificate(folder)
    with tunnels.running("https", tls.server_context(own)) as proxy:
        home.configure(url=server.url, auth="oauth", ssl_verify=False)
        assert failure(home, server.url, proxy)[0] == "tls"
        home.configure(ssl_verify=pem)
        assert home.authorize("notes", env={"HTTPS_PROXY": proxy, "SSL_CERT_FILE": own})


def test_behind_a_proxy_a_lookup_that_hangs_is_no_error(home, server):
    home.inject(injected.resolve_names, {tls.HOST: None})
    with tunnels.running("http") as proxy:
        assert approve(
            home.authorize("notes", server.url, "--timeout", 5, env={"HTTPS_PROXY": proxy})
        )


def test_behind_a_proxy_a_private_address_is_still_refused(home, server, provider):
    server.metadata["token_endpoint"] = f"{provider.origin}/token"
    with tunnels.running("http") as proxy:
        assert failure(home, server.url, proxy)[0] == "address_refused"


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_wrong_password_is_the_proxys_matter(home, server, scheme):
    with tunnels.running(scheme) as proxy:
        code, message = failure(home, server.url, proxy.replace("me:", "me:x"))
    assert code == "unreachable"
    assert re.match(rf"The proxy {scheme}://127.0.0.1:\d+ does not admit us", message)


@pytest.mark.parametrize(
    ("scheme", "reply", "code", "words"),
    [
        ("http", lambda: Reply(403), "unreachable", "did not connect us to https://mcp.notes"),
        ("http", hang_up, "unreachable", "cannot be reached"),
        ("http", silence, "timeout", "did not connect us in time"),
        ("socks5", silence, "timeout", "did not connect us in time"),
        ("https", silence, "tls|timeout", ""),
    ],
)
def test_a_proxy_that_fails_is_named(home, server, provider, scheme, reply, code, words):
    provider.handle = lambda _: reply()
    proxy = provider.origin.replace("http", scheme)
    found, message = failure(home, server.url, proxy)
    assert re.fullmatch(code, found)
    assert message.startswith(f"The proxy {proxy} {words}")


def test_a_socks_proxy_that_is_none(home, server):
    def answer():
        with listener.accept()[0] as connection:
            connection.recv(99)
            connection.sendall(b"HTTP/1.1 400 -\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        proxy = f"socks5://127.0.0.1:{listener.getsockname()[1]}"
        assert "does not speak SOCKS 5" in failure(home, server.url, proxy)[1]


def test_a_proxy_that_is_not_there_is_named(home, server, provider):
    provider.stop()
    assert failure(home, server.url, provider.origin)[1].startswith(
        f"The proxy {provider.origin} cannot be reached"
    )
    assert failure(home, server.url, "proxy.test:3128") == (
        "dns",
        "The proxy http://proxy.test:3128 has a name that does not resolve.",
    )


@pytest.mark.parametrize(
    "proxy",
    [
        "socks4://proxy.test",
        "http://me:1/SECRET@proxy.test",
        "a b",
        "proxy..test",
        f"socks5://me:{'x' * 256}@proxy.test",
    ],
)
def test_a_proxy_that_cannot_be_used(home, server, proxy):
    proxy = proxy.replace("SECRET", new_secret("password"))
    assert failure(home, server.url, proxy)[0] == "proxy_config"


@pytest.mark.parametrize(
    ("no_proxy", "exempt", "proxied"),
    [
        ("*", "a.example", None),
        ("other.example, *", "10.1.2.3", None),
        ("*.corp.example", "mcp.corp.example", "mcpcorp.example"),
        (".Corp.example", "corp.example", "corp.example.org"),
        ("localhost corp.example", "a.b.corp.example.", "example"),
        ("corp.example:8443", "corp.example:8443", "corp.example"),
        ("10.0.0.0/8", "10.1.2.3", "11.1.2.3"),
        ("10.1.2.3:443", "10.1.2.3", "110.1.2.3"),
        ("fd00::/8", "[fd00::1]", "[2001:db8::1]"),
        ("[fd00::1]:443,,", "[fd00::1]", "[fd00::2]"),
    ],
)
def test_no_proxy(no_proxy, exempt, proxied):
    environ = {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy}
    assert proxies.for_url(f"https://{exempt}/mcp", environ) is None
    assert proxied is None or proxies.for_url(f"https://{proxied}/mcp", environ)


@pytest.mark.parametrize("url", ["https://localhost/mcp", "http://lan.example/mcp"])
def test_loopback_and_plain_http_take_no_proxy(url):
    assert proxies.for_url(url, {"ALL_PROXY": "proxy.test:3128"}) is None


def test_the_systems_store_is_trusted_unless_a_ca_is_named(home, make_provider, pem, root):
    """The store is replaced for the command alone, in a mount namespace."""
    provider = make_provider(tls=tls.server_context(pem))
    store = ssl.get_default_verify_paths().openssl_cafile
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    trusting = ["unshare", "--mount", "sh", "-c", script, "sh", pem, store, COMMAND]
    assert home.json("discover", provider.url).error["code"] == "tls"
    assert home.json("discover", provider.url, program=trusting).json["login"] == "works"
    (folder := home.user / "other").mkdir()
    named = {"REQUESTS_CA_BUNDLE": tls.certificate(folder)}
    assert home.json("discover", provider.url, program=trusting, env=named).error["code"] == "tls"
