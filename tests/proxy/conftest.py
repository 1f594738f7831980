import pytest

from tests.support.stdio_client import StdioClient


@pytest.fixture
def dialect():
    return "streamable"


@pytest.fixture
def patience():
    return 30


@pytest.fixture
def client(home, provider, dialect, patience, set_up_login):
    provider.mcp.dialect, provider.mcp.stateful, provider.mcp.replies = dialect, True, "events"
    set_up_login(home, provider)
    provider.mcp.broadcast(None)
    with StdioClient(home.start("proxy", "notes", "--request-timeout", patience)) as connected:
        assert connected.connect()["result"]["serverInfo"]["name"] == "switchboard"
        assert "result" in connected.request("tools/list")
        yield connected
        provider.mcp.release.set()
