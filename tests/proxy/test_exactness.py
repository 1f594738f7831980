"""What the proxy does not change passes as it was sent, and what it changes loses no digit."""

import json

import pytest

from tests.support.replies import EVENT_STREAM, Reply
from tests.support.stdio_client import StdioClient

NUMBERS = f"[0.1234567890123456789012345,1e400,-1E-400,1.10,12345678901234567890123,{'7' * 5000}]"
VALUE = f'{{"numbers":{NUMBERS},"text":"\u65e5\u672c\u8a9e \U0001f600 \\ud800"}}'
SPELLING = '{ "escaped" : "\\u00e9\\/", "zero": -0 }'
every_dialect = pytest.mark.parametrize("dialect", ["streamable", "sse", "stateless"])


def answer_with(provider, method, result, headers=None):
    """Gives the requests, as they came."""
    seen = []

    def fault(request):
        if f'"{method}"'.encode() not in request.body:
            return None
        seen.append(request.body.decode())
        number = json.loads(request.body, parse_int=str)["id"]
        number = number if number.isdigit() else json.dumps(number)
        answer = f'{{"result": {result}, "id": {number}, "jsonrpc": "2.0"}}'
        if request.path == "/messages":
            provider.mcp.broadcast(answer)
            return Reply(202)
        body = f"data: {answer}\n\n" if headers else answer
        return Reply(200, body, headers or {"Content-Type": "application/json"})

    provider.faults["/mcp"] = provider.faults["/messages"] = fault
    return seen


def call(client, arguments):
    params = f'{{"name": "echo", "arguments": {arguments}}}'
    client.write(line := f'{{"method": "tools/call", "id": 77, "params": {params}}}')
    return line, client.receive_line()


@every_dialect
@pytest.mark.parametrize("headers", [None, EVENT_STREAM])
def test_no_digit_is_lost_and_no_text_grows(client, provider, headers):
    seen = answer_with(provider, "tools/call", VALUE, headers)
    assert VALUE in call(client, VALUE)[1]
    assert VALUE in seen[0]


@pytest.mark.parametrize("dialect", ["streamable", "sse"])
def test_a_call_and_its_result_keep_their_very_bytes(client, provider):
    seen = answer_with(provider, "tools/call", SPELLING)
    sent, received = call(client, SPELLING)
    assert (seen, received) == ([sent], f'{{"result": {SPELLING}, "id": 77, "jsonrpc": "2.0"}}\n')


def test_a_result_of_several_lines_arrives_as_one(client, provider):
    answer_with(provider, "tools/call", '{\r\n"a":\n1.50\n}')
    assert json.loads(call(client, "{}")[1], parse_float=str)["result"] == {"a": "1.50"}


@pytest.mark.parametrize("escape", ["\\u002d", "-"])
def test_a_token_is_hidden_however_it_is_escaped(client, home, provider, escape):
    token = home.read()["access_token"].replace("-", escape)
    answer_with(provider, "tools/call", f'{{"echo":"{token}","n":1e400}}')
    assert '{"echo":"[hidden]","n":1e400}' in call(client, "{}")[1]


@pytest.mark.usefixtures("logged_in")
def test_a_list_that_is_filtered_or_remembered_loses_nothing(home, provider):
    answer_with(provider, "tools/list", f'{{"tools":[{{"name":"a","x":{VALUE}}},{{"name":"b"}}]}}')
    for _ in ("from the server", "from memory"):
        with StdioClient(home.start("proxy", "notes", "--exclude-tool", "b")) as client:
            client.connect()
            client.ask("tools/list")
            assert f'[{{"name":"a","x":{VALUE}}}]' in client.receive_line()
        provider.faults["/mcp"] = Reply(503)


def test_half_a_surrogate_pair_in_the_bytes_costs_no_result(client, provider):
    answer = b'{"id": 77, "result": {"text": "\xed\xa0\x80"}}'
    provider.faults["/mcp"] = Reply(200, answer, {"Content-Type": "application/json"})
    assert '"text": "\\ud800"' in call(client, "{}")[1]
