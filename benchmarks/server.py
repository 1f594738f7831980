"""An MCP server that costs almost nothing, so that the client is what gets measured.

Usage: python -m benchmarks.server PORT. Requests below /slow/ take 100 ms, and below /far/ 150.
"""

import asyncio
import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "bench", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "hello"}]},
}


def answer(head, body):
    if b"bearer " not in head:
        return 401, b""
    if not head.startswith(b"post"):
        return 405, b""
    message = json.loads(body)
    if "id" not in message:
        return 202, b""
    result = RESULTS.get(message["method"], {})
    return 200, json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode()


async def serve(reader, writer):
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length:")[2].partition(b"\r")[0] or 0)
            status, body = answer(head, await reader.readexactly(length))
            if b" /slow/" in head:
                await asyncio.sleep(0.1)
            if b" /far/" in head:
                await asyncio.sleep(0.15)
            headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
            writer.write(f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n".encode() + body)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    await server.serve_forever()


asyncio.run(main())
