import pytest

from mcp_oauth_tools.hermes.plugin import seams


@pytest.mark.parametrize(
    ("line", "is_gateway"),
    [
        ("hermes gateway", True),
        ("hermes -p work gateway run --replace", True),
        ("hermes gateway restart", True),
        ("hermes gateway status", False),
        ("hermes chat", False),
    ],
)
def test_the_plugin_knows_the_gateway_from_other_commands(line, is_gateway):
    assert seams.is_gateway(line.split()) is is_gateway
