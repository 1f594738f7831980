"""Entries and configs in the less usual shapes that people give them."""

import json

import pytest

from tests.support.agents import CONFIGS, codes, direct, reach, rows

pytestmark = pytest.mark.usefixtures("logged_in")
CODEX, CLAUDE, OPENCODE = (CONFIGS[each] for each in ("codex", "claude-code", "opencode"))


def connect(home, agent, *options, expect=0, **more):
    return rows(home.json("connect", "notes", "--to", agent, *options, expect=expect, **more))[
        agent
    ]


def test_mcp_remote_is_taken_over_with_its_headers_and_its_filter(home, provider):
    options = ["--header", "X-Read-Only:true", "--header", "X-Id:${ID}", "--ignore-tool", "Reg*"]
    entry = {
        "command": "npx",
        "args": ["mcp-remote", provider.url, *options],
        "env": {"ID": "a1b2c3"},
    }
    before = CLAUDE.write(home, CLAUDE.with_entry(entry))
    connect(home, "claude-code")
    found = reach(home, provider, CLAUDE.entry(home))
    assert (found.headers, found.tools) == ({"x-read-only": "true", "x-id": "a1b2c3"}, {"echo"})
    home.run("disconnect", "notes")
    assert CLAUDE.file(home).read_bytes() == before


def test_a_url_with_a_default(home, provider):
    entry = direct("claude-code", f"${{BASE:-{provider.origin}}}/mcp?read_only=true")
    before = CLAUDE.write(home, CLAUDE.with_entry(entry))
    assert codes(connect(home, "claude-code", expect=1, env={"BASE": "https://x.example"})) == [
        "name_taken"
    ]
    connect(home, "claude-code")
    assert reach(home, provider, CLAUDE.entry(home)).query == {"read_only": "true"}
    home.run("disconnect", "notes")
    assert CLAUDE.file(home).read_bytes() == before


@pytest.mark.parametrize("has_entry", [False, True])
def test_opencode_2_has_its_servers_one_level_down(home, provider, has_entry):
    servers = {
        "notes" if has_entry else "other": direct("opencode", provider.url + "x" * (not has_entry))
    }
    before = OPENCODE.write(home, json.dumps({"mcp": {"servers": servers}}))
    connect(home, "opencode")
    assert list(OPENCODE.entries(home)) == ["servers"]
    assert reach(home, provider, OPENCODE.entries(home)["servers"]["notes"])
    home.run("disconnect", "notes")
    assert OPENCODE.file(home).read_bytes() == before


@pytest.mark.parametrize("cause", ["read-only", "$include"])
def test_a_file_that_is_not_ours_to_change_gets_the_entry_to_add(home, provider, cause):
    config = CONFIGS["openclaw"]
    config.write(home, "{mcp: {$include: 'more.json'}}" if cause == "$include" else "{}")
    config.file(home).chmod(0o600 if cause == "$include" else 0o400)
    (finding,) = connect(home, "openclaw", expect=1)["findings"]
    assert cause in finding["message"]
    assert reach(home, provider, config.parse(finding["remedy"].partition("\n")[2])["notes"])


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("gemini", "$HOME"),
        ("opencode", "{file:key}"),
        ("claude-code", "${HOME}"),
        ("vscode", "${input:x}"),
    ],
)
def test_what_an_agent_would_expand_is_refused(home, agent, text):
    row = connect(home, agent, "--include-tool", f"{text}*", expect=1)
    assert ("variable" in row["findings"][0]["message"], CONFIGS[agent].entries(home)) == (True, {})


def test_claude_code_loads_the_tools_as_it_does_any_others(home):
    connect(home, "claude-code")
    assert CLAUDE.entry(home).keys() == {"type", "command", "args"}


def test_comments_stay_with_what_they_describe(home, provider):
    text = f"""#:schema https://example.com/codex.json
# The model
model = "a"

[mcp_servers.notes]
url = "{provider.url}"

# About the next one
[mcp_servers.other]
command = "true"

# About the screen
[tui]
"""
    CODEX.write(home, text)
    connect(home, "codex")
    connect(home, "codex", "--entry", "second")
    after = CODEX.file(home).read_text()
    assert after.startswith("#:schema")
    for pair in ('# The model\nmodel = "a"', "one\n[mcp_servers.other]", "screen\n[tui]"):
        assert pair in after


def test_connects_at_once_lose_no_entry(home, provider):
    names = ["notes", "tasks", "mail"]
    homes = [home, home.profile("a"), home.profile("b")]
    for each, name in zip(homes[1:], names[1:], strict=True):
        each.env["HOME"] = home.env["HOME"]
        each.plant(provider, name)
    running = [
        (h, h.start("connect", n, "--to", "codex,gemini"))
        for h, n in zip(homes, names, strict=True)
    ]
    assert [each.finish(process).code for each, process in running] == [0] * 3
    assert [set(CONFIGS[each].entries(home)) for each in ("codex", "gemini")] == [set(names)] * 2
