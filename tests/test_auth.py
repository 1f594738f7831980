import asyncio

import httpx
import httpx2
import pytest

from mcp_oauth_tools import LoginAuth, McpOAuthError
from tests.support.home import approve, query_of
from tests.support.replies import Reply

pytestmark = pytest.mark.usefixtures("in_process", "logged_in")

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_sync(provider, library):
    auth = LoginAuth("notes")
    with library.Client(auth=auth, trust_env=False) as client:
        assert client.post(auth.url, json=LIST).status_code == 200
        provider.drop_access_tokens()
        assert client.post(auth.url, json=LIST).status_code == 200


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_async_requests_share_one_refresh(provider, library):
    async def statuses():
        async with library.AsyncClient(
            auth=LoginAuth("notes"), trust_env=False, timeout=60
        ) as client:
            replies = await asyncio.gather(
                *(client.post(provider.url, json=LIST) for _ in range(8))
            )
        return {reply.status_code for reply in replies}

    provider.drop_access_tokens()
    assert (asyncio.run(statuses()), len(provider.refreshes)) == ({200}, 1)


def test_another_origin_gets_no_token(make_provider):
    other = make_provider()
    httpx.post(other.url, json=LIST, auth=LoginAuth("notes"), trust_env=False)
    assert [request.headers["Authorization"] for request in other.requests] == [None]


def test_where_a_person_is_needed_it_raises_with_a_link(home, provider):
    auth = LoginAuth("notes")
    provider.mcp.needs_scope = {"tools/list": "write"}
    with pytest.raises(McpOAuthError) as raised:
        httpx.post(auth.url, json=LIST, auth=auth, trust_env=False)
    assert query_of(raised.value.authorize_url)["scope"] == "read write"
    home.run("exchange", approve(raised.value.authorize_url))
    assert httpx.post(auth.url, json=LIST, auth=auth, trust_env=False).status_code == 200


def test_a_missing_scope_may_come_as_a_400(provider):
    challenge = 'Bearer error="insufficient_scope", scope="write"'
    refusal = Reply(400, headers={"WWW-Authenticate": challenge})
    provider.faults["/mcp"] = lambda request: request.headers["Authorization"] and refusal
    with pytest.raises(McpOAuthError) as raised:
        httpx.post(provider.url, json=LIST, auth=LoginAuth("notes"), trust_env=False)
    assert query_of(raised.value.authorize_url)["scope"] == "read write"
