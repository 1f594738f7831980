"""A bare MCP client for a stdio server."""

import json
import queue
import re
import threading

from .result import assert_clean

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
TOOLS_CHANGED = "notifications/tools/list_changed"


def text_of(answer):
    return answer["result"]["content"][0]["text"]


def echoed(answer):
    return json.loads(text_of(answer))


def link_in(text):
    return re.search(r"^http\S+$", text, re.MULTILINE)[0]


class StdioClient:
    def __init__(self, process):
        self.process = process
        self._lines = queue.Queue()
        self._count = 0
        self.heard = []  # What `request` and `hear` have read, other than answers.
        threading.Thread(
            target=lambda: list(map(self._lines.put, process.stdout)), daemon=True
        ).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.stdin.close()
            assert self.process.wait(timeout=30) == 0
        finally:
            self.process.kill()
        if self.process.stderr:
            assert_clean(self.process.stderr.read())

    def write(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def ask(self, method, **params):
        self._count += 1
        self.send(id=self._count, method=method, params=params)
        return self._count

    def receive_line(self):
        line = self._lines.get(timeout=60)
        assert_clean(line)
        return line

    def receive(self):
        return json.loads(self.receive_line())

    def request(self, method, **params):
        number = self.ask(method, **params)
        while (message := self.receive()).get("id") != number:
            assert "method" in message, message
            self.heard.append(message)
        return message

    def hear(self, method):
        """The first such notification that has not been taken yet."""
        while not (found := [each for each in self.heard if each["method"] == method]):
            self.heard.append(self.receive())
        self.heard.remove(found[0])
        return found[0]

    def tool_names(self, **params):
        return [tool["name"] for tool in self.request("tools/list", **params)["result"]["tools"]]

    def call(self, name="echo", **arguments):
        return self.request("tools/call", name=name, arguments=arguments)

    def connect(self):
        answer = self.request("initialize", **HELLO)
        if "result" in answer:
            self.send(method="notifications/initialized")
        return answer
