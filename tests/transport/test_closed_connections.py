"""A server that drops a connection which it had kept open."""

import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mcp_oauth_tools.errors import McpOAuthError
from mcp_oauth_tools.transport.http import Http
from mcp_oauth_tools.transport.settings import Settings


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        self.server.ports.append(self.client_address[1])
        self.server.proofs.append(self.headers["DPoP"])
        step = self.server.script.pop(0)
        self.close_connection = step != "answer"
        if step == "answer":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        elif step == "babble":
            self.wfile.write(b"not HTTP\r\n\r\n")
        elif step == "wait":
            self.rfile.read()
        elif step == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()

    do_GET = do_POST = serve


class Signer:
    secrets = ()
    count = 0

    def headers(self, method, url):
        self.count += 1
        return {"DPoP": f"proof-{self.count}"}

    def wants_retry(self, status, headers):
        return False


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.url, made.ports, made.proofs = f"http://127.0.0.1:{made.server_port}/", [], []
        threading.Thread(target=made.serve_forever, args=[0.01]).start()
        yield made
        made.shutdown()


@pytest.fixture
def http(server):
    with Http(Settings(server.url, 30)) as client:
        yield client


@pytest.mark.parametrize("drop", ["reset", "close"])
def test_a_get_is_sent_again_on_a_new_connection_with_a_new_proof(server, http, drop):
    server.script = ["answer", drop, "answer"]
    http.fetch("POST", server.url)
    assert http.fetch("GET", server.url, signer=Signer()).status == 200
    assert server.ports[0] == server.ports[1] != server.ports[2]
    assert server.proofs == [None, "proof-1", "proof-2"]


def test_no_other_idle_connection_is_tried(server, http):
    server.script = ["answer", "answer", "reset", "answer"]
    with http.open("GET", server.url) as first:
        http.fetch("GET", server.url)
        first.read(1)
    assert http.fetch("GET", server.url).status == 200
    assert len(set(server.ports)) == 3


@pytest.mark.parametrize(
    ("method", "faults", "code"),
    [
        ("POST", ["reset"], "connection_lost"),
        ("POST", ["close"], "connection_lost"),
        ("GET", ["reset", "reset"], "connection_lost"),
        ("GET", ["babble"], "connection_lost"),
        ("GET", ["wait"], "timeout"),
    ],
)
def test_nothing_else_is_sent_again(server, http, method, faults, code):
    server.script = ["answer", *faults, "answer"]
    http.fetch("GET", server.url)
    with pytest.raises(McpOAuthError) as raised:
        http.fetch(method, server.url, timeout=0.5 if code == "timeout" else None)
    assert (raised.value.code, server.script) == (code, ["answer"])
