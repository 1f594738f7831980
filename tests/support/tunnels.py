"""Proxies on loopback. Each takes a connection to any host to the same port on loopback."""

import base64
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from .provider import new_secret


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            if port := self.negotiate():
                with socket.create_connection(("127.0.0.1", port)) as far:
                    self.wfile.write(self.connected)
                    other = {far: self.connection, self.connection: far}
                    while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                        other[ready].sendall(data)


class Connect(_Tunnel):
    connected = b"HTTP/1.1 200 -\r\n\r\n"

    def negotiate(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        if base64.b64encode(f"me:{self.server.password}".encode()) not in head:
            self.wfile.write(b"HTTP/1.1 407 -\r\n\r\n")
            return None
        return int(head.split()[1].rpartition(b":")[2])


class Socks(_Tunnel):
    """RFC 1928 and RFC 1929."""

    connected = b"\5\0\0\1" + bytes(6)

    def negotiate(self):
        self._field_after(1)
        self.wfile.write(b"\5\2")
        _, password = self._field_after(1), self._field_after(0)
        is_known = password.decode() == self.server.password
        self.wfile.write(bytes([1, not is_known]))
        if not is_known:
            return None
        self._field_after(4)
        return int.from_bytes(self.rfile.read(2))

    def _field_after(self, skipped):
        return self.rfile.read(self.rfile.read(skipped + 1)[-1])


@contextmanager
def running(scheme, tls=None):
    """Gives the proxy's URL, with its password."""
    kind = Socks if scheme.startswith("socks") else Connect
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), kind) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.password, server.daemon_threads = new_secret("password"), True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"{scheme}://me:{server.password}@127.0.0.1:{server.server_address[1]}"
        server.shutdown()
