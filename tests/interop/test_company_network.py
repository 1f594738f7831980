"""A server that is reached by name, through a proxy with a password, under a private CA."""

import httpx
import pytest

from tests.interop.programs import assert_hermes_connects
from tests.support import tls, tunnels


@pytest.fixture(params=["http", "socks5"])
def proxy_url(request):
    with tunnels.running(request.param) as url:
        yield url


def test_from_a_url_alone_to_a_hermes_that_passes_no_variable_on(home, make_provider, proxy_url):
    pem = tls.certificate(home.user)
    provider = make_provider(tls=tls.server_context(pem)).go_by(tls.HOST)
    network = {"env": {"HTTPS_PROXY": proxy_url, "SSL_CERT_FILE": pem}}

    link = home.authorize(provider.url, **network)
    callback = httpx.get(link, proxy=proxy_url, verify=False).headers["location"]
    assert home.json("exchange", callback, **network).json["name"] == "notes"
    other = home.json("login", provider.url.replace("/mcp", "/other"), **network)
    assert other.error["code"] == "name_taken"
    home.run("connect", "notes", "--to", "hermes", **network)

    assert "127.0.0.1" not in home.config.read_text()
    home.expire()
    assert_hermes_connects(home)
    assert len(provider.refreshes) == 1
