import tomllib
from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mcp_oauth_tools.files import toml_text
from mcp_oauth_tools.files.edits import Unparsable, UnsafeEdit
from mcp_oauth_tools.files.toml_excerpt import Excerpt

ENTRY = ("servers", "notes")
KEYS = [
    "# A [comment] with a ' in it\n",
    "\n",
    'text = """\n[servers.notes]\nurl = \\""" ""\n"""\n',
    "literal = '''\n[servers.notes]'''''\n",
    'rows = [\n["servers"], # ]\n[{a = "}"}]\n]\n',
    "when = 1979-05-27T07:32:00+01:00\n",
    "servers.dotted.command = 'a'\n",
]
TABLES = [
    "[servers]\ninline = {command = 'a'}  # mine\n",
    "[servers.other]\ncommand = 'a'\n",
    "[servers.other.env]\nA = 'b'\n",
    '[projects."a.b]"]\ntrusted = true\n',
    "[[hooks]]\nrun = 'a'\n",
    "# About the next one\n",
    "\n",
]


def some(parts):
    return st.lists(st.sampled_from(parts), unique=True).map("".join)


def is_toml(text):
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text) is not None
    return False


@given(some(KEYS), some(TABLES), st.sampled_from(["\n", "\r\n"]))
def test_a_new_entry_leaves_every_line_in_its_order(keys, tables, newline):
    text = (keys + tables).replace("\n", newline)
    assume(is_toml(text))
    edited = toml_text.assign_all(text, {ENTRY: {"command": "b"}})
    assert tomllib.loads(edited)["servers"]["notes"] == {"command": "b"}
    lines = iter(edited.splitlines())
    assert all(line in lines for line in text.splitlines())


@given(some(KEYS), some(TABLES), st.booleans())
def test_an_excerpt_hides_the_rest_and_gives_it_back(keys, tables, is_ended):
    text = f"{keys}[ servers . \"\\u006eotes\" ]\nurl = 'u'\n{tables}"
    text = text if is_ended else text.rstrip()
    assume(is_toml(text))
    excerpt = Excerpt(text, ENTRY)
    assert tomllib.loads(excerpt.text)["servers"]["notes"] == {"url": "u"}
    assert "command" not in excerpt.text
    assert excerpt.unfolded(excerpt.text) == text


def test_a_new_entry_goes_after_the_others():
    servers, rest = "[servers.a]\nx = 1\n\n", "# About the next one\n[tui]\ny = 1\n"
    edited = toml_text.assign_all(servers + rest, {ENTRY: {"x": 2}})
    assert edited == f"{servers}[servers.notes]\nx = 2\n{rest}"


def test_a_removed_entry_leaves_the_comments():
    text = "[servers.notes]\nx = 1\n# About the next one\n[tui]\ny = 1"
    assert toml_text.assign_all(text, {ENTRY: None}) == "# About the next one\n[tui]\ny = 1"


def test_a_table_may_follow_dotted_keys():
    """rtoml refused that before 0.14."""
    assert toml_text.load("a.b = 1\n[a.c]\n") == {"a": {"b": 1, "c": {}}}


def test_a_huge_inline_table_is_refused_with_the_limit():
    others = ", ".join(f"s{number} = {{}}" for number in range(10000))
    with pytest.raises(UnsafeEdit, match="64 KiB"):
        toml_text.assign_all(f"servers = {{{others}}}\n", {ENTRY: {"x": 1}})


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('a = 1\nkey = "secret\n', "line 2 is not TOML"),
        ("a = " + "[" * 10**5, "it nests too deeply"),
        ("a" + ".a" * 10**5 + " = 1", "it nests too deeply"),
    ],
    ids=["string", "arrays", "keys"],
)
def test_a_fault_is_told_without_the_text(text, fault):
    with pytest.raises(Unparsable, match=f"^{fault}$"):
        toml_text.load(text)
