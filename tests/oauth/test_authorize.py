import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_oauth_tools.models import Metadata
from mcp_oauth_tools.oauth import authorize
from mcp_oauth_tools.oauth.discovery import resource_metadata_urls, server_metadata_urls
from tests.support.home import query_of


@pytest.mark.parametrize(
    ("issuer", "params"),
    [
        ("https://accounts.google.com", {"access_type": "offline", "prompt": "consent"}),
        ("https://login.microsoftonline.com/tenant/v2.0", {}),
        ("https://tenant.ciamlogin.com/tenant/v2.0", {}),
        ("https://notaccounts.google.com", {"prompt": "consent"}),
    ],
)
def test_quirks_go_by_the_issuer(issuer, params):
    metadata = Metadata(issuer=issuer, token_endpoint="t")
    assert authorize.provider_params(metadata, "read offline_access") == params


@given(st.text(min_size=1), st.sampled_from(["", "sk-", "eyJ", "ghp_", "AKIA"]))
def test_a_value_arrives_as_it_was_given(text, prefix):
    url = authorize.build_url("https://a.example/authorize?tenant=x", {"v": prefix + text})
    assert query_of(url) == {"tenant": "x", "v": prefix + text}
    assert not re.search(r"eyJ|[*~]|\W_|_\W|__|_$", url)


def test_the_order_of_the_well_known_urls():
    assert resource_metadata_urls("https://u:p@a.example/x/mcp?key=1", ["https://b.example/m"]) == [
        "https://b.example/m",
        "https://a.example/.well-known/oauth-protected-resource/x/mcp",
        "https://a.example/.well-known/oauth-protected-resource",
    ]
    assert server_metadata_urls("https://a.example/tenant/") == [
        "https://a.example/.well-known/oauth-authorization-server/tenant",
        "https://a.example/.well-known/openid-configuration/tenant",
        "https://a.example/tenant/.well-known/openid-configuration",
    ]
