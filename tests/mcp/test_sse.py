import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_oauth_tools.errors import McpOAuthError
from mcp_oauth_tools.mcp.sse import Reader

messages = st.dictionaries(
    st.text(max_size=5), st.dictionaries(st.text(max_size=5), st.text(), max_size=2), max_size=3
)


@given(
    st.lists(
        st.tuples(st.sampled_from(["message", "endpoint"]), messages, st.sampled_from([None, 1])),
        max_size=5,
    ),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.integers(0, 2),
    st.integers(1, 40),
)
def test_events_come_back_however_the_stream_is_cut(events, newline, bom, missing_ends, size):
    lines = []
    for name, message, indent in events:
        data = json.dumps(message, indent=indent, ensure_ascii=False).split("\n")
        lines += [f"event: {name}", ": a comment", *(f"data: {line}" for line in data), ""]
    text = "".join(line + newline for line in lines).removesuffix(newline * missing_ends)
    stream = (bom + text).encode()
    chunks = (stream[at : at + size] for at in range(0, len(stream), size))

    read = [(event.name, json.loads(event.data)) for event in Reader().events(chunks)]

    assert read == [(name, message) for name, message, _ in events]


@pytest.mark.parametrize("chunk", [b"x" * 30, b"data: x\n" * 5])
def test_one_event_is_capped_and_the_stream_is_not(chunk):
    assert len(list(Reader(limit=100).events([b"data: x\n\n"] * 500))) == 500
    with pytest.raises(McpOAuthError, match="larger than the limit"):
        list(Reader(limit=100).events([chunk] * 500))


@pytest.mark.parametrize(
    ("stream", "last_id", "count"),
    [
        (b'id: 1\ndata:\n\nid: 2\ndata: {"a":', "1", 1),
        (b"id: 1\ndata:\n\nid: 2\n", "1", 1),
        (b"id: 12\ndata:\n\ndata: {}\nid: 1", "12", 2),
        (b"id: 1\ndata:\n\nid: 2\ndata: {}", "2", 2),
    ],
)
def test_an_id_counts_once_its_event_is_whole(stream, last_id, count):
    reader = Reader()
    assert (len(list(reader.events([stream]))), reader.last_id) == (count, last_id)
