"""Configs that have grown large. How long they take is for the benchmarks."""

import pytest

from benchmarks import configs
from tests.support.agents import CONFIGS

MIB = 2**20


@pytest.mark.parametrize(
    ("agent", "make"),
    [
        ("claude-code", configs.claude_code),
        ("codex", configs.codex),
        ("openclaw", configs.openclaw),
    ],
)
def test_a_large_config_comes_back_byte_for_byte(home, provider, agent, make):
    home.plant(provider)
    config = CONFIGS[agent]
    before = config.write(home, make(MIB))
    home.run("connect", "notes", "--to", agent)
    assert '"proxy"' in config.file(home).read_text()
    home.run("remove", "notes")
    assert config.file(home).read_bytes() == before


def test_our_record_does_not_grow_with_what_lies_between_an_entrys_tables(home, provider):
    home.plant(provider)
    config, between = CONFIGS["codex"], configs.codex(MIB).partition("\n\n")[2]
    first = f'[mcp_servers.notes]\nurl = "{provider.url}"\n'
    config.write(home, f'{first}{between}[mcp_servers.notes.http_headers]\nA = "b"\n')
    entry = config.entry(home)
    home.run("connect", "notes", "--to", "codex")
    assert not any(b"project-1" in data for data in home.snapshot().values())
    home.run("disconnect", "notes")
    assert config.entry(home) == entry
    assert between in config.file(home).read_text()
