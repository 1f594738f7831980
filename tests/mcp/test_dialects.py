"""What the probe and the proxy make of a server that is odd in one dialect."""

import pytest

from tests.support.replies import Reply, rpc_error
from tests.support.stdio_client import StdioClient

NOT_ALLOWED = rpc_error(405, -32000, "Method not allowed.", None)


@pytest.mark.parametrize(
    ("transport", "status", "reason"), [(None, 404, "wrong_url"), ("sse", 503, "server_error")]
)
def test_a_refused_stream_hides_no_better_answer(home, provider, transport, status, reason):
    home.plant(provider)
    home.configure(transport=transport)
    provider.faults["/mcp"] = lambda request: (
        NOT_ALLOWED if request.method == "GET" else Reply(status)
    )
    assert home.diagnose().report["reason"] == reason


def test_only_the_list_of_tools_may_be_an_unknown_method(home, provider):
    home.plant(provider)
    unknown = rpc_error(400, -32601, "Method not found", None)
    provider.faults["/mcp"] = lambda r: unknown if "id" not in r.json else None
    assert home.diagnose().report["reason"] == "rpc_error"


@pytest.mark.usefixtures("logged_in")
def test_an_old_stream_that_is_labelled_as_plain_text(home, provider):
    def mislabel(request):
        reply = provider.mcp.handle(request)
        reply.headers = {**reply.headers, "Content-Type": "text/plain"}
        return reply

    provider.mcp.dialect, provider.faults["/mcp"] = "sse", mislabel
    with StdioClient(home.start("proxy", "notes")) as client:
        assert "result" in client.connect()


@pytest.mark.usefixtures("logged_in")
def test_an_error_is_found_anywhere_in_a_batch(home, provider):
    batch = [{"jsonrpc": "2.0", "id": 9, "result": {}}, rpc_error(400, -32602, "No", 2).body]
    with StdioClient(home.start("proxy", "notes")) as client:
        client.connect()
        provider.faults["/mcp"] = lambda r: Reply(400, batch) if "id" in r.json else None
        assert client.call()["error"]["code"] == -32602


@pytest.mark.parametrize("dialect", ["streamable", "stateless", "sse"])
@pytest.mark.parametrize(("count", "said"), [(5, "5 tools."), (99, "40 tools, with more on later")])
def test_paged_tools_are_all_counted_or_said_to_be_more(home, provider, dialect, count, said):
    provider.mcp.dialect, provider.mcp.page_size = dialect, 2
    provider.mcp.tools = [{"name": f"tool{number}", "inputSchema": {}} for number in range(count)]
    assert f"listed {said}" in home.login(provider).json["steps"][0]["detail"]


def test_a_later_page_that_fails_is_no_verdict(home, provider):
    provider.mcp.page_size = 1
    provider.faults["/mcp"] = lambda request: Reply(500) if b"cursor" in request.body else None
    assert "1 tool, with more on later" in home.login(provider).json["steps"][0]["detail"]
