"""Text for a chat keeps its meaning. tests/interop shows that Hermes acts on none of it."""

import pytest

from mcp_oauth_tools import inert


@pytest.mark.parametrize(
    "text",
    [
        "https://a.example/o.php/authorize?redirect_uri=http%3A%2F%2F127.0.0.1%3A8765&scope=a.b",
        "Run:\nmcp-oauth exchange - --home /opt/data/.hermes",
        "The command is `mcp-oauth status --home /home/j.doe/x`, as ops@allied.example.",
        "Its scope is media:read.",
    ],
)
def test_a_link_a_command_and_plain_words_stay(text):
    assert inert.text(text) == text


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("/opt/data/config.yaml does not parse.", "`/opt/data/config.yaml` does not parse."),
        ("@everyone @here @channel @all @room", "@ everyone @ here @ channel @ all @ room"),
        ("<!channel> <@&123> <at user_id=all>", "< !channel> < @&123> < at user_id=all>"),
        ("mcp-oauth status --home /home/j.doe", "`mcp-oauth status --home /home/j.doe`"),
        ("https://a.example/?f=/tmp/a.pdf", "https://a.example/?f=/tmp/a%2Epdf"),
    ],
)
def test_what_would_set_something_off_is_still_legible(text, safe):
    assert inert.text(text) == inert.text(safe) == safe
