"""A server that is reached by name, through a proxy with a password, under a private CA."""

import base64
import select
import socket
import socketserver
import threading
from contextlib import suppress

import httpx
import pytest

from tests.interop.programs import assert_hermes_connects
from tests.support import tls
from tests.support.provider import new_secret


class Tunnel(socketserver.StreamRequestHandler):
    """Takes every CONNECT that has the password to the same port on loopback."""

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        if base64.b64encode(f"me:{self.server.password}".encode()) not in head:
            self.wfile.write(b"HTTP/1.1 407 -\r\n\r\n")
            return
        port = int(head.split()[1].rpartition(b":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 -\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def proxy_url():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.password, server.daemon_threads = new_secret("password"), True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://me:{server.password}@127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_from_a_url_alone_to_a_hermes_that_passes_no_variable_on(home, make_provider, proxy_url):
    pem = tls.certificate(home.user)
    provider = make_provider(tls=tls.server_context(pem))
    provider.origin = provider.origin.replace("127.0.0.1", tls.HOST)
    provider.url = f"{provider.origin}/mcp"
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
