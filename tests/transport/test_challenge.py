import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_oauth_tools.transport.challenge import Challenge, for_oauth, parse


@pytest.mark.parametrize(
    ("header", "params"),
    [
        ("", None),
        ('Basic realm="Bearer scope=x"', None),
        ("bearer", {}),
        ('Basic realm="a", Bearer Scope="b c"', {"scope": "b c"}),
        ('Negotiate YWJj==, Bearer error = "x"', {"error": "x"}),
        ('Bearer error="x" scope="y"', {"error": "x", "scope": "y"}),
        (
            "Bearer resource_metadata=https://a.example/m?x=1, a='b'",
            {"resource_metadata": "https://a.example/m?x=1", "a": "b"},
        ),
        ("Bearer scope=a b, error=c", {"scope": "a b", "error": "c"}),
        ('Bearer realm="open', {"realm": "open"}),
        (
            'Bearer error_description="no scope=\\"z\\", sorry"',
            {"error_description": 'no scope="z", sorry'},
        ),
        ('scope="a"', {"scope": "a"}),
    ],
)
def test_headers_as_servers_write_them(header, params):
    assert for_oauth(header) == params


names = st.from_regex(r"[a-z_]{1,12}", fullmatch=True)
values = st.text(st.characters(min_codepoint=32, max_codepoint=126))


@given(
    st.lists(st.builds(Challenge, names, st.dictionaries(names, values, max_size=4)), max_size=4)
)
def test_any_well_formed_header_is_read_back(challenges):
    def quoted(value):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'

    written = (
        f"{c.scheme} " + ", ".join(f"{k}={quoted(v)}" for k, v in c.params.items())
        for c in challenges
    )
    assert parse(", ".join(written)) == challenges
