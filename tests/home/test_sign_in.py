"""How a server signs in, from its entry and its files."""

from pathlib import Path

import pytest

from mcp_oauth_tools.home.entry import Entry
from mcp_oauth_tools.home.proxied import Proxied
from mcp_oauth_tools.home.server import Borrowed, Key, Nothing, OAuth, sign_in_of
from mcp_oauth_tools.models import Tokens
from mcp_oauth_tools.store.home_dir import HomeDir
from mcp_oauth_tools.store.login import Login

HOME, URL = HomeDir(Path("/homes/one")), "https://mcp.example/mcp"
BEARER = {"headers": {"Authorization": "Bearer k"}, "has_authorization": True}


@pytest.mark.parametrize(
    ("entry", "with_no_token", "with_a_token"),
    [
        (None, OAuth, OAuth),
        (Entry(URL, uses_oauth=True), OAuth, OAuth),
        (Entry(URL, uses_oauth=True, **BEARER), OAuth, OAuth),
        (Entry(URL, **BEARER), Key, Key),
        (Entry(URL, headers={"X-Api-Key": "k"}), Key, OAuth),
        (Entry(URL, headers={"X-Region": "eu"}), Nothing, OAuth),
        (Entry(proxied=Proxied("notes", place={"--home": "/homes/one/"})), OAuth, OAuth),
        (Entry(proxied=Proxied("notes", place={"--home": "/homes/two"})), Borrowed, Borrowed),
        (Entry(proxied=Proxied("notes", place={"--profile": "work"})), Borrowed, Borrowed),
        (Entry(proxied=Proxied("other")), Borrowed, Borrowed),
    ],
)
def test_each_kind_of_entry(entry, with_no_token, with_a_token):
    logins = (Login(), Login(Tokens(access_token="a")))
    kinds = [type(sign_in_of(HOME, "notes", entry, login)) for login in logins]
    assert kinds == [with_no_token, with_a_token]
