"""HTTP replies for the test servers, the ill-mannered ones included."""

import json
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.utils import formatdate

EVENT_STREAM = {"Content-Type": "text/event-stream"}


@dataclass
class Reply:
    status: int | None  # None sends the body with no head before it.
    body: object = b""  # JSON data, text, bytes, or an iterator of bytes to stream.
    headers: dict = field(default_factory=dict)

    def write(self, handler):
        date = formatdate(handler.server.provider.now(), usegmt=True)
        body, headers = self.body, {"Date": date, **self.headers}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        if isinstance(body, str):
            body = body.encode()
        streams = isinstance(body, Iterator)
        headers |= {"Connection": "close"} if streams else {"Content-Length": len(body)}
        if self.status:
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            head = f"HTTP/1.1 {self.status} -\r\n{lines}\r\n".encode("latin-1")
            handler.wfile.write(head + (b"" if streams or handler.command == "HEAD" else body))
        if streams:
            handler.close_connection = True
            for chunk in body:
                handler.wfile.write(chunk)
            handler.connection.shutdown(socket.SHUT_RDWR)


def oauth_error(error, description=None, status=400):
    return Reply(status, {"error": error, "error_description": description})


def rpc_error(status, code, message, number=1):
    error = {"code": code, "message": message}
    return Reply(status, {"jsonrpc": "2.0", "id": number, "error": error})


def page(status, text="Attention Required! | Cloudflare"):
    return Reply(status, f"<html><title>{text}</title></html>", {"Content-Type": "text/html"})


def hang_up():
    return Reply(None, iter(()))


def event(message):
    data = message if isinstance(message, str) else json.dumps(message)
    return f"event: message\ndata: {data}\n\n".encode()


def forever(first, then, pause):
    """Until the client hangs up, or for a minute."""
    yield first
    end = time.monotonic() + 60
    while time.monotonic() < end:
        yield then
        time.sleep(pause)


def silence(_request=None):
    return Reply(None, forever(b"", b"", 0.2))


def times(count, reply):
    """A fault that clears after `count` requests."""
    left = [reply] * count
    return lambda _: left.pop() if left else None
