"""A model on loopback that follows a script, in each API that the agents speak.

A script is a generator function. It is given the turn's first `View`, yields (tool, arguments) for
each call, and is sent the next `View`. Its return ends the turn.
"""

import json
import re
import secrets
from dataclasses import dataclass

from tests.support.provider import Provider
from tests.support.replies import EVENT_STREAM, Reply

_SEARCHES = ("ToolSearch", "tool_search")  # Claude Code's, and Qwen Code's.
_SEARCHES_FOR_A_SERVER = 10


@dataclass
class View:
    tools: dict  # By name, which starts with its namespace and a slash if it has one.
    result: str  # Of the last call.

    def named(self, ending):
        return next((name for name in self.tools if name.endswith(ending)), None)


class ScriptedModel(Provider):
    """Of the provider it has only the HTTP server."""

    def play(self, script):
        self._script, self._steps = script, None
        self.failure, self.has_ended = None, False

    def handle(self, request):
        self.requests.append(request)
        speak = next((api for end, api in _APIS.items() if request.path.endswith(end)), None)
        if speak is None:
            return Reply(404)
        events = speak(request.json, self._next_call)
        lines = (f"{_name_line(each)}data: {json.dumps(each)}\n\n" for each in events)
        return Reply(200, "".join(lines), EVENT_STREAM)

    def _next_call(self, view):
        if not view.tools or self.has_ended:
            return None  # Agents also ask for titles and summaries.
        try:
            if self._steps is None:
                self._steps = self._with_searches(view)
                return next(self._steps)
            return self._steps.send(view)
        except Exception as error:
            self.has_ended = True
            self.failure = None if isinstance(error, StopIteration) else error

    def _with_searches(self, view):
        """Plays the script as a model does where its agent keeps tools behind a search."""
        search = next((name for name in _SEARCHES if name in view.tools), None)
        if search is None or "messages" not in self.requests[-1].json:
            return (yield from self._script(view))
        connecting = re.search(r"still connecting.*:\n((?:\S+\n)+)", self._said)
        for server in connecting[1].split() if connecting else ():
            for _ in range(_SEARCHES_FOR_A_SERVER):  # Each waits some seconds for it.
                if f"mcp__{server}__" not in self._said:
                    view = yield search, {"query": f"mcp__{server}"}
        steps = None
        while True:
            named = re.findall(r"mcp__[a-z]+__[a-z_]+", self._said)
            seen = View(view.tools | dict.fromkeys(named), view.result)
            try:
                tool, arguments = steps.send(seen) if steps else next(steps := self._script(seen))
            except StopIteration:
                return None
            if tool not in view.tools:
                view = yield search, {"query": f"select:{tool}"}
            if tool not in view.tools and "tool_call" in view.tools:
                tool, arguments = "tool_call", {"name": tool, "arguments": arguments}
            view = yield tool, arguments

    @property
    def _said(self):
        return _words(self.requests[-1].json["messages"])


def _name_line(event):
    return f"event: {event['type']}\n" if "type" in event else ""


def _words(value):
    """All the text in it, at any depth."""
    if isinstance(value, dict | list):
        return "\n".join(map(_words, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""


def _last(items, is_result):
    return _words([each for each in items if is_result(each)][-1:])


def _chat_completions(body, decide):
    tools = dict.fromkeys(
        tool.get("function", {}).get("name", "") for tool in body.get("tools", [])
    )
    call = decide(View(tools, _last(body["messages"], lambda each: each["role"] == "tool")))
    delta = {"role": "assistant", "content": None if call else "Done."}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        number = f"call{secrets.token_hex(4)}"
        delta["tool_calls"] = [{"index": 0, "id": number, "type": "function", "function": function}]
    for choice in (
        {"delta": delta},
        {"delta": {}, "finish_reason": "tool_calls" if call else "stop"},
    ):
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
        yield {**chunk, "choices": [{"index": 0, "finish_reason": None, **choice}]}


def _responses(body, decide):
    tools = dict.fromkeys(
        (f"{tool['name']}/" if "tools" in tool else "") + inner.get("name", "")
        for tool in body.get("tools", [])
        for inner in tool.get("tools", [tool])
    )
    call = decide(View(tools, _last(body["input"], lambda each: "output" in each)))
    text = {"type": "output_text", "text": "Done."}
    item = {"type": "message", "role": "assistant", "content": [text]}
    if call:
        namespace, _, name = call[0].rpartition("/")
        item = {"type": "function_call", "call_id": secrets.token_hex(4), "name": name}
        item |= {"arguments": json.dumps(call[1]), "namespace": namespace or None}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "1"}}


def _messages(body, decide):
    tools = dict.fromkeys(tool["name"] for tool in body.get("tools", []))
    blocks = [b for each in body["messages"] for b in each["content"] if isinstance(b, dict)]
    call = decide(View(tools, _last(blocks, lambda each: each["type"] == "tool_result")))
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": secrets.token_hex(4), "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": secrets.token_hex(4), "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def _generate_content(body, decide):
    declared = [f for tool in body.get("tools", []) for f in tool.get("functionDeclarations", [])]
    parts = [part for each in body["contents"] for part in each["parts"]]
    result = _last(parts, lambda each: "functionResponse" in each)
    call = decide(View(dict.fromkeys(each["name"] for each in declared), result))
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


_APIS = {
    "/chat/completions": _chat_completions,
    "/responses": _responses,
    "/v1/messages": _messages,
    ":streamGenerateContent": _generate_content,
}
